"""Reading one model's part of a store.

latest.json                 the live version; changes only by a conditional write
backups/latest.json         a copy of it, so that deleting it forgets no rollback
versions/<version>/...      never changes once its manifest is there
verdicts/<version>.json     passed, held or accepted
days/<label>/<day>.json     what the data checks found, and the day's part of the baseline
nights/<day>.json           the incidents and holds that a night last showed
accepts.json                the incidents that were accepted
reports/<version>.html      the night's report, or <day>.html where it made no version
uploads/<version>.zip       a version on its way in
"""

import re
from collections.abc import Iterator
from datetime import date
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from adcore.errors import StoreError, did_you_mean
from adcore.locations import MODEL_NAME, is_s3
from adcore.store.artifact import MANIFEST, Artifact, Document, parse, unpack
from adcore.store.backends.base import Backend
from adcore.store.backends.folder import FolderBackend
from adcore.store.records import VERSION_NAME, Manifest, Pointer, Verdict, log_day

if TYPE_CHECKING:
    from adcore.config.schema import Config

POINTER, POINTER_BACKUP = "latest.json", "backups/latest.json"


class Store:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.location = backend.location

    @classmethod
    def open(cls, location: str | PathLike[str], name: str, single_writer: bool = False) -> "Store":
        if not re.fullmatch(MODEL_NAME, name):
            raise StoreError(f"{name!r} is not a model's name")
        if is_s3(str(location)):
            from adcore.store.backends.s3 import S3Backend  # boto3 is slow to import

            return cls(S3Backend(f"{str(location).rstrip('/')}/{name}", single_writer))
        return cls(FolderBackend(Path(location).expanduser().absolute() / name))

    @classmethod
    def of(cls, config: "Config") -> "Store":
        return cls.open(config.store_location, config.name, config.single_writer)

    def read(self, kind: type[Document], key: str) -> Document | None:
        stored = self.backend.get(key)
        return parse(kind, stored.content, f"{self.location}/{key}") if stored else None

    def pointer(self) -> Pointer | None:
        return self.read(Pointer, POINTER)

    def last_pointer(self) -> Pointer | None:
        """Return the pointer or, if it has been deleted, what it last said."""
        return self.pointer() or self.read(Pointer, POINTER_BACKUP)

    def live(self) -> Pointer:
        if pointer := self.pointer():
            return pointer
        raise StoreError(f"{self.location}: no model has been published here")

    def verdict(self, version: str) -> Verdict | None:
        return self.read(Verdict, verdict_key(version))

    def manifest(self, version: str) -> Manifest | None:
        """None until the version is complete."""
        return self.read(Manifest, version_key(version, MANIFEST))

    def artifact(self, version: str | None = None, posterior: bool = False) -> Artifact:
        """A version, by default the live one, with its checksums verified."""
        version = version or self.live().version

        def read(name: str) -> bytes:
            if stored := self.backend.get(version_key(version, name)):
                return stored.content
            if name == MANIFEST:
                raise self.no_such_version(version)
            place = f"{self.location}/{version_key(version, name)}"
            raise StoreError(f"{place}: corrupt: the file is missing; {Manifest.remedy}")

        artifact = unpack(read, f"{self.location}/versions/{version}", posterior)
        if artifact.manifest.version != version:
            raise StoreError(f"{self.location}/versions/{version}: corrupt: it holds {artifact.manifest.version}")
        return artifact

    def no_such_version(self, version: str) -> StoreError:
        return StoreError(f"{self.location}: no version {version!r}{did_you_mean(version, self.versions())}")

    def versions(self) -> list[str]:
        """The complete ones, oldest first."""
        keys = {PurePosixPath(key): written for key, written in self.backend.list("versions").items()}
        complete = {
            key.parent.name: written
            for key, written in keys.items()
            if key.name == MANIFEST and re.fullmatch(VERSION_NAME, key.parent.name)
        }
        return sorted(complete, key=lambda version: (log_day(version), complete[version], version))

    def dates_in(self, folder: str) -> list[date]:
        """Return the days that have a record in this folder, oldest first."""
        names = (re.fullmatch(rf"{folder}/(\d{{4}}-\d\d-\d\d)\.json", key) for key in self.backend.list(folder))
        return sorted(date.fromisoformat(name[1]) for name in names if name)

    def trusted_before(self, day: date) -> Iterator[str]:
        """The versions of earlier log days that passed and weren't rolled back, the incumbent first."""
        pointer = self.last_pointer()
        moves = {move.version: index for index, move in enumerate(pointer.history)} if pointer else {}
        earlier = [version for version in self.versions() if log_day(version) < day]
        earlier.sort(key=lambda version: (log_day(version), moves.get(version, -1)))
        for version in reversed(earlier):
            if not (pointer and version in pointer.rolled_back) and self.has_passed(version):
                yield version

    def has_passed(self, version: str) -> bool:
        verdict = self.verdict(version)
        return bool(verdict and verdict.passed)


def version_key(version: str, name: str) -> str:
    return f"versions/{_checked(version)}/{name}"


def verdict_key(version: str) -> str:
    return f"verdicts/{_checked(version)}.json"


def report_key(version_or_day: str) -> str:
    return f"reports/{version_or_day}.html"


def upload_key(version: str) -> str:
    return f"uploads/{_checked(version)}.zip"


def _checked(version: str) -> str:
    if not re.fullmatch(VERSION_NAME, version):
        raise StoreError(f"{version!r} is not a version, such as 2026-03-02-0123456789abcdef")
    return version
