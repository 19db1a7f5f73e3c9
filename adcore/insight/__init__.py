"""Which factors matter, and how the model compares with simpler ones."""
