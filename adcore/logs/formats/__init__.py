"""One module for each log format. `reader.py` opens a file with the one that `detection.py` finds for it."""
