"""Fitting a model to rows: the design matrix, the solver, and each feature's L2 penalty λ."""
