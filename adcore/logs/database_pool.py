"""Passing DuckDB databases on from job to job, since opening one takes as long as a small day's queries.

A database serves one job at a time, and each job has a connection of its own, whose tables and variables end with it.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Lock

from adcore.logs.database import Connection, connect

_idle: dict[tuple[str, Path], list[tuple[Connection, ExitStack]]] = defaultdict(list)
"""By time zone and scratch folder, the databases that no job is using, each with what closes it."""
_reusers = 0
_lock = Lock()


@contextmanager
def reusing_databases() -> Iterator[None]:
    """Keep the databases of `borrow_connection` open for later jobs, until the context exits."""
    global _reusers
    with _lock:
        _reusers += 1
    try:
        yield
    finally:
        with _lock:
            _reusers -= 1
            while _idle and not _reusers:
                for _, closer in _idle.popitem()[1]:
                    closer.close()


@contextmanager
def borrow_connection(timezone: str, scratch: Path) -> Iterator[Connection]:
    """Yield a new connection to a database like that of `connect`, which is an idle one if there is any."""
    with ExitStack() as stack:
        with _lock:
            idle = _idle[timezone, scratch].pop() if _idle.get((timezone, scratch)) else None
        closer = stack.enter_context(idle[1] if idle else ExitStack())
        database = idle[0] if idle else closer.enter_context(connect(timezone, scratch))
        with database.cursor() as cursor:
            cursor.execute("SET enable_progress_bar = false; RESET preserve_insertion_order")
            yield cursor
        with _lock:  # not reached after an error, which may have left the database unusable
            if _reusers:
                _idle[timezone, scratch].append((database, closer.pop_all()))
