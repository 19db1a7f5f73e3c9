"""Fitting this process to its machine or container."""

from pathlib import Path

import duckdb

from adcore import memory
from adcore.compiled import limit_threads


def set_resource_limits(most_bytes: float | None, folder: Path, most_threads: int | None = None) -> None:
    """`folder` takes what doesn't fit in memory."""
    # DuckDB's defaults are four fifths of the memory and all of the cores, within a container's limits.
    with duckdb.connect() as database:
        [(available, cores)] = database.execute(
            "SELECT parse_formatted_bytes(current_setting('memory_limit')), current_setting('threads')"
        ).fetchall()
    memory.set_budget(most_bytes or available, folder)
    limit_threads(min(most_threads or cores, cores))
