"""`adcore serve`: a server if none is configured, each model's deployments, and a runner for them."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, get_args

from prefect import serve
from prefect.deployments.runner import RunnerDeployment
from prefect.schedules import Cron
from prefect.settings import get_current_settings, temporary_settings
from prefect.types.entrypoint import EntrypointType

from adcore.config.schema import Config, Weekday
from adcore.errors import ConfigError
from adcore.flows import backfill, nightly, rollback
from adcore.flows.connection import check_health
from adcore.flows.hosting import client_settings, hosted, password_for

logger = logging.getLogger(__name__)


def serve_models(configs: Mapping[Path, Config], host: str, port: int) -> None:
    """Runs until interrupted."""
    name, times = Counter(config.name for config in configs.values()).most_common(1)[0]
    if times > 1:
        raise ConfigError(f"two configs are both named {name!r}")
    with ExitStack() as stack:
        if not get_current_settings().api.url:
            password = password_for(host)
            logger.info("starting a Prefect server")
            settings = client_settings(stack.enter_context(hosted(host, port)), password)
            os.environ.update(settings)  # for the runs, which are processes of their own
            stack.enter_context(temporary_settings(settings))  # type: ignore[arg-type]
        check_health()
        deployments = [each for path, config in configs.items() for each in _deployments(path, config)]
        for config in configs.values():
            logger.info("%s trains each day at %s %s", config.name, config.schedule.at, config.logs.timezone)
        print(f"The Prefect UI is at {get_current_settings().ui_url}", flush=True)
        # Left scheduled, the nights missed while this is down run late instead of never.
        serve(*deployments, pause_on_shutdown=False, print_starting_message=False)


def _deployments(path: Path, config: Config) -> Iterator[RunnerDeployment]:
    hour, minute = map(int, config.schedule.at.split(":"))
    retrain = config.schedule.retrain
    days = {"nightly": retrain, "update": [day for day in get_args(Weekday) if day not in retrain]}
    schedules = {
        kind: Cron(
            f"{minute} {hour} * * {'*' if len(set(on)) == 7 else ','.join(on)}",
            timezone=config.logs.timezone,
            slug=kind,
        )
        for kind, on in days.items()
        if on
    }
    flows: dict[str, Any] = {
        "nightly": nightly.night,
        "update": nightly.update,
        "backfill": backfill.backfill,
        "rollback": rollback.rollback,
        "resume": rollback.resume,
    }
    for kind, flow in flows.items():
        yield flow.to_deployment(
            f"{config.name}-{kind}",
            parameters={"config": str(path)},
            schedules=[schedules[kind]] if kind in schedules else [],
            description=flow.description.partition("\n")[0],
            tags=[config.name],
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
