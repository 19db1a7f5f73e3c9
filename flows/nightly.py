"""The night, and the update that can stand in for it."""

import datetime
from typing import Any

from prefect import flow, runtime
from prefect.client.schemas.objects import State

from adcore.checks.gate import check_weights
from adcore.config.loading import load_config
from adcore.flows.timing import await_logs, log_day_of, run_name, scheduled_time
from adcore.logs.cache import sole_use_of_cache
from adcore.night.data import Data
from adcore.night.outcome import Outcome
from adcore.night.schedule import refuse_unfinished
from adcore.night.tonight import Tonight, scheduled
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
        accept: Overrule a hold. This goes on the record.
    """
    return _run(Tonight(load_config(config), log_day_of(config, date), publish, accept), by_schedule=not date)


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
        accept: Overrule a hold. This goes on the record.
    """
    tonight = Tonight(load_config(config), log_day_of(config, date), publish, accept, update=True)
    return _run(tonight, by_schedule=not date)


def _run(tonight: Tonight, by_schedule: bool) -> State[Any]:
    if tonight.accept:  # a mistyped date would block every real night until then
        refuse_unfinished(tonight.config, tonight.date)
    if by_schedule:
        await_logs(tonight, scheduled_time() + tonight.config.schedule.wait)
    with sole_use_of_cache(tonight.config):
        outcome = run_steps(scheduled(tonight) if by_schedule else tonight)
    telling.show_outcome(tonight.config.name, outcome, outcome.plots)
    if tonight.publish and not runtime.flow_run.parent_flow_run_id:
        if outcome.status == "held":
            telling.notify(tonight.config, outcome.headline, "\n".join(outcome.reasons))
        else:
            telling.ping(tonight.config)
    return telling.ending(outcome.status, " ".join([f"{outcome.headline}.", *outcome.reasons]), outcome)


def run_steps(tonight: Tonight) -> Outcome:
    with sole_use_of_cache(tonight.config), stopwatch(steps.COUNT) as seconds:
        data = steps.check(tonight, steps.extract(tonight))
        outcome = _train_and_publish(tonight, data)
        outcome.seconds = seconds
        steps.report(tonight, data, outcome)
        return outcome


def _train_and_publish(tonight: Tonight, data: Data) -> Outcome:
    config = tonight.config
    if data.holding:
        return steps.hold(tonight, data, data.holding)
    if data.verdict:
        return steps.finish_earlier_run(tonight, data, data.verdict)

    if tonight.update:
        inherited = steps.inherit(tonight, data)
        rows, candidate = inherited.rows, steps.fit_early_rows(inherited)
        final = steps.fit_all_rows(inherited, candidate)
    else:
        rows = steps.split(data.days, config.gate.holdout_days, tonight.calendar)
        candidate = steps.fit(config, rows, steps.select(config, rows), data.changes)
        final = steps.refit(config, rows, candidate, data.changes)
    if broken := [*check_weights(candidate.model), *check_weights(final.model)]:
        return steps.hold(tonight, data, broken)

    judgement = steps.gate(tonight, data, rows, candidate, final.model)
    return steps.publish(tonight, data, final, judgement)
