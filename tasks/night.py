"""The steps of a night or an update, as Prefect tasks. Each is one call into the library."""

import logging
from collections.abc import Sequence
from datetime import date, datetime
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State

from adcore.config.schema import Config
from adcore.errors import UnreachableError
from adcore.night import checked_days, publishing, readiness, training, updating
from adcore.night.anchoring import columns_to_keep
from adcore.night.checked_days import CheckedDays, ExtractedWindow
from adcore.night.hourly_validation import validate_hours
from adcore.night.outcome import Outcome
from adcore.night.plan import RunPlan, plan_run
from adcore.night.predecessors import StoredModel
from adcore.night.split import Split, split_by_time
from adcore.night.training import CandidateModel, Hyperparameters, RefitModel
from adcore.night.updating import HourlyFit, ParentState
from adcore.night.validation import Validation, validate
from adcore.report.page import write_report
from adcore.store.findings import Finding
from adcore.store.records import LogTime, Verdict
from adcore.tasks.timing import timed

logger = logging.getLogger(__name__)

STEPS_IN_A_NIGHT = 10
"""The number of steps that the progress bar in the Prefect UI counts up to."""


def _should_retry(_task: Any, _task_run: Any, state: State[Any]) -> bool:
    """Return whether a task failed because a server didn't answer, or a Dask worker was lost."""
    if is_transient := isinstance(state.data, UnreachableError):
        logger.warning("%s; starting the step again", state.data)
    return is_transient


OPTIONS: dict[str, Any] = {
    "retries": 3,
    "retry_delay_seconds": [0, 2, 10],
    "retry_condition_fn": _should_retry,
    "cache_policy": NO_CACHE,
    "persist_result": False,
}
"""Every task's options. More retries outlast a longer outage, but report a lasting one later.

A step's result depends on its arguments alone, so a retry gives the same model.
"""


@task(name="wait", task_run_name="wait", **OPTIONS)
def logs_are_late(config: Config, day: date) -> bool:
    """Return whether the day has a fault that logs still on their way could mend."""
    with timed("wait"):
        return checked_days.logs_are_late(config, day)


@task(name="wait", task_run_name="find complete hours", **OPTIONS)
def due_update(config: Config, scheduled: datetime) -> LogTime | str:
    """Return how far a scheduled hourly update can read, or why it has nothing to do."""
    with timed("wait"):
        return readiness.due_update(config, scheduled)


@task(name="plan", task_run_name="plan", **OPTIONS)
def plan(
    config: Config, until: date | LogTime, publish: bool, accept: bool, update: bool, scheduled: bool, base: str | None
) -> RunPlan:
    """Resolve the run's window, and the versions that it is compared with."""
    with timed("plan"):
        return plan_run(config, until, publish, accept, update, scheduled, base)


@task(name="extract", task_run_name="extract", **OPTIONS)
def extract(plan: RunPlan, earlier: Sequence[date] = ()) -> ExtractedWindow:
    """Bring the window's days, and these earlier ones, from the logs into the cache."""
    with timed("extract"):
        return checked_days.extract_days(plan, earlier)


@task(name="check", task_run_name="check", **OPTIONS)
def check(plan: RunPlan, window: ExtractedWindow) -> CheckedDays:
    """Run the data checks, and leave out the rows of incidents."""
    with timed("check"):
        return checked_days.check_data(plan, window)


@task(name="split", task_run_name="split", **OPTIONS)
def split(plan: RunPlan, data: CheckedDays) -> Split:
    """Split the sound rows by time into fit, reference and holdout rows."""
    with timed("split"):
        return split_by_time(*data.sound, plan.config.gate.holdout_days, plan.calendar)


@task(name="select", task_run_name="select", **OPTIONS)
def select(config: Config, rows: Split, data: CheckedDays) -> Hyperparameters:
    """Select the factors and conjunctions, and learn each one's λ."""
    with timed("select"):
        return training.select_hyperparameters(config, rows, columns_to_keep(data))


@task(name="fit", task_run_name="fit", **OPTIONS)
def fit(config: Config, rows: Split, hyperparameters: Hyperparameters, data: CheckedDays) -> CandidateModel:
    """Fit the candidate, on all the rows before the holdout."""
    with timed("fit"):
        return training.fit_candidate(config, rows, hyperparameters, data)


@task(name="refit", task_run_name="refit", **OPTIONS)
def refit(config: Config, rows: Split, candidate: CandidateModel, data: CheckedDays) -> RefitModel:
    """Fit the model to publish, on the holdout too."""
    with timed("refit"):
        return training.refit(config, rows, candidate, data)


@task(name="fit", task_run_name="load parent", **OPTIONS)
def load_parent(plan: RunPlan, data: CheckedDays, parent: StoredModel) -> ParentState:
    """Load the posterior that an update builds on, and split the new rows."""
    with timed("fit"):
        return updating.load_parent(plan, data, parent)


@task(name="fit", task_run_name="fit", **OPTIONS)
def fit_early_rows(parent: ParentState) -> CandidateModel:
    """Fit an update's candidate, on the new rows before the holdout."""
    with timed("fit"):
        return updating.fit_early_rows(parent)


@task(name="refit", task_run_name="refit", **OPTIONS)
def fit_all_rows(config: Config, parent: ParentState, candidate: CandidateModel, data: CheckedDays) -> RefitModel:
    """Fit the update to publish, on all the new rows."""
    with timed("refit"):
        return updating.fit_all_rows(config, parent, candidate, data)


@task(name="fit", task_run_name="fit", **OPTIONS)
def fit_new_hours(plan: RunPlan, parent: ParentState, data: CheckedDays) -> HourlyFit:
    """Fit an hourly update, on all its new rows."""
    with timed("fit"):
        return updating.fit_new_hours(plan, parent, data)


@task(name="gate", task_run_name="gate", **OPTIONS)
def gate_hours(plan: RunPlan, data: CheckedDays, parent: ParentState, fit: HourlyFit) -> Validation:
    """Validate an hourly update against the version that its day began with."""
    with timed("gate"):
        return validate_hours(plan, data, parent, fit)


@task(name="gate", task_run_name="gate", **OPTIONS)
def gate(plan: RunPlan, data: CheckedDays, rows: Split, candidate: CandidateModel, refit: RefitModel) -> Validation:
    """Validate the model on the holdout, and measure how it would move bids."""
    with timed("gate"):
        return validate(plan, data, rows, candidate, refit)


@task(name="publish", task_run_name="hold", **OPTIONS)
def hold(plan: RunPlan, data: CheckedDays, findings: Sequence[Finding] = ()) -> Outcome:
    """Record why a run ends without a model."""
    with timed("publish"):
        return publishing.hold(plan, data, findings)


@task(name="publish", task_run_name="publish", **OPTIONS)
def publish(plan: RunPlan, data: CheckedDays, refit: RefitModel, validation: Validation) -> Outcome:
    """Store the version and its verdict, and make it live if it passed."""
    with timed("publish"):
        return publishing.publish(plan, data, refit, validation)


@task(name="publish", task_run_name="publish", **OPTIONS)
def finish_earlier_run(plan: RunPlan, data: CheckedDays, verdict: Verdict) -> Outcome:
    """Publish or hold a version that an earlier run has already stored."""
    with timed("publish"):
        return publishing.finish_earlier_run(plan, data, verdict)


@task(name="report", task_run_name="report", **OPTIONS)
def report(plan: RunPlan, data: CheckedDays, outcome: Outcome) -> Outcome:
    """Write the run's HTML report to the store."""
    with timed("report"):
        return write_report(plan, data, outcome)
