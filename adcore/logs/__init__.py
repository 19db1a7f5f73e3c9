"""Finding log files, and reading every format through DuckDB as the same canonical columns (see `schema.py`)."""
