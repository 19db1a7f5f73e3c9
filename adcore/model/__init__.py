"""The hashed logistic regression and its fit."""
