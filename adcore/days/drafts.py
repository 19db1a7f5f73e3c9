"""A folder for the files that one stage of extraction leaves for the next, which may run on another worker."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from adcore.errors import WorkerLostError
from adcore.logs.cache import FileCache
from adcore.logs.database import Connection, escape_glob, set_variables, translate_errors
from adcore.rows.workers import Cluster, fetch_from_peer, run_everywhere


@dataclass(frozen=True)
class DraftFolder:
    """A temporary folder in the cache, which has the same name on every worker."""

    cache: FileCache
    name: str

    def path(self, name: str) -> Path:
        """Return the path at which this process is to write a file."""
        (folder := self.cache.draft_folder(self.name)).mkdir(parents=True, exist_ok=True)
        return folder / name

    def fetch(self, name: str) -> Path:
        """Return the path of an earlier stage's file, first copying it here if that stage ran on another worker."""
        if not (path := self.path(name)).exists() and not fetch_from_peer(path):
            raise WorkerLostError("a worker has lost some of the rows that it had extracted")
        return path

    @contextmanager
    def database(self, timezone: str, location: str) -> Iterator[Connection]:
        """Open a connection for queries on log files, whose errors start with `location`."""
        self.path("")  # so that the log files that it stages stay for the later stages
        with translate_errors(location), self.cache.database(timezone) as cursor:
            cursor.execute("SET preserve_insertion_order = false")
            yield cursor

    def save_rows(self, cursor: Connection, query: str, name: str) -> None:
        """Write a query's rows to a file."""
        cursor.execute(f"COPY ({query}) TO $path (FORMAT parquet)", {"path": str(self.path(name))})

    def define_rows(self, cursor: Connection, view: str, name: str, columns: str = "*") -> None:
        """Define a view of the rows that `save_rows` wrote."""
        set_variables(cursor, **{view: escape_glob(self.fetch(name))})
        rows = f"read_parquet(getvariable('{view}'), hive_partitioning = false)"
        cursor.execute(f"CREATE TEMP VIEW {view} AS SELECT {columns} FROM {rows}")

    def remove(self) -> None:
        """Delete this process's folder."""
        self.cache.remove_draft(self.name)


@contextmanager
def draft_folder(cluster: Cluster | None, cache: FileCache) -> Iterator[DraftFolder]:
    """Yield a new draft folder, and afterwards delete it everywhere."""
    folder = DraftFolder(cache, uuid4().hex)
    try:
        yield folder
    except BaseException:
        folder.remove()  # workers may be lost or busy, so theirs wait for the next sweep
        raise
    run_everywhere(cluster, folder.remove)
