"""The data checks, one module for each kind of fault. `pipeline.py` runs them all on a day."""
