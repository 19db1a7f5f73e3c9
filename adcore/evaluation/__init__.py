"""Predictions, metrics and measures of influence."""
