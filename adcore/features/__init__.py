"""Turning raw values into hashed features: the code that the trainer and the scorer share."""
