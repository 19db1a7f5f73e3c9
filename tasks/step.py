"""A library call as a timed Prefect task."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

from prefect import task
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from tenacity import retry, retry_if_exception_type, stop_after_attempt

from adcore.errors import UnreachableError, WorkerLostError
from adcore.progress import working_on

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

logger = logging.getLogger(__name__)

_RETRY_SECONDS = [2.0, 10.0]

# A step's result depends on its arguments alone, so starting it again gives the same model.
_despite_lost_workers = retry(
    retry=retry_if_exception_type(WorkerLostError),
    stop=stop_after_attempt(4),
    before_sleep=lambda state: logger.warning(
        "%s; starting the step again", state.outcome and state.outcome.exception()
    ),
    reraise=True,
)


class _Run(NamedTuple):
    steps: int
    bar: Any
    seconds: dict[str, float]


_run: ContextVar[_Run] = ContextVar("run")


@contextmanager
def stopwatch(steps: int) -> Iterator[dict[str, float]]:
    """Yields the seconds by step, which fill in as steps run. A flow run shows them as a progress bar."""
    bar: Any = create_progress_artifact(0, description="Steps done") if FlowRunContext.get() else None
    token = _run.set(_Run(steps, bar, {}))
    try:
        yield _run.get().seconds
    finally:
        _run.reset(token)
    if bar:
        update_progress_artifact(bar, 100)


def step(name: str, work: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Outside a flow run it is a plain call, so a flow's `fn` runs without a server."""

    @task(
        name=name,
        task_run_name=name,
        description=work.__doc__,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(_RETRY_SECONDS),
        retry_delay_seconds=_RETRY_SECONDS,
        retry_condition_fn=_may_pass,
    )
    def tracked(call: Callable[[], Result]) -> Result:
        return call()

    @wraps(work)
    def timed(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        # Prefect would walk through arguments that it could see.
        call = partial(_despite_lost_workers(work), *args, **kwargs)
        started = time.perf_counter()
        with working_on(name):
            result = tracked(call) if FlowRunContext.get() else call()
        if run := _run.get(None):
            run.seconds[name] = round(run.seconds.get(name, 0) + time.perf_counter() - started, 3)
            if run.bar:
                update_progress_artifact(run.bar, round(100 * len(run.seconds) / run.steps))
        return result

    return timed


def _may_pass(_task: Any, _task_run: Any, state: Any) -> bool:
    return isinstance(state.data, UnreachableError)
