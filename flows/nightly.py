"""The night, and the update that can stand in for it."""

import datetime
from collections.abc import Callable
from functools import partial
from typing import Any

from prefect import flow, runtime
from prefect.client.schemas.objects import State

from adcore.checks.gate import check_weights
from adcore.config.loading import load_config
from adcore.config.schema import Config
from adcore.flows.timing import await_logs, run_name, scheduled_time
from adcore.logs.cache import sole_use_of_cache
from adcore.night.anchoring import anchored_columns
from adcore.night.data import CheckedDays, checked_days
from adcore.night.outcome import Outcome
from adcore.night.plan import RunPlan
from adcore.night.publishing import holds_before_training
from adcore.night.schedule import log_day_for, refuse_blind_accept
from adcore.night.shown import record_announced
from adcore.tasks import night as steps
from adcore.tasks import telling
from adcore.tasks.step import stopwatch


@flow(
    name="adcore-night",
    flow_run_name=run_name,
    on_failure=[telling.notify_failure],
    on_crashed=[telling.notify_failure],
)
def night(config: str, date: datetime.date | None = None, publish: bool = True, accept: bool = False) -> State[Any]:
    """Train, judge and publish one model.

    Args:
        config: The path of the model's config file.
        date: The last log day. Left empty, it is the day before the scheduled time, and late logs are awaited.
        publish: Switch off to only report, and leave the store as it is.
        accept: Overrule what held this date when it last ran. It needs the date, and goes on the record.
    """
    return _run(load_config(config), date, publish, accept, update=False)


@flow(
    name="adcore-update",
    flow_run_name=run_name,
    on_failure=[telling.notify_failure],
    on_crashed=[telling.notify_failure],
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
    return _run(load_config(config), date, publish, accept, update=True)


def _run(config: Config, date: datetime.date | None, publish: bool, accept: bool, update: bool) -> State[Any]:
    day = date or log_day_for(config, scheduled_time())
    if accept:
        refuse_blind_accept(config, date)
    if not date:
        await_logs(config, day, scheduled_time() + config.schedule.wait)
    # A backfill speaks for its nights.
    tell = partial(telling.announce, config) if publish and not runtime.flow_run.parent_flow_run_id else None
    outcome = run_steps(config, day, tell, publish=publish, accept=accept, update=update, scheduled=not date)
    telling.show_outcome(config.name, outcome, outcome.plots)
    return telling.ending(outcome.status, " ".join([f"{outcome.headline}.", *outcome.reasons]), outcome)


def run_steps(
    config: Config, day: datetime.date, tell: Callable[[Outcome], None] | None = None, **request: bool
) -> Outcome:
    """Run a night or an update. `tell` notifies people of its outcome, and `request` has the options of `plan_run`."""
    with sole_use_of_cache(config), stopwatch(steps.COUNT) as seconds:
        plan = steps.plan(config, day, **request)
        data = checked_days(plan, steps.extract, steps.check)
        outcome = _train_and_publish(plan, data).model_copy(update={"seconds": seconds})
        outcome = steps.report(plan, data, outcome)
        if tell:
            tell(outcome)
        record_announced(plan.store, day)
        return outcome


def _train_and_publish(plan: RunPlan, data: CheckedDays) -> Outcome:
    config = plan.config
    if holds_before_training(plan, data):
        return steps.hold(plan, data)
    if data.verdict:
        return steps.finish_earlier_run(plan, data, data.verdict)

    if data.parent:
        inherited = steps.inherit(plan, data, data.parent)
        rows, candidate = inherited.rows, steps.fit_early_rows(inherited)
        refit = steps.fit_all_rows(inherited, candidate, data)
    else:
        rows = steps.split(*data.sound, config.gate.holdout_days, plan.calendar)
        candidate = steps.fit(config, rows, steps.select(config, rows, anchored_columns(data)), data.changes)
        refit = steps.refit(config, rows, candidate, data)
    if broken := [*check_weights(candidate.model), *check_weights(refit.model)]:
        return steps.hold(plan, data, broken)

    judgement = steps.gate(plan, data, rows, candidate.model, refit.model)
    return steps.publish(plan, data, refit, judgement)
