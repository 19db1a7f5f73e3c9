"""Setting this process's limits on memory and threads to suit its machine or container."""

from functools import cache
from pathlib import Path

import duckdb

from adcore import memory
from adcore.compiled import limit_threads


def set_resource_limits(max_bytes: float | None, folder: Path, max_threads: int | None = None) -> None:
    """Set the process's memory budget and thread limit, by default from what the machine or container has.

    `folder` takes what doesn't fit in memory.
    """
    available, cores = available_resources()
    memory.set_budget(max_bytes or available, folder)
    limit_threads(min(max_threads or cores, cores))


@cache
def available_resources() -> tuple[int, int]:
    """Return the bytes of memory and the number of cores that a process may use by default."""
    # DuckDB's defaults are four fifths of the memory and all of the cores, within a container's limits.
    with duckdb.connect() as database:
        [(available, cores)] = database.execute(
            "SELECT parse_formatted_bytes(current_setting('memory_limit')), current_setting('threads')"
        ).fetchall()
    return available, cores
