"""A model's local cache folder, and the lock that lets one run use it at a time.

`days/` has the extracted days, and `surveys/` each log file's stats. `files/` has downloads, parsed copies and parts'
contingency tables, and is the only folder with a size limit. A draft folder lasts while some days are being extracted.
"""

import logging
import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from threading import Lock

from filelock import FileLock, Timeout

from adcore.config.schema import Config
from adcore.files import remove
from adcore.logs.checksums import checksum_path
from adcore.logs.database import Connection
from adcore.logs.database_pool import borrow_connection
from adcore.rows.workers import local_folder

logger = logging.getLogger(__name__)

_FILE_STATS_TTL_SECONDS = 90 * 86_400
"""How long a file's unused stats stay cached. Longer leaves more clutter; shorter has old logs scanned again."""

_open_connections = Counter[Path]()
"""The number of open database connections for each cache folder."""
_connections_lock = Lock()


@dataclass(frozen=True)
class FileCache:
    """A model's cache folder, with a limit on the size of its downloaded and parsed files."""

    configured: Path
    """The folder that the config names. A cluster's worker uses its own instead: see `folder`."""
    max_bytes: float

    @classmethod
    def of(cls, config: Config) -> "FileCache":
        """Return the cache that the config describes."""
        return cls(config.cache_folder, config.cache.gigabytes * 1e9)

    @property
    def folder(self) -> Path:
        """Return the cache's folder in this process, which on a worker differs from the configured folder."""
        return local_folder(self.configured)

    def path(self, name: str) -> Path:
        """Return the path of a size-limited cache file, and mark the file as recently used if it exists."""
        path = self.folder / "files" / name
        with suppress(FileNotFoundError):
            os.utime(path)
            os.utime(checksum_path(path))
        return path

    @contextmanager
    def database(self, timezone: str) -> Iterator[Connection]:
        """Open a DuckDB connection for queries on cached files. The last connection to close trims the cache."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with _connections_lock:
            _open_connections[self.folder] += 1
        try:
            with borrow_connection(timezone, self.folder) as database:
                yield database
        finally:
            with _connections_lock:
                _open_connections[self.folder] -= 1
                if not _open_connections[self.folder]:
                    self._trim()

    def sweep(self) -> None:
        """Remove a killed run's temporary files and long-unused file stats, and then trim the cache."""
        for pattern in (".duckdb-*", ".text-*", "**/.*.draft"):
            for path in list(self.folder.glob(pattern)):
                remove(path)
        for path in self.folder.glob("surveys/*"):
            if path.stat().st_mtime < time.time() - _FILE_STATS_TTL_SECONDS:
                remove(path)
        self._trim()

    def day_folder(self, day: date, settings: str) -> Path:
        """Return the folder of a day's cached copies, for the settings with this digest."""
        return self.folder / "days" / str(day) / settings

    def draft_folder(self, name: str) -> Path:
        """Return the path of a folder for work in progress. While any exists, the cache isn't trimmed."""
        return self.folder / f".{name}.draft"

    def remove_draft(self, name: str) -> None:
        """Delete a draft folder, and then trim the cache."""
        remove(self.draft_folder(name))
        self._trim()

    def evict_days_before(self, day: date) -> None:
        """Delete the cached days whose dates are before `day`."""
        for folder in self.folder.glob("days/*"):
            if folder.name < str(day):
                remove(folder)

    def _trim(self) -> None:
        """Delete the least recently used files under `files/`, until the rest fit the size limit."""
        if any(self.folder.glob(self.draft_folder("*").name)):
            return
        total_bytes = 0
        for path in sorted(self.folder.glob("files/*"), key=lambda path: -path.stat().st_mtime_ns):
            total_bytes += path.stat().st_size
            if total_bytes > self.max_bytes:
                remove(path)


@contextmanager
def cache_lock(config: Config, wait: bool = True) -> Iterator[bool]:
    """Lock the model's cache, and yield whether it is locked, as it always is if it may `wait` for another run.

    The system frees a killed run's lock.
    """
    config.cache_folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(config.cache_folder / "lock", is_singleton=True, thread_local=False)
    acquired: AbstractContextManager[object] | None
    try:
        acquired = lock.acquire(blocking=False)
    except Timeout:
        logger.info("%s another run of %s", "waiting for" if wait else "giving way to", config.name)
        acquired = lock.acquire() if wait else None
    with acquired or nullcontext():
        yield bool(acquired)
