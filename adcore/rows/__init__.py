"""Labelled rows in shards, and map-reduce over them."""
