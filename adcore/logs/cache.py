"""The folder of day shards, and of downloaded and parsed files, which are kept to a size."""

import logging
import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from threading import Lock

from filelock import FileLock, Timeout

from adcore.config.schema import Config
from adcore.files import remove
from adcore.logs.checksums import checksum_path
from adcore.logs.database import Connection, connect
from adcore.rows.workers import local_folder

logger = logging.getLogger(__name__)

_SURVEY_SECONDS = 90 * 86_400

_queries, _queries_lock = Counter[Path](), Lock()


@dataclass(frozen=True)
class FileCache:
    configured: Path
    most_bytes: float

    @classmethod
    def of(cls, config: Config) -> "FileCache":
        return cls(config.cache_folder, config.cache.gigabytes * 1e9)

    @property
    def folder(self) -> Path:
        return local_folder(self.configured)

    def path(self, name: str) -> Path:
        """Asking for a file counts as using it."""
        path = self.folder / "files" / name
        with suppress(FileNotFoundError):
            os.utime(path)
            os.utime(checksum_path(path))
        return path

    @contextmanager
    def database(self, timezone: str) -> Iterator[Connection]:
        """For queries on its files. The last one to close trims the cache."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with _queries_lock:
            _queries[self.folder] += 1
        try:
            with connect(timezone, self.folder) as database:
                yield database
        finally:
            with _queries_lock:
                _queries[self.folder] -= 1
                if not _queries[self.folder]:
                    self._trim()

    def sweep(self) -> None:
        """Remove what a killed run left behind, and surveys of files that are long gone."""
        for pattern in (".duckdb-*", ".text-*", "**/.*.draft"):
            for path in list(self.folder.glob(pattern)):
                remove(path)
        for path in self.folder.glob("surveys/*"):
            if path.stat().st_mtime < time.time() - _SURVEY_SECONDS:
                remove(path)
        self._trim()

    def evict_days_before(self, day: date) -> None:
        for folder in self.folder.glob("days/*"):
            if folder.name < str(day):
                remove(folder)

    def _trim(self) -> None:
        """Let go of the files unused for longest."""
        kept = 0
        for path in sorted(self.folder.glob("files/*"), key=lambda path: -path.stat().st_mtime_ns):
            kept += path.stat().st_size
            if kept > self.most_bytes:
                remove(path)


@contextmanager
def cache_lock(config: Config) -> Iterator[None]:
    """Runs of one model queue here. The system frees the lock of one that is killed."""
    config.cache_folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(config.cache_folder / "lock", is_singleton=True, thread_local=False)
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        logger.info("waiting for another run of %s to finish", config.name)
        held = lock.acquire()
    with held:
        yield
