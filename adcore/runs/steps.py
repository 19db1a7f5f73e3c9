"""Running a run's steps one at a time: showing, timing and retrying each."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar, TypeVarTuple

from tenacity import Retrying, retry_if_exception, stop_after_attempt

from adcore.errors import UnreachableError
from adcore.progress import progress_step

logger = logging.getLogger(__name__)

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")

RETRY_DELAYS = [0.0, 2.0, 10.0]
"""The seconds before each retry of a step. More outlast a longer outage, but report a lasting one later.

A step's result depends on its arguments alone, so a retry gives the same model.
"""


def should_retry(error: object) -> bool:
    """Return whether a step failed because a server didn't answer, or a Dask worker was lost."""
    if is_transient := isinstance(error, UnreachableError):
        logger.warning("%s; the step is tried up to %d times", error, len(RETRY_DELAYS) + 1)
    return is_transient


class StepRunner(AbstractContextManager["StepRunner"]):
    """Runs the steps of one run as plain calls. A scheduler's subclass runs them as its own tasks."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        """The time spent so far, by step."""

    def __call__(self, name: str, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        """Call a function as the named step, or as a part of it, and return its result."""
        with self.timed(name):
            return self.call_with_retries(name, function, *arguments)

    def call_with_retries(self, name: str, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        """Call a step's function, and again after each of the delays for as long as `should_retry` says so."""
        delays = iter(RETRY_DELAYS)
        retrying = Retrying(
            retry=retry_if_exception(should_retry),
            wait=lambda _: next(delays, 0),
            stop=stop_after_attempt(len(RETRY_DELAYS) + 1),
            reraise=True,
        )
        return retrying(function, *arguments)

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        """Show that a step is running, and add the body's time to that step's."""
        started = time.perf_counter()
        with progress_step(name):
            yield
        self.seconds[name] = round(self.seconds.get(name, 0) + time.perf_counter() - started, 3)

    def __exit__(self, *_: object) -> None:
        """End the run."""
