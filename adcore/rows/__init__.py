"""Labelled rows in shards, and the sums over them."""
