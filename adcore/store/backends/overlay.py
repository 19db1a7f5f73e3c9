"""A store for dry runs, which reads a real one and keeps its own writes in memory."""

from datetime import datetime
from uuid import uuid4

from adcore.store.backends.base import Backend, StoredObject
from adcore.store.records import now


class OverlayBackend:
    """A backend that reads through to a real one, and keeps its own writes and deletions in memory."""

    def __init__(self, real: Backend) -> None:
        self.location = real.location
        self._real, self._written = real, dict[str, StoredObject | None]()

    def get(self, key: str) -> StoredObject | None:
        """Return a key as it was written or deleted here, or else as the real backend has it."""
        return self._written[key] if key in self._written else self._real.get(key)

    def put(self, key: str, content: bytes) -> None:
        """Keep a key's content in memory, under a new tag."""
        self._written[key] = StoredObject(content, uuid4().hex)

    def put_if(self, key: str, content: bytes, tag: str | None) -> None:
        """Write a key without checking the tag. An overlay has one writer, so the condition is always met."""
        self.put(key, content)

    def delete(self, key: str) -> None:
        """Hide a key, leaving the real backend as it is."""
        self._written[key] = None

    def list(self, folder: str, after: str = "") -> dict[str, datetime]:
        """Return the real keys under a folder and those written here, less those deleted here, with their times."""
        own = (key for key in self._written if key.startswith(f"{folder}/") and key > f"{folder}/{after}")
        keys = self._real.list(folder, after) | dict.fromkeys(own, now())
        return {key: written for key, written in keys.items() if self._written.get(key, True)}

    def prepare_to_write(self) -> None:
        """Do nothing, since writes to memory need no check."""
