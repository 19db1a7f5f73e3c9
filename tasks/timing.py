"""Timing a run's steps, and showing how far it has got."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.context import FlowRunContext

from adcore.progress import progress_step


class _Stopwatch(NamedTuple):
    """A run's number of steps, its progress artifact if it has one, and the seconds spent so far by step."""

    steps: int
    progress_artifact: Any
    seconds: dict[str, float]


_stopwatch: ContextVar[_Stopwatch] = ContextVar("stopwatch")


@contextmanager
def stopwatch(steps: int) -> Iterator[dict[str, float]]:
    """Yield the seconds by step, which `timed` fills in. A flow run also gets a progress bar of this many steps."""
    artifact: Any = create_progress_artifact(0, description="Steps done") if FlowRunContext.get() else None
    token = _stopwatch.set(_Stopwatch(steps, artifact, {}))
    try:
        yield _stopwatch.get().seconds
    finally:
        _stopwatch.reset(token)
    if artifact:
        update_progress_artifact(artifact, 100)


@contextmanager
def timed(step: str) -> Iterator[None]:
    """Show that a step is running, and add its time to the run's stopwatch."""
    started = time.perf_counter()
    with progress_step(step):
        yield
    if run := _stopwatch.get(None):
        run.seconds[step] = round(run.seconds.get(step, 0) + time.perf_counter() - started, 3)
        if run.progress_artifact:
            update_progress_artifact(run.progress_artifact, round(100 * len(run.seconds) / run.steps))
