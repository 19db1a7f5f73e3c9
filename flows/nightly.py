"""The night flow, which retrains in full, and the flows that fold a day's or some hours' rows into the latest model.

`adcore/runs/sequence.py` has the steps that each of them runs.
"""

import datetime
from functools import partial
from typing import Any

from prefect import flow, get_run_logger
from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext

from adcore.config.loading import load_config
from adcore.config.schema import Config
from adcore.flows.scheduling import await_logs, hourly_name, night_name, scheduled_time
from adcore.flows.states import final_state
from adcore.logs.cache import cache_lock
from adcore.night.outcome import Outcome, as_sentence
from adcore.night.readiness import due_update
from adcore.night.schedule import log_day_for, log_time_for, refuse_unfinished, require_date_for_accept
from adcore.runs.sequence import run_steps
from adcore.status.actions import actions_after
from adcore.store.records import LogTime
from adcore.tasks import artifacts, notifications
from adcore.tasks.steps import TaskRunner, run_task


@flow(
    name="adcore-night",
    flow_run_name=night_name,
    on_failure=[notifications.notify_failure],
    on_crashed=[notifications.notify_failure],
)
def night(config: str, date: datetime.date | None = None, publish: bool = True, accept: bool = False) -> State[Any]:
    """Train, judge and publish one model.

    Args:
        config: The path of the model's config file.
        date: The last log day. It must be over. Left empty, it is the day before the scheduled time, and
            late logs are awaited.
        publish: Switch off to only report, and leave the store as it is.
        accept: Overrule what held this date when it last ran. It needs the date, and goes on the record.
    """
    return _run_flow(load_config(config), date, publish, accept, update=False)


@flow(
    name="adcore-update",
    flow_run_name=night_name,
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
    flow_run_name=hourly_name,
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
            time = log_time_for(settings, until) if until else run_task("wait", due_update, settings, scheduled_time())
        if isinstance(time, str):
            return final_state("skipped", f"Nothing to do: {time}.", None)
        notify = partial(notifications.announce, settings) if publish else None
        outcome = run_steps(settings, time, notify, TaskRunner, publish=publish, accept=accept)
    notifications.forget_failure(settings)
    return _end(settings, outcome)


def _run_flow(config: Config, date: datetime.date | None, publish: bool, accept: bool, update: bool) -> State[Any]:
    """Do a night or update flow's work: await late logs, run the steps, show the outcome and return the final state."""
    day = date or log_day_for(config, scheduled_time())
    if date:
        refuse_unfinished(config, date)
    if accept:
        require_date_for_accept(config, date)
    if not date:
        await_logs(config, day, scheduled_time() + config.schedule.wait)
    # A backfill sends the notifications for its nights.
    notify = partial(notifications.announce, config) if publish and not _is_in_backfill() else None
    outcome = run_steps(
        config, day, notify, TaskRunner, publish=publish, accept=accept, update=update, scheduled=not date
    )
    return _end(config, outcome)


def _end(config: Config, outcome: Outcome) -> State[Any]:
    """Show a run's outcome and the model's status in the UI, and return the run's final state."""
    for line in (outcome.headline, *(f"{label}: {fact}" for label, fact in outcome.facts())):
        get_run_logger().info("%s", line)
    artifacts.show_outcome(config, outcome)
    if not (outcome.is_dry_run or _is_in_backfill()):
        artifacts.show_status(config)
    hints = (action.instruction(config.name) for action in actions_after(outcome))
    message = " ".join(map(as_sentence, [outcome.headline, *outcome.reasons, *hints]))
    return final_state(outcome.status, message, outcome, outcome.state)


def _is_in_backfill() -> bool:
    """Return whether this flow run is a subflow. Unlike `prefect.runtime`, it asks no server."""
    context = FlowRunContext.get()
    return bool(context and context.flow_run and context.flow_run.parent_task_run_id)
