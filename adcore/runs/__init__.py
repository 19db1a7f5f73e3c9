"""A run from start to end: the order of its steps, and running them without a scheduler."""
