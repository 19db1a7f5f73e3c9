"""Reading one model's records and versions from a store, where they have these keys.

latest.json                 the live version; changes only by a conditional write
backups/latest.json         a copy of it, so that deleting it forgets no rollback
versions/<version>/...      never changes once its manifest is there
verdicts/<version>.json     passed, held or accepted
days/<label>/<day>.json     what the data checks found, and the day's profile for the baseline
nights/<day>.json           the incidents and holds that a night last showed
hours/<day>.json            the same for the day's latest hourly update
performance/<day>.json      how the versions that were live did on the day
accepts.json                the incidents that were accepted
reports/<version>.html      the night's report, or <day>.html where it made no version
uploads/<version>.zip       a version on its way in
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from itertools import groupby
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from adcore.errors import DeniedError, StoreError, did_you_mean
from adcore.locations import MODEL_NAME, is_s3
from adcore.store.artifact import FOLDING, MANIFEST, POSTERIOR, Artifact, Document, parse, unpack
from adcore.store.backends.base import Backend
from adcore.store.backends.folder import FolderBackend
from adcore.store.records import VERSION_NAME, LogTime, Manifest, Pointer, Verdict, log_day

if TYPE_CHECKING:
    from adcore.config.schema import Config

POINTER, POINTER_BACKUP = "latest.json", "backups/latest.json"

_RECENT = timedelta(days=3)
"""How far back versions are listed before all of them are. Longer lists more each hour; shorter lists all sooner."""


class Store:
    """Reads one model's versions and records through a backend. `uploading.py` and `pointer.py` write them."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.location = backend.location

    @classmethod
    def open(cls, location: str | PathLike[str], name: str, single_writer: bool = False) -> "Store":
        """Open the named model's store under a folder or s3://bucket/prefix, choosing the backend by the location."""
        if not re.fullmatch(MODEL_NAME, name):
            raise StoreError(f"{name!r} is not a model's name")
        if is_s3(str(location)):
            from adcore.store.backends.s3 import S3Backend  # boto3 is slow to import

            return cls(S3Backend(f"{str(location).rstrip('/')}/{name}", single_writer))
        if "://" in str(location):
            raise StoreError(f"{location}: a store is a folder or s3://bucket/prefix")
        return cls(FolderBackend(Path(location).expanduser().absolute() / name))

    @classmethod
    def of(cls, config: "Config") -> "Store":
        """Open the store of a config's model."""
        return cls.open(config.store_location, config.name, config.single_writer)

    def read(self, kind: type[Document], key: str) -> Document | None:
        """Return the document at a key, parsed as `kind`, or None if the key doesn't exist."""
        stored = self.backend.get(key)
        return parse(kind, stored.content, f"{self.location}/{key}") if stored else None

    def pointer(self) -> Pointer | None:
        """Return the pointer to the live version, or None if there is none."""
        return self.read(Pointer, POINTER)

    def last_pointer(self) -> Pointer | None:
        """Return the pointer or, if it has been deleted, its backup."""
        return self.pointer() or self.read(Pointer, POINTER_BACKUP)

    def live(self) -> Pointer:
        """Return the pointer to the live version, or raise StoreError if nothing has been published."""
        try:
            if pointer := self.pointer():
                return pointer
        except DeniedError as error:
            cause = f"no model has been published here yet, or these keys may not read {POINTER} (AccessDenied)"
            raise DeniedError(f"{self.location}: {cause}") from error
        raise StoreError(f"{self.location}: no model has been published here")

    def verdict(self, version: str) -> Verdict | None:
        """Return a version's verdict, or None if it has none yet."""
        return self.read(Verdict, verdict_key(version))

    def manifest(self, version: str) -> Manifest | None:
        """Return a version's manifest, or None if the version is absent or incomplete."""
        return self.read(Manifest, version_key(version, MANIFEST))

    def artifact(self, version: str | None = None, posterior: bool = False, folding: bool = False) -> Artifact:
        """Read a version's files, by default the live version's, and verify their checksums."""
        version = version or self.live().version

        def read(name: str) -> bytes:
            if stored := self.backend.get(version_key(version, name)):
                return stored.content
            if name == MANIFEST:
                raise self.no_such_version(version)
            place = f"{self.location}/{version_key(version, name)}"
            raise StoreError(f"{place}: corrupt: the file is missing; {Manifest.remedy}")

        optional = [name for name, wanted in ((POSTERIOR, posterior), (FOLDING, folding)) if wanted]
        artifact = unpack(read, f"{self.location}/versions/{version}", optional)
        if artifact.manifest.version != version:
            raise StoreError(f"{self.location}/versions/{version}: corrupt: it holds {artifact.manifest.version}")
        return artifact

    def no_such_version(self, version: str) -> StoreError:
        """Return the error for an unknown version, which suggests the nearest name."""
        hint = ""
        with suppress(StoreError):  # a bidder may not list the versions
            hint = did_you_mean(version, self.versions())
        return StoreError(f"{self.location}: no version {version!r}{hint}")

    def versions(self, since: date = date.min) -> list[str]:
        """Return the names of the complete versions from a log day on, by log time and then by time of writing."""
        keys = {PurePosixPath(key): written for key, written in self.backend.list("versions", str(since)).items()}
        complete = {
            key.parent.name: written
            for key, written in keys.items()
            if key.name == MANIFEST and re.fullmatch(VERSION_NAME, key.parent.name)
        }
        return sorted(complete, key=lambda version: (LogTime.of(version), complete[version], version))

    def dates_in(self, folder: str) -> list[date]:
        """Return the days that have a record in this folder, oldest first."""
        names = (re.fullmatch(rf"{folder}/(\d{{4}}-\d\d-\d\d)\.json", key) for key in self.backend.list(folder))
        return sorted(date.fromisoformat(name[1]) for name in names if name)

    def candidates_before(self, time: LogTime) -> Iterator[str]:
        """Yield the versions of earlier log times that weren't rolled back, newest first, whatever their verdicts.

        Of several with one log time, the last to have gone live comes first.
        """
        pointer = self.last_pointer()
        history, rolled_back = (pointer.history, set(pointer.rolled_back)) if pointer else ([], set())
        moves = {name: index for index, move in enumerate(history) for name in (move.base, move.version)}
        for since in (time.day - _RECENT, date.min):
            earlier = [version for version in self.versions(since) if LogTime.of(version) < time]
            earlier.sort(key=lambda version: (LogTime.of(version), moves.get(version, -1)))
            yield from (version for version in reversed(earlier) if version not in rolled_back)
            time = LogTime(since, 0)

    def trusted_before(self, day: date) -> Iterator[str]:
        """Yield the versions of earlier log days that passed and weren't rolled back, from the incumbent backwards.

        A day's hourly versions are passed over, except its last if no run for the whole day is trusted.
        """
        rolled_back = pointer.rolled_back if (pointer := self.last_pointer()) else []
        for _, of_day in groupby(self.candidates_before(LogTime(day, 0)), log_day):
            has_one = False
            for version in of_day:
                is_wanted = not (has_one and LogTime.of(version).is_hourly)
                if is_wanted and self.has_passed(version) and self.base_of(version) not in rolled_back:
                    has_one = True
                    yield version

    def base_of(self, version: str) -> str:
        """Return the version that an hourly update stems from. Any other, or a damaged one, is its own base."""
        with suppress(StoreError):
            if LogTime.of(version).is_hourly and (manifest := self.manifest(version)):
                return manifest.base
        return version

    def has_passed(self, version: str) -> bool:
        """Return whether a version has a verdict that lets it go live: passed or accepted."""
        verdict = self.verdict(version)
        return bool(verdict and verdict.passed)

    def was_accepted(self, version: str) -> bool:
        """Return whether a version was held, and someone overruled that."""
        verdict = self.verdict(version)
        return bool(verdict and verdict.verdict == "accepted")


def version_key(version: str, name: str) -> str:
    """Return the key of one of a version's files."""
    return f"versions/{_valid_version(version)}/{name}"


def verdict_key(version: str) -> str:
    """Return the key of a version's verdict."""
    return f"verdicts/{_valid_version(version)}.json"


def report_key(version_or_day: str) -> str:
    """Return the key of the report for a version, or for a day whose run made no version."""
    return f"reports/{version_or_day}.html"


def upload_key(version: str) -> str:
    """Return the key of the zip bundle that claims a version while it is uploaded."""
    return f"uploads/{_valid_version(version)}.zip"


def _valid_version(version: str) -> str:
    """Return a version's name unchanged, or raise StoreError if it is malformed. It becomes part of a key."""
    if not re.fullmatch(VERSION_NAME, version):
        raise StoreError(f"{version!r} is not a version, such as 2026-03-02-0123456789abcdef")
    return version
