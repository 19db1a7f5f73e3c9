"""Which day a flow run is for, and waiting for its logs."""

import datetime
import logging
import time

from prefect import runtime

from adcore.config.loading import load_config
from adcore.errors import ConfigError
from adcore.night.schedule import log_day_for
from adcore.night.tonight import Tonight
from adcore.store.records import now
from adcore.tasks import night as steps

logger = logging.getLogger(__name__)

_LOOKS_WHILE_WAITING = 36


def scheduled_time() -> datetime.datetime:
    """As a plain datetime: Prefect's own kind does arithmetic differently."""
    return datetime.datetime.fromtimestamp(runtime.flow_run.scheduled_start_time.timestamp(), datetime.UTC)


def log_day_of(config: str, date: datetime.date | None) -> datetime.date:
    return date or log_day_for(load_config(config), scheduled_time())


def run_name() -> str:
    config, date = runtime.flow_run.parameters["config"], runtime.flow_run.parameters.get("date")
    try:
        return f"{load_config(config).name} {log_day_of(config, date)}"
    except ConfigError:  # the flow itself reports it
        return str(config)


def await_logs(tonight: Tonight, deadline: datetime.datetime) -> None:
    """Between looks the model is free, so a backfill needn't wait for late logs too."""
    while (left := deadline - now()) > datetime.timedelta(0) and steps.logs_are_late(tonight):
        logger.info("the logs of %s are missing or incomplete; waiting until %s", tonight.date, f"{deadline:%H:%M %Z}")
        time.sleep(min(left, tonight.config.schedule.wait / _LOOKS_WHILE_WAITING).total_seconds())
