"""The interface that a store needs from the place where it lives, and the errors of a conditional write."""

from datetime import datetime
from typing import NamedTuple, Protocol

from adcore.errors import StoreError, UnreachableError


class LostRaceError(StoreError):
    """A conditional write failed because someone else wrote first. It certainly didn't happen."""


class OutcomeUnknownError(UnreachableError):
    """A conditional write got no answer. It may or may not have happened."""


class StoredObject(NamedTuple):
    """A key's content, and a tag that changes when the content does, like an ETag."""

    content: bytes
    tag: str


class Backend(Protocol):
    """A key-value store of bytes. Keys are paths with slashes, and every write is all or nothing."""

    location: str

    def get(self, key: str) -> StoredObject | None:
        """Return a key's content and tag, or None if the key doesn't exist."""

    def put(self, key: str, content: bytes) -> None:
        """Write a key's content, replacing any that is there."""

    def put_if(self, key: str, content: bytes, tag: str | None) -> None:
        """Write a key only if it still has this tag or, given None, doesn't exist.

        Raise LostRaceError if the condition fails, and OutcomeUnknownError if no answer comes.
        """

    def delete(self, key: str) -> None:
        """Delete a key, if it exists."""

    def list(self, folder: str, after: str = "") -> dict[str, datetime]:
        """Return the keys under a folder, at any depth, with the time when each was written.

        Only the folder's entries whose names sort after `after` are listed.
        """

    def prepare_to_write(self) -> None:
        """Raise StoreError unless `put_if` can be trusted here."""
