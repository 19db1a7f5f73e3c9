"""Which day a flow run is for, and waiting for its logs."""

import datetime
import logging
import time
from zoneinfo import ZoneInfo

from prefect import runtime

from adcore.config.loading import load_config
from adcore.config.schema import Config
from adcore.errors import ConfigError
from adcore.night.checked_days import logs_are_late
from adcore.night.schedule import log_day_for
from adcore.store.records import now
from adcore.tasks.steps import run_task

logger = logging.getLogger(__name__)

_POLLS_WHILE_WAITING = 36
"""How often late logs are checked for within `schedule.wait`.

More notice them sooner, but each check reads the logs.
"""


def scheduled_time() -> datetime.datetime:
    """Return the flow run's scheduled start as a plain UTC datetime. Prefect's own kind does arithmetic differently."""
    return datetime.datetime.fromtimestamp(runtime.flow_run.scheduled_start_time.timestamp(), datetime.UTC)


def run_name() -> str:
    """Return the flow run's name for the UI: the model and the log day, or the config's path if it can't be loaded."""
    config, date = runtime.flow_run.parameters["config"], runtime.flow_run.parameters.get("date")
    try:
        settings = load_config(config)
        return f"{settings.name} {date or log_day_for(settings, scheduled_time())}"
    except ConfigError:  # the flow itself reports it
        return str(config)


def hourly_run_name() -> str:
    """Return an hourly flow run's name for the UI: the model, and the time that it was given or scheduled for."""
    config, until = runtime.flow_run.parameters["config"], runtime.flow_run.parameters.get("until")
    try:
        settings = load_config(config)
    except ConfigError:  # the flow itself reports it
        return str(config)
    when = until or f"{scheduled_time().astimezone(ZoneInfo(settings.logs.timezone)):%Y-%m-%d %H:%M}"
    return f"{settings.name} {when}"


def await_logs(config: Config, day: datetime.date, deadline: datetime.datetime) -> None:
    """Wait until a day's logs no longer look late, or until the deadline.

    The model's lock is free between checks, so a backfill needn't wait for late logs too.
    """
    while (left := deadline - now()) > datetime.timedelta(0) and run_task("wait", logs_are_late, config, day):
        logger.info("the logs of %s are missing or incomplete; waiting until %s", day, f"{deadline:%H:%M %Z}")
        time.sleep(min(left, config.schedule.wait / _POLLS_WHILE_WAITING).total_seconds())
