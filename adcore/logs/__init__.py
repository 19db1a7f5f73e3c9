"""Finding log files, and reading any of them through DuckDB as the same columns."""
