"""Finding log files, on disk or on S3."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from botocore.exceptions import ClientError

from adcore import s3
from adcore.errors import LogError
from adcore.locations import is_s3, resolve, split_s3
from adcore.logs.columns import partition_values
from adcore.logs.patterns import WILDCARD, is_match, walk

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_DATE = re.compile(r"\{date(?::([^{}]+))?\}")


@dataclass(frozen=True)
class LogFile:
    location: str
    stamp: str
    """Changes whenever the content does."""
    size: int
    partition: str
    """The pattern that found it, with its date filled in."""
    day: date | None = None


def is_dated(pattern: str) -> bool:
    return bool(_DATE.search(pattern))


def fill_date(pattern: str, day: date) -> str:
    return _DATE.sub(lambda field: day.strftime(field[1] or "%Y-%m-%d"), pattern)


def wildcard_for_date(pattern: str) -> str:
    return _DATE.sub(lambda field: re.sub("(%.)+", "*", field[1] or "*"), pattern)


class FileFinder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._plain_folders: set[Path] = set()
        self._markers: dict[tuple[str, str], list[str]] = {}

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        """A worker reaches S3 with its own keys."""
        return FileFinder, (self._folder,)

    def find(self, patterns: Iterable[str], days: Iterable[date]) -> list[LogFile]:
        """Each file once, however many patterns match it."""
        partitions = {
            fill_date(pattern, day): day if is_dated(pattern) else None for day in days for pattern in patterns
        }
        found = {
            identity: LogFile(location, stamp, size, partition, day)
            for partition, day in partitions.items()
            for identity, location, stamp, size in self._matches(partition)
        }
        return sorted(found.values(), key=lambda source: source.location)

    def one(self, path: str) -> LogFile:
        found = self.find([path], [date.min])
        if len(found) != 1:
            raise LogError(f"{self.shown(path)}: {f'{len(found)} files match' if found else 'no such file'}")
        return found[0]

    def shown(self, pattern: str) -> str:
        return resolve(pattern, self._folder)

    def download(self, source: LogFile, path: Path) -> None:
        with s3.translate_errors(source.location, LogError):
            self.client.download_file(*split_s3(source.location), str(path))

    @cached_property
    def client(self) -> "S3Client":
        return s3.new_client()

    def _matches(self, pattern: str) -> Iterator[tuple[str, str, str, int]]:
        """Each file's identity, location, stamp and size."""
        return self._objects(pattern) if is_s3(pattern) else self._files(pattern)

    def _files(self, pattern: str) -> Iterator[tuple[str, str, str, int]]:
        given = Path(pattern).expanduser()
        start, parts = self._folder / given.anchor, given.parts[bool(given.anchor) :]
        if os.path.exists(self._folder / given):  # noqa: PTH110  (Path.exists raises where it may not look)
            start, parts = self._folder / given, ()
        for path in walk(start.absolute(), parts):
            real, status = path.resolve(), path.stat()
            for folder in {*path.parents, *real.parents} - self._plain_folders:
                refuse_tables(_local_markers(folder), [str(path), str(real)])
                self._plain_folders.add(folder)
            # A link's own path counts where it says more about the content.
            says_more = path != real and (
                path.suffix != real.suffix or partition_values(str(path)).items() - partition_values(str(real)).items()
            )
            # A copy can keep the time of modification, but not the time of change.
            stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            yield str(real), str(path if says_more else real), stamp, status.st_size

    def _objects(self, pattern: str) -> Iterator[tuple[str, str, str, int]]:
        bucket, key = split_s3(pattern)
        wanted, prefix = tuple(filter(None, key.split("/"))), WILDCARD.split(key)[0]
        with s3.translate_errors(pattern, LogError):
            listed = {f"s3://{bucket}/{each['Key']}": each for each in s3.list_objects(self.client, bucket, prefix)}
            matched = {
                location: each
                for location, each in listed.items()
                if not location.endswith("/") and is_match(tuple(each["Key"].split("/")), wanted)
            }
            above = [prefix[:end] for end in range(len(prefix)) if not end or prefix[end - 1] == "/"] if matched else []
            refuse_tables(chain(listed, *(self._s3_markers(bucket, folder) for folder in above)), matched)
        return ((location, location, each["ETag"], each["Size"]) for location, each in matched.items())

    def _s3_markers(self, bucket: str, folder: str) -> list[str]:
        """The first objects of each folder that a table here would have."""
        if (bucket, folder) not in self._markers:
            keys = []
            for name in MARKER_FOLDERS:
                try:
                    page = self.client.list_objects_v2(Bucket=bucket, Prefix=f"{folder}{name}/", MaxKeys=20)
                    keys += [f"s3://{bucket}/{each['Key']}" for each in page.get("Contents", [])]
                except ClientError as error:
                    if s3.status_of(error) != 403:  # keys may be good for the logs' prefix only
                        raise
            self._markers[bucket, folder] = keys
        return self._markers[bucket, folder]


def _local_markers(folder: Path) -> Iterator[str]:
    for marker in (folder / name for name in MARKER_FOLDERS):
        with suppress(OSError):  # most often, there is none
            yield from [f"{marker}/{name}" for name in ("", *os.listdir(marker))]  # noqa: PTH208


MARKER_FOLDERS = ("_delta_log", "metadata", ".hoodie")

_MARKER = re.compile(
    r"/(?:(?P<Delta>_delta_log/)|(?P<Hudi>\.hoodie/)"
    r"|(?P<Iceberg>metadata/([^/]*\.metadata\.json(\.gz)?|version-hint\.text|snap-[^/]*\.avro|[^/]*-m\d+\.avro)$))"
)


def refuse_tables(paths: Iterable[str], matched: Iterable[str]) -> None:
    """Raise if one of the paths marks a table, and a matched file lies in its folder."""
    tables = {path[: marker.start()]: marker.lastgroup for path in paths if (marker := _MARKER.search(path))}
    for location in matched if tables else ():
        for folder, kind in tables.items():
            if location.startswith(f"{folder}/"):
                raise LogError(
                    f"{folder}: this is a table in the {kind} format, whose folder also holds deleted and replaced "
                    "rows; export it as plain Parquet"
                )
