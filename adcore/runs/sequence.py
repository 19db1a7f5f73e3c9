"""The steps of a night or an update, in order."""

import datetime
from collections.abc import Callable

from adcore.checks.gate import check_weights
from adcore.config.schema import Config
from adcore.errors import LogError, StoreError
from adcore.imports import import_in_background
from adcore.logs.cache import cache_lock
from adcore.night import checked_days, publishing, training, updating
from adcore.night.anchoring import columns_to_keep, terms_to_keep
from adcore.night.checked_days import CheckedDays
from adcore.night.hourly_validation import validate_hours
from adcore.night.outcome import Outcome
from adcore.night.plan import RunPlan, plan_run
from adcore.night.records import record_announced
from adcore.night.schedule import time_to_catch_up
from adcore.night.split import split_by_time
from adcore.night.validation import validate
from adcore.runs.precompiling import precompiling
from adcore.runs.steps import StepRunner
from adcore.store.pointer import adopt
from adcore.store.records import LogTime


def run_steps(
    config: Config,
    until: datetime.date | LogTime,
    notify: Callable[[Outcome], None] | None = None,
    runner: type[StepRunner] = StepRunner,
    *,
    publish: bool = True,
    accept: bool = False,
    update: bool = False,
    scheduled: bool = False,
    base: str | None = None,
) -> Outcome:
    """Run a night or an update, up to the end of a day or to a log time within one.

    `notify` is called with its outcome, and the options are those of `plan_run`.
    """
    with precompiling(config), cache_lock(config), runner() as step:
        plan = step("plan", plan_run, config, until, publish, accept, update, scheduled, base)
        import_in_background("adcore.report.page")  # with matplotlib, while DuckDB reads
        data = checked_data(step, plan)
        outcome = _catch_up(step, plan, train_and_publish(step, plan, data), notify)
        outcome = step("report", _write_report, plan, data, outcome.model_copy(update={"seconds": step.seconds}))
        if notify:
            notify(outcome)
        record_announced(plan.store, plan.time)
        return outcome


def checked_data(step: StepRunner, plan: RunPlan) -> CheckedDays:
    """Extract the run's days and check them, as two steps."""
    return checked_days.extract_and_check(
        plan,
        lambda plan, earlier=(): step("extract", checked_days.extract_days, plan, earlier),
        lambda plan, window: step("check", checked_days.check_data, plan, window),
    )


def train_and_publish(step: StepRunner, plan: RunPlan, data: CheckedDays) -> Outcome:
    """Train, gate and publish a model on the checked data, and return the outcome.

    Training is skipped if the data checks hold the run, or if an earlier run has already stored its version.
    """
    config = plan.config
    if publishing.holds_before_training(plan, data):
        return step("publish", publishing.hold, plan, data)
    if data.earlier_verdict:
        return step("publish", publishing.finish_earlier_run, plan, data, data.earlier_verdict)

    if data.parent and plan.is_hourly:
        parent = step("fit", updating.load_parent, plan, data, data.parent)
        fit = step("fit", updating.fit_new_hours, plan, parent, data)
        if broken := list(check_weights(fit.refit.model)):
            return step("publish", publishing.hold, plan, data, broken)
        validation = step("gate", validate_hours, plan, data, parent, fit)
        return step("publish", publishing.publish, plan, data, fit.refit, validation)

    if data.parent:
        parent = step("fit", updating.load_parent, plan, data, data.parent)
        rows, candidate = parent.rows, step("fit", updating.fit_early_rows, parent)
        refit = step("refit", updating.fit_all_rows, config, parent, candidate, data)
    else:
        rows = step("split", split_by_time, *data.sound, config.gate.holdout_days, plan.calendar)
        keep = columns_to_keep(data), terms_to_keep(data)
        hyperparameters = step("select", training.select_hyperparameters, config, rows, *keep)
        candidate = step("fit", training.fit_candidate, config, rows, hyperparameters, data)
        refit = step("refit", training.refit, config, rows, candidate, data)
    if broken := [*check_weights(candidate.model), *check_weights(refit.model)]:
        return step("publish", publishing.hold, plan, data, broken)

    validation = step("gate", validate, plan, data, rows, candidate, refit)
    return step("publish", publishing.publish, plan, data, refit, validation)


def _write_report(plan: RunPlan, data: CheckedDays, outcome: Outcome) -> Outcome:
    """Write the run's report, once its module is imported, and return the outcome with it."""
    from adcore.report.page import write_report

    return write_report(plan, data, outcome)


def _catch_up(step: StepRunner, plan: RunPlan, night: Outcome, notify: Callable[[Outcome], None] | None) -> Outcome:
    """Bring a night's version up to the hours that are already live, if any, and return the night's outcome."""
    if plan.is_hourly or night.status != "stored" or not night.version:
        return night
    if not (time := time_to_catch_up(plan.store, night.version)):
        return night
    adopt(plan.store, night.version)
    try:
        with step.timed("catch up"):
            update = run_steps(plan.config, time, notify, type(step), base=night.version)
    except (LogError, StoreError) as error:  # the night itself is done, and the next update will fail on it
        return night.model_copy(update={"warnings": [*night.warnings, f"the hours since can't be added: {error}"]})
    return night.followed_by(update, was_told=bool(notify))
