"""From logs to cached days: labelled, counted, subsampled and in order."""
