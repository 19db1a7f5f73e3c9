"""Scoring requests with a published model: the code that runs in a bidder. `scorer.py` is the public surface."""
