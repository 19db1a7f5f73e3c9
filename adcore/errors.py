"""Faults that a user can mend. Each message is one line that names the place and the cause."""

from collections.abc import Iterable
from difflib import get_close_matches


class AdcoreError(Exception):
    exit_status = 1


class ConfigError(AdcoreError):
    exit_status = 2


class LogError(AdcoreError):
    """The logs can't be read, or don't hold what a model needs."""


class NoLogsError(LogError):
    """There are none at all, which may be because they are late."""


class InputError(AdcoreError, ValueError):
    """A request lacks an input, or holds a value that can't be scored."""


class StoreError(AdcoreError):
    """The store doesn't hold what it should, or refuses a request."""


class UnreachableError(AdcoreError):
    """A server didn't answer. Trying again later may help."""


class WorkerLostError(UnreachableError):
    """Its shards went with it. The step can start again on the other workers."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A suffix for a message, or nothing when no known name is close."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    close = get_close_matches(name.casefold(), by_folded, n=1)
    return f" (did you mean {by_folded[close[0]]!r}?)" if close else ""
