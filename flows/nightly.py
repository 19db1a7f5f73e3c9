"""The night flow, which retrains in full, and the flows that fold a day's or some hours' rows into the latest model."""

import datetime
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

from prefect import flow, runtime
from prefect.client.schemas.objects import State
from prefect.utilities.annotations import quote

from adcore.checks.gate import check_weights
from adcore.config.loading import load_config
from adcore.config.schema import Config
from adcore.errors import LogError, StoreError
from adcore.flows.scheduling import await_logs, hourly_run_name, run_name, scheduled_time
from adcore.flows.states import final_state
from adcore.logs.cache import cache_lock
from adcore.night.checked_days import CheckedDays, extract_and_check
from adcore.night.outcome import Outcome
from adcore.night.plan import RunPlan
from adcore.night.publishing import holds_before_training
from adcore.night.records import record_announced
from adcore.night.schedule import log_day_for, log_time_for, require_date_for_accept, time_to_catch_up
from adcore.store.pointer import adopt
from adcore.store.records import LogTime
from adcore.tasks import artifacts, notifications
from adcore.tasks import night as steps
from adcore.tasks.timing import stopwatch, timed

Argument = TypeVar("Argument")


@flow(
    name="adcore-night",
    flow_run_name=run_name,
    on_failure=[notifications.notify_failure],
    on_crashed=[notifications.notify_failure],
)
def night(config: str, date: datetime.date | None = None, publish: bool = True, accept: bool = False) -> State[Any]:
    """Train, judge and publish one model.

    Args:
        config: The path of the model's config file.
        date: The last log day. Left empty, it is the day before the scheduled time, and late logs are awaited.
        publish: Switch off to only report, and leave the store as it is.
        accept: Overrule what held this date when it last ran. It needs the date, and goes on the record.
    """
    return _run_flow(load_config(config), date, publish, accept, update=False)


@flow(
    name="adcore-update",
    flow_run_name=run_name,
    on_failure=[notifications.notify_failure],
    on_crashed=[notifications.notify_failure],
)
def update(config: str, date: datetime.date | None = None, publish: bool = True, accept: bool = False) -> State[Any]:
    """Fold the new rows into the latest model, judge it and publish it.

    Args:
        config: The path of the model's config file.
        date: The last log day. Left empty, it is the day before the scheduled time, late logs are awaited, and
            a model that can't be updated is trained in full.
        publish: Switch off to only report, and leave the store as it is.
        accept: Overrule what held this date when it last ran. It needs the date, and goes on the record.
    """
    return _run_flow(load_config(config), date, publish, accept, update=True)


@flow(
    name="adcore-hourly",
    flow_run_name=hourly_run_name,
    on_failure=[notifications.notify_first_failure],
    on_crashed=[notifications.notify_first_failure],
)
def hourly(
    config: str, until: datetime.datetime | None = None, publish: bool = True, accept: bool = False
) -> State[Any]:
    """Fold the latest hours into the latest model, judge it and publish it.

    Args:
        config: The path of the model's config file.
        until: The rows before this time are used. Without an offset, it is in the logs' time zone. Left empty, it is
            the end of the last hour that the logs have in full.
        publish: Switch off to only report, and leave the store as it is.
        accept: Overrule what held that day's latest hourly update. This goes on the record.
    """
    settings = load_config(config)
    # Scheduled runs that queued behind a long night would use up the runner's slots, which a rollback needs too.
    with cache_lock(settings, wait=bool(until) or accept) as is_free:
        time: LogTime | str = "another run is under way, so the next update takes these hours"
        if is_free:
            time = log_time_for(settings, until) if until else steps.due_update(settings, scheduled_time())
        if isinstance(time, str):
            return final_state("skipped", f"Nothing to do: {time}.", None)
        notify = partial(notifications.announce, settings) if publish else None
        outcome = run_steps(settings, time, notify, publish=publish, accept=accept)
    notifications.forget_failure(settings)
    return _end(settings, outcome)


