"""Extracting days: turning log rows into cached shards that are labelled, counted, subsampled and sorted by time."""
