"""Which day a flow run is for, and waiting for its logs."""

import datetime
import logging
import time
from collections.abc import Callable
from typing import Any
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


def run_name(describe: Callable[[Config, dict[str, Any]], object]) -> Callable[[], str]:
    """Return a function that names a flow run: by its model, and what `describe` makes of its config and parameters."""

    def name() -> str:
        parameters = runtime.flow_run.parameters
        try:
            config = load_config(parameters["config"])
        except ConfigError:  # the flow itself reports it
            return str(parameters["config"])
        return f"{config.name} {describe(config, parameters)}"

    return name


night_name = run_name(lambda config, given: given.get("date") or log_day_for(config, scheduled_time()))
hourly_name = run_name(
    lambda config, given: given.get("until") or f"{scheduled_time().astimezone(ZoneInfo(config.logs.timezone)):%F %R}"
)


def await_logs(config: Config, day: datetime.date, deadline: datetime.datetime) -> None:
    """Wait until a day's logs no longer look late, or until the deadline.

    The model's lock is free between checks, so a backfill needn't wait for late logs too.
    """
    until = f"{deadline.astimezone(ZoneInfo(config.logs.timezone)):%H:%M %Z}"
    while (left := deadline - now()) > datetime.timedelta(0) and run_task("wait", logs_are_late, config, day):
        logger.info("the logs of %s are missing or incomplete; looking again until %s", day, until)
        time.sleep(min(left, config.schedule.wait / _POLLS_WHILE_WAITING).total_seconds())