def _run_flow(config: Config, date: datetime.date | None, publish: bool, accept: bool, update: bool) -> State[Any]:
    """Do a night or update flow's work: await late logs, run the steps, show the outcome and return the final state."""
    day = date or log_day_for(config, scheduled_time())
    if accept:
        require_date_for_accept(config, date)
    if not date:
        await_logs(config, day, scheduled_time() + config.schedule.wait)
    # A backfill sends the notifications for its nights.
    notify = partial(notifications.announce, config) if publish and not runtime.flow_run.parent_flow_run_id else None
    return _end(
        config, run_steps(config, day, notify, publish=publish, accept=accept, update=update, scheduled=not date)
    )


def _end(config: Config, outcome: Outcome) -> State[Any]:
    """Show a run's outcome in the UI, and return its final state."""
    artifacts.show_outcome(config.name, outcome, outcome.plots)
    return final_state(outcome.status, " ".join([f"{outcome.headline}.", *outcome.reasons]), outcome)


def run_steps(
    config: Config,
    until: datetime.date | LogTime,
    notify: Callable[[Outcome], None] | None = None,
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
    with cache_lock(config), stopwatch(steps.STEPS_IN_A_NIGHT) as seconds:
        plan = steps.plan(config, until, publish, accept, update, scheduled, base)
        data = extract_and_check(plan, steps.extract, lambda plan, window: steps.check(plan, _quoted(window)))
        outcome = _catch_up(plan, _train_and_publish(plan, data), notify).model_copy(update={"seconds": seconds})
        outcome = steps.report(plan, _quoted(data), outcome)
        if notify:
            notify(outcome)
        record_announced(plan.store, plan.time)
        return outcome


def _catch_up(plan: RunPlan, night: Outcome, notify: Callable[[Outcome], None] | None) -> Outcome:
    """Bring a night's version up to the hours that are already live, if any, and return the night's outcome."""
    if plan.is_hourly or night.status != "stored" or not night.version:
        return night
    if not (time := time_to_catch_up(plan.store, night.version)):
        return night
    adopt(plan.store, night.version)
    try:
        with timed("catch up"):
            return night.followed_by(run_steps(plan.config, time, notify, base=night.version), was_told=bool(notify))
    except (LogError, StoreError) as error:  # the night itself is done, and the next update will fail on it
        return night.model_copy(update={"warnings": [*night.warnings, f"the hours since can't be added: {error}"]})


def _train_and_publish(plan: RunPlan, data: CheckedDays) -> Outcome:
    """Train, gate and publish a model on the checked data, and return the outcome.

    Training is skipped if the data checks hold the run, or if an earlier run has already stored its version.
    """
    config, quoted_data = plan.config, _quoted(data)
    if holds_before_training(plan, data):
        return steps.hold(plan, quoted_data)
    if data.earlier_verdict:
        return steps.finish_earlier_run(plan, quoted_data, data.earlier_verdict)

    if data.parent and plan.is_hourly:
        parent = steps.load_parent(plan, quoted_data, data.parent)
        fit = steps.fit_new_hours(plan, _quoted(parent), quoted_data)
        if broken := list(check_weights(fit.refit.model)):
            return steps.hold(plan, quoted_data, broken)
        validation = steps.gate_hours(plan, quoted_data, _quoted(parent), _quoted(fit))
        return steps.publish(plan, quoted_data, _quoted(fit.refit), validation)

    if data.parent:
        parent = steps.load_parent(plan, quoted_data, data.parent)
        rows, candidate = parent.rows, steps.fit_early_rows(parent)
        refit = steps.fit_all_rows(config, parent, candidate, quoted_data)
    else:
        rows = steps.split(plan, quoted_data)
        candidate = steps.fit(config, rows, steps.select(config, rows, quoted_data), quoted_data)
        refit = steps.refit(config, rows, candidate, quoted_data)
    if broken := [*check_weights(candidate.model), *check_weights(refit.model)]:
        return steps.hold(plan, quoted_data, broken)

    validation = steps.gate(plan, quoted_data, rows, _quoted(candidate), _quoted(refit))
    return steps.publish(plan, quoted_data, refit, validation)


def _quoted(argument: Argument) -> Argument:
    """Mark a task's argument so that Prefect doesn't search it for futures.

    The search would be slow, since such an argument has a record for every log file.
    """
    return cast(Argument, quote(argument))
