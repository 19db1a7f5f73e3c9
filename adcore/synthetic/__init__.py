"""A made-up ad exchange whose true probabilities are known."""
