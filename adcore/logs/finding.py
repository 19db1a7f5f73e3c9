"""Finding log files, on disk or on S3.

A *marker* is a metadata path which shows that a folder is a Delta, Iceberg or Hudi table. Such folders are refused.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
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

MARKER_FOLDERS = ("_delta_log", "metadata", ".hoodie")
"""The metadata folders of Delta, Iceberg and Hudi tables."""
_MARKER = re.compile(
    r"/(?:(?P<Delta>_delta_log/)|(?P<Hudi>\.hoodie/)"
    r"|(?P<Iceberg>metadata/([^/]*\.metadata\.json(\.gz)?|version-hint\.text|snap-[^/]*\.avro|[^/]*-m\d+\.avro)$))"
)


@dataclass(frozen=True)
class LogFile:
    """One version of a log file, on disk or on S3."""

    location: str
    stamp: str
    """A text that changes whenever the content does: the size and file times on disk, or the ETag on S3."""
    size: int
    partition: str
    """The path pattern that found the file, with its date filled in."""
    day: date | None = None
    """The partition's date, or None if the pattern has no {date}."""


def name_of(log_files: Sequence[LogFile]) -> str:
    """Return how a message names one or more files."""
    return log_files[0].location + " and others" * (len(log_files) > 1)


def is_dated(pattern: str) -> bool:
    """Return whether a path pattern has a {date} field."""
    return bool(_DATE.search(pattern))


def fill_date(pattern: str, day: date) -> str:
    """Return a path pattern with its {date} fields replaced by this day."""
    return _DATE.sub(lambda field: day.strftime(field[1] or "%Y-%m-%d"), pattern)


def wildcard_for_date(pattern: str) -> str:
    """Return a path pattern with its {date} fields replaced by wildcards, so that it matches every day."""
    return _DATE.sub(lambda field: re.sub("(%.)+", "*", field[1] or "*"), pattern)


class FileFinder:
    """Lists and downloads the files that path patterns match. Relative patterns start at `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._plain_folders: set[Path] = set()
        self._markers: dict[tuple[str, str], list[str]] = {}

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        """Pickle only the folder, so that a worker reaches S3 with its own credentials."""
        return FileFinder, (self._folder,)

    def find(self, patterns: Iterable[str], days: Iterable[date]) -> list[LogFile]:
        """Return the files that the patterns match on these days, each once, sorted by location."""
        partitions = {
            fill_date(pattern, day): day if is_dated(pattern) else None for day in days for pattern in patterns
        }
        found = {
            identity: LogFile(location, stamp, size, partition, day)
            for partition, day in partitions.items()
            for identity, location, stamp, size in self._matches(partition)
        }
        return sorted(found.values(), key=lambda log_file: log_file.location)

    def find_one(self, path: str) -> LogFile:
        """Return the only file that a path matches, or raise if it matches none or several."""
        found = self.find([path], [date.min])
        if len(found) != 1:
            raise LogError(f"{self.resolved(path)}: {f'{len(found)} files match' if found else 'no such file'}")
        return found[0]

    def resolved(self, pattern: str) -> str:
        """Return a pattern resolved against the finder's folder, as messages show it."""
        return resolve(pattern, self._folder)

    def download(self, log_file: LogFile, path: Path) -> None:
        """Download a log file from S3 to `path`."""
        with s3.translate_errors(log_file.location, LogError):
            self.client.download_file(*split_s3(log_file.location), str(path))

    @cached_property
    def client(self) -> "S3Client":
        """Return the S3 client, which is created on first use."""
        return s3.new_client()

    def _matches(self, pattern: str) -> Iterator[tuple[str, str, str, int]]:
        """Return the identity, location, stamp and size of each matching file. Links to a file share its identity."""
        return self._s3_matches(pattern) if is_s3(pattern) else self._local_matches(pattern)

    def _local_matches(self, pattern: str) -> Iterator[tuple[str, str, str, int]]:
        """Yield the real path, location, stamp and size of each local file that the pattern matches."""
        given = Path(pattern).expanduser()
        start, segments = self._folder / given.anchor, given.parts[bool(given.anchor) :]
        if os.path.exists(self._folder / given):  # noqa: PTH110  (Path.exists raises where it may not look)
            start, segments = self._folder / given, ()
        for path in walk(start.absolute(), segments):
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

    def _s3_matches(self, pattern: str) -> Iterator[tuple[str, str, str, int]]:
        """Return the identity, location, ETag and size of each S3 object that the pattern matches."""
        bucket, key = split_s3(pattern)
        wanted, prefix = tuple(filter(None, key.split("/"))), WILDCARD.split(key)[0]
        with s3.translate_errors(pattern, LogError):
            listed = {
                f"s3://{bucket}/{s3_object['Key']}": s3_object
                for s3_object in s3.list_objects(self.client, bucket, prefix)
            }
            matched = {
                location: s3_object
                for location, s3_object in listed.items()
                if not location.endswith("/") and is_match(tuple(s3_object["Key"].split("/")), wanted)
            }
            above = [prefix[:end] for end in range(len(prefix)) if not end or prefix[end - 1] == "/"] if matched else []
            refuse_tables(chain(listed, *(self._s3_markers(bucket, folder) for folder in above)), matched)
        return ((location, location, s3_object["ETag"], s3_object["Size"]) for location, s3_object in matched.items())

    def _s3_markers(self, bucket: str, folder: str) -> list[str]:
        """Return the first few objects in any Delta, Iceberg or Hudi metadata folder directly under an S3 folder."""
        if (bucket, folder) not in self._markers:
            keys = []
            for name in MARKER_FOLDERS:
                try:
                    page = self.client.list_objects_v2(Bucket=bucket, Prefix=f"{folder}{name}/", MaxKeys=20)
                    keys += [f"s3://{bucket}/{s3_object['Key']}" for s3_object in page.get("Contents", [])]
                except ClientError as error:
                    if s3.status_of(error) != 403:  # keys may be good for the logs' prefix only
                        raise
            self._markers[bucket, folder] = keys
        return self._markers[bucket, folder]


def _local_markers(folder: Path) -> Iterator[str]:
    """Yield any Delta, Iceberg or Hudi metadata folder directly under a local folder, and the paths in it."""
    for marker in (folder / name for name in MARKER_FOLDERS):
        with suppress(OSError):  # most often, there is none
            yield from [f"{marker}/{name}" for name in ("", *os.listdir(marker))]  # noqa: PTH208


def refuse_tables(paths: Iterable[str], matched: Iterable[str]) -> None:
    """Raise if a matched file lies inside a Delta, Iceberg or Hudi table, as shown by metadata among `paths`."""
    tables = {path[: marker.start()]: marker.lastgroup for path in paths if (marker := _MARKER.search(path))}
    for location in matched if tables else ():
        for folder, table_format in tables.items():
            if location.startswith(f"{folder}/"):
                raise LogError(
                    f"{folder}: this is a table in the {table_format} format, whose folder also holds deleted and "
                    "replaced rows; export it as plain Parquet"
                )
