"""The states in which flow runs end, and running a flow for its result."""

import logging
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from prefect.client.schemas.objects import State
from prefect.exceptions import CancelledRun, FailedRun
from prefect.states import Cancelled, Completed, Failed

from adcore.errors import AdcoreError

_results: ContextVar[list[Any]] = ContextVar("results")


def final_state(status: str, message: str, result: object, name: str = "") -> State[Any]:
    """Return the Prefect state in which a flow with this status ends, and pass its result to `run_for_result`.

    The UI shows a completed run green, a failed one red and a held one, which counts as cancelled, grey. It calls
    the state by its `name`, or else by its status.
    """
    _results.get([]).append(result)
    name = (name or status).capitalize()
    if state_type := {"held": Cancelled, "failed": Failed}.get(status):
        return state_type(name=name, message=message)
    return Completed(name=name, message=message, data=result)


def run_for_result(flow: Callable[..., Any], *arguments: object) -> Any:
    """Run a flow and return the result that it gave to `final_state`, or raise what it raised.

    Prefect keeps a result only with a completed state, and a held night has one too.
    """
    token = _results.set(results := list[Any]())
    try:
        state = flow(*arguments, return_state=True)
    finally:
        _results.reset(token)
    return results[-1] if results else state.result()


def _is_worth_showing(record: logging.LogRecord) -> bool:
    """Filter Prefect's log records: a user's error keeps its one line, and a hold is no exception at all.

    A step that has merely finished needs no line, since the next step's follows.
    """
    if record.name == "prefect.task_runs" and record.getMessage() == "Finished in state Completed()":
        return False
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, AdcoreError):
        record.msg, record.args, record.exc_info = str(error), (), None
    return not isinstance(error, CancelledRun | FailedRun)


for _name in ("prefect.engine", "prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(_name).addFilter(_is_worth_showing)
