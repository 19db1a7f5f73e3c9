"""The hashed logistic regression, and what it knows about its weights."""
