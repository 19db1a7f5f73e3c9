"""The errors for faults that a user can mend. Each message is one line that names the place and the cause."""

from collections.abc import Iterable
from difflib import get_close_matches


class AdcoreError(Exception):
    """The base class of the errors that are shown as one line, without a traceback."""

    exit_status = 1


class ConfigError(AdcoreError):
    """The config or a command's options are wrong."""

    exit_status = 2


class LogError(AdcoreError):
    """The logs can't be read, or don't hold what a model needs."""


class NoLogsError(LogError):
    """There are no logs at all, which may be because they are late."""


class InputError(AdcoreError, ValueError):
    """A request lacks an input, or holds a value that can't be scored."""


class StoreError(AdcoreError):
    """The store doesn't hold what it should, or refuses a request."""


class DeniedError(StoreError):
    """The store refuses to read a key. To keys that may not list it, S3 says the same of one that doesn't exist."""


class NoTrainerError(AdcoreError, ImportError):
    """Something of the trainer's was asked for, and only the scorer is installed."""


class UnreachableError(AdcoreError):
    """A server didn't answer. Trying again later may help."""


class WorkerLostError(UnreachableError):
    """A Dask worker was lost, and its shards with it. The step can start again on the other workers."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Return " (did you mean ...?)" with the known name nearest to `name`, or "" if none is close."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    close = get_close_matches(name.casefold(), by_folded, n=1)
    return f" (did you mean {by_folded[close[0]]!r}?)" if close else ""
