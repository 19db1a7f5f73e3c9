"""Running a run's steps as Prefect tasks, with a progress bar in the UI."""

from collections.abc import Callable
from typing import Any, Self, cast

from prefect import task
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import opaque

from adcore.runs.steps import RETRY_DELAYS, Arguments, Result, StepRunner, should_retry
from adcore.tasks.artifacts import reporting

_STEPS_IN_A_NIGHT = 10
"""The number of steps that the progress bar counts up to."""


def run_task(name: str, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    """Call a function as a Prefect task of this name, which Prefect retries as a step is retried."""
    as_task: Any = task(
        name=name,
        task_run_name=name,
        retries=len(RETRY_DELAYS),
        retry_delay_seconds=RETRY_DELAYS,
        retry_condition_fn=lambda _task, _run, state: should_retry(state.data),
        cache_policy=NO_CACHE,
        persist_result=False,
    )(function)
    # Or Prefect would search each argument for futures, and some have a record for every log file.
    return cast(Result, as_task(*map(opaque, arguments)))


class TaskRunner(StepRunner):
    """Runs the steps of a flow run as tasks, and keeps its progress bar."""

    def __enter__(self) -> Self:
        self._progress: Any = None
        with reporting("the progress", retries=0):
            self._progress = create_progress_artifact(0, description="Steps done")
        return self

    def call_with_retries(self, name: str, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        """Run a step's function as a task, and advance the progress bar."""
        result = run_task(name, function, *arguments)
        self._show_progress(len({*self.seconds, name}) / _STEPS_IN_A_NIGHT)
        return result

    def __exit__(self, *error: object) -> None:
        """Fill the progress bar of a run that has come to its end, however few steps that took."""
        if not any(error):
            self._show_progress(1)

    def _show_progress(self, share: float) -> None:
        """Move the progress bar. After one failure it is left alone, so that a server that hangs costs one wait."""
        artifact, self._progress = self._progress, None
        if artifact:
            with reporting("the progress", retries=0):
                update_progress_artifact(artifact, round(100 * share))
                self._progress = artifact
