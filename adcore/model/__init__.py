"""The hashed logistic regression, and the posterior of its weights."""
