"""From log files to cached day shards, through DuckDB."""
