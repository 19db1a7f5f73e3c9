"""Analyses of the logs and models: which factors matter, how rival models compare, and how fast a model ages."""
