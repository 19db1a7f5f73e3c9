"""Which day a flow run is for, and waiting for its logs."""

import datetime
import logging
import time

from prefect import runtime

from adcore.config.loading import load_config
from adcore.config.schema import Config
from adcore.errors import ConfigError
from adcore.night.schedule import log_day_for
from adcore.store.records import now
from adcore.tasks import night as steps

logger = logging.getLogger(__name__)

_LOOKS_WHILE_WAITING = 36


def scheduled_time() -> datetime.datetime:
    """As a plain datetime: Prefect's own kind does arithmetic differently."""
    return datetime.datetime.fromtimestamp(runtime.flow_run.scheduled_start_time.timestamp(), datetime.UTC)


def run_name() -> str:
    config, date = runtime.flow_run.parameters["config"], runtime.flow_run.parameters.get("date")
    try:
        settings = load_config(config)
        return f"{settings.name} {date or log_day_for(settings, scheduled_time())}"
    except ConfigError:  # the flow itself reports it
        return str(config)


def await_logs(config: Config, day: datetime.date, deadline: datetime.datetime) -> None:
    """Between looks the model is free, so a backfill needn't wait for late logs too."""
    while (left := deadline - now()) > datetime.timedelta(0) and steps.logs_are_late(config, day):
        logger.info("the logs of %s are missing or incomplete; waiting until %s", day, f"{deadline:%H:%M %Z}")
        time.sleep(min(left, config.schedule.wait / _LOOKS_WHILE_WAITING).total_seconds())
