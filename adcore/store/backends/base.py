"""What a store needs from the place where it lives."""

from datetime import datetime
from typing import NamedTuple, Protocol

from adcore.errors import StoreError, UnreachableError


class LostRaceError(StoreError):
    """Someone else wrote first. This write certainly didn't happen."""


class OutcomeUnknownError(UnreachableError):
    """No answer came. This write may or may not have happened."""


class StoredObject(NamedTuple):
    content: bytes
    tag: str


class Backend(Protocol):
    """Keys are paths with slashes. Every write is all or nothing."""

    location: str

    def get(self, key: str) -> StoredObject | None: ...

    def put(self, key: str, content: bytes) -> None: ...

    def put_if(self, key: str, content: bytes, tag: str | None) -> None:
        """Write only if the key still has this tag or, given None, doesn't exist."""

    def delete(self, key: str) -> None: ...

    def list(self, folder: str) -> dict[str, datetime]:
        """The keys under this folder, with the time when each was written."""

    def prepare_to_write(self) -> None:
        """Raise unless `put_if` can be trusted here."""
