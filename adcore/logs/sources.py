"""Finding log files, on disk or on S3."""

import glob
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from adcore import s3
from adcore.errors import LogError
from adcore.locations import is_s3, resolve, split_s3

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_DATE = re.compile(r"\{date(?::([^{}]+))?\}")
_WILDCARD = re.compile(r"[*?[]")
_NOT_DATA = ("_", ".")


@dataclass(frozen=True)
class Source:
    location: str
    stamp: str
    """Changes whenever the content does."""
    size: int
    partition: str
    """The pattern that found it, with its date filled in."""
    day: date | None = None


def is_dated(pattern: str) -> bool:
    return bool(_DATE.search(pattern))


def on_day(pattern: str, day: date) -> str:
    return _DATE.sub(lambda field: day.strftime(field[1] or "%Y-%m-%d"), pattern)


def wildcard_for_date(pattern: str) -> str:
    return _DATE.sub(lambda field: re.sub("(%.)+", "*", field[1] or "*"), pattern)


class Finder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        """A worker reaches S3 with its own keys."""
        return Finder, (self._folder,)

    def find(self, patterns: Iterable[str], days: Iterable[date]) -> list[Source]:
        """Each file once, however many patterns match it."""
        partitions = {on_day(pattern, day): day if is_dated(pattern) else None for day in days for pattern in patterns}
        found = {
            location: Source(location, stamp, size, partition, day)
            for partition, day in partitions.items()
            for location, stamp, size in self._matches(partition)
        }
        return [found[location] for location in sorted(found)]

    def one(self, path: str) -> Source:
        found = self.find([path], [date.min])
        if len(found) != 1:
            raise LogError(f"{self.shown(path)}: {f'{len(found)} files match' if found else 'no such file'}")
        return found[0]

    def shown(self, pattern: str) -> str:
        return resolve(pattern, self._folder)

    def download(self, source: Source, path: Path) -> None:
        with s3.explaining(source.location, LogError):
            self.client.download_file(*split_s3(source.location), str(path))

    @cached_property
    def client(self) -> "S3Client":
        return s3.new_client()

    def _matches(self, pattern: str) -> Iterator[tuple[str, str, int]]:
        return self._objects(pattern) if is_s3(pattern) else self._files(pattern)

    def _files(self, pattern: str) -> Iterator[tuple[str, str, int]]:
        pattern = str(Path(pattern).expanduser())
        if (self._folder / pattern).exists():
            pattern = glob.escape(pattern)
        for match in glob.glob(pattern, root_dir=self._folder, recursive=True):  # noqa: PTH207
            for path in (self._folder / match, *(self._folder / match).rglob("*")):
                inside = path.relative_to(self._folder / match).parts
                if path.is_file() and _is_match((*Path(match).parts, *inside), Path(pattern).parts):
                    status = path.stat()
                    # A copy can keep the time of modification, but not the time of change.
                    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
                    yield str(path.resolve()), stamp, status.st_size

    def _objects(self, pattern: str) -> Iterator[tuple[str, str, int]]:
        bucket, key = split_s3(pattern)
        wanted = tuple(filter(None, key.split("/")))
        with s3.explaining(pattern, LogError):
            for entry in s3.list_objects(self.client, bucket, _WILDCARD.split(key)[0]):
                if not entry["Key"].endswith("/") and _is_match(tuple(entry["Key"].split("/")), wanted):
                    yield f"s3://{bucket}/{entry['Key']}", entry["ETag"], entry["Size"]


def _is_match(parts: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    """As a glob, but a folder stands for its files, and only a name spelt out may start with _ or a dot."""
    if not pattern:
        return not any(part.startswith(_NOT_DATA) for part in parts)
    if not parts:
        return False
    visible = not parts[0].startswith(_NOT_DATA) or pattern[0].startswith(_NOT_DATA)
    if pattern[0] == "**":
        return _is_match(parts, pattern[1:]) or (visible and _is_match(parts[1:], pattern))
    return visible and fnmatchcase(parts[0], pattern[0]) and _is_match(parts[1:], pattern[1:])
