"""Fitting a model to rows: the design matrix, the solver and the λs."""
