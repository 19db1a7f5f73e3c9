"""A library call as a timed Prefect task."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext

from adcore.errors import UnreachableError
from adcore.progress import working_on

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

logger = logging.getLogger(__name__)

_RETRY_SECONDS = [2.0, 10.0]
_seconds: ContextVar[dict[str, float]] = ContextVar("seconds")


@contextmanager
def stopwatch() -> Iterator[dict[str, float]]:
    """Yields the seconds by step, which fill in as steps run."""
    token = _seconds.set({})
    try:
        yield _seconds.get()
    finally:
        _seconds.reset(token)


def step(name: str, work: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Outside a flow run it is a plain call, so a flow's `fn` runs without a server."""

    @task(
        name=name,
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
        call = partial(work, *args, **kwargs)  # Prefect would walk through arguments that it could see
        started = time.perf_counter()
        with working_on(name):
            result = tracked(call) if FlowRunContext.get() else call()
        seconds = _seconds.get({})
        seconds[name] = round(seconds.get(name, 0) + time.perf_counter() - started, 3)
        return result

    return timed


def _may_pass(_task: Any, _run: Any, state: Any) -> bool:
    return isinstance(state.data, UnreachableError)
