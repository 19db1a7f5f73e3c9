"""A store in a folder."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from adcore.errors import StoreError
from adcore.files import atomic_write
from adcore.store.backends.base import LostRaceError, StoredObject


class FolderBackend:
    """A backend that keeps each key as a file under one folder."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.location = str(root)

    def get(self, key: str) -> StoredObject | None:
        """Return a file's content with its SHA-256 as the tag, or None if there is no such file."""
        with self._store_errors(key), suppress(FileNotFoundError):
            content = (self._root / key).read_bytes()
            return StoredObject(content, hashlib.sha256(content).hexdigest())
        return None

    def put(self, key: str, content: bytes) -> None:
        """Write a file atomically, and sync it and its folders to disk."""
        with self._store_errors(key):
            with atomic_write(self._root / key) as temporary, temporary.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            # Or a power cut could keep the pointer and lose the version.
            for parent in Path(key).parents:
                descriptor = os.open(self._root / parent, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    def put_if(self, key: str, content: bytes, tag: str | None) -> None:
        """Write a file under the store's lock, or raise LostRaceError if its tag isn't the one given."""
        from filelock import FileLock  # bidders only read, and needn't have it

        with self._store_errors(key), FileLock(self._root / ".lock"):
            current = self.get(key)
            if (current and current.tag) != tag:
                raise LostRaceError(f"{self._root / key}: another writer changed it")
            self.put(key, content)

    def delete(self, key: str) -> None:
        """Delete a file if it exists, and a version's folder once that is empty."""
        with self._store_errors(key):
            (self._root / key).unlink(missing_ok=True)
        if len(Path(key).parts) > 2:  # a version's folder; the others are shared with writers
            with suppress(OSError):
                (self._root / key).parent.rmdir()

    def list(self, folder: str, after: str = "") -> dict[str, datetime]:
        """Return the keys of the files under a folder, with their modification times."""
        written = {}
        with self._store_errors(folder):
            entries = (entry for entry in (self._root / folder).glob("*") if entry.name > after)
            for path in (path for entry in entries for path in (entry, *entry.rglob("*"))):
                with suppress(FileNotFoundError):
                    if path.is_file():
                        key = path.relative_to(self._root).as_posix()
                        written[key] = datetime.fromtimestamp(path.stat().st_mtime, UTC)
        return written

    def prepare_to_write(self) -> None:
        """Raise StoreError unless this user can write to the store's folder, or create it."""
        nearest = next(path for path in (self._root, *self._root.parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise StoreError(f"{nearest}: not a folder that this user can write to")

    @contextmanager
    def _store_errors(self, key: str) -> Iterator[None]:
        """Re-raise an OSError from the body as a StoreError that names the key's path."""
        try:
            yield
        except OSError as error:
            raise StoreError(f"{self._root / key}: {error.strerror}") from error
