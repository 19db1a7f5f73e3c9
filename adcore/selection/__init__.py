"""Which factors and conjunctions the model gets."""
