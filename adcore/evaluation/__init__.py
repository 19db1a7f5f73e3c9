"""Holdout metrics, and the gate that judges them."""
