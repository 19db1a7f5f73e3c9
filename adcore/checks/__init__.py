"""Whether a day of logs is fit to learn from."""
