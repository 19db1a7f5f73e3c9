"""`adcore serve`: a server if none is configured, each model's deployments, and a runner for them."""

import logging
import os
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from prefect import serve
from prefect.settings import get_current_settings, temporary_settings

from adcore.cli.connection import check_health
from adcore.config.schema import Config
from adcore.errors import ConfigError
from adcore.flows.deployments import deployments_of
from adcore.hosting.process import client_settings, hosted_server, password_for

logger = logging.getLogger(__name__)


def serve_models(configs: Mapping[Path, Config], host: str, port: int) -> None:
    """Deploy each model's flows and run them on schedule until interrupted, hosting a Prefect server if none is set."""
    name, times = Counter(config.name for config in configs.values()).most_common(1)[0]
    if times > 1:
        raise ConfigError(f"two configs are both named {name!r}")
    with ExitStack() as stack:
        if not get_current_settings().api.url:
            password = password_for(host)
            logger.info("starting a Prefect server")
            settings = client_settings(stack.enter_context(hosted_server(host, port)), password)
            os.environ.update(settings)  # for the runs, which are processes of their own
            stack.enter_context(temporary_settings(settings))  # type: ignore[arg-type]
        check_health()
        deployments = [deployment for path, config in configs.items() for deployment in deployments_of(path, config)]
        for config in configs.values():
            logger.info("%s trains each day at %s %s", config.name, config.schedule.at, config.logs.timezone)
            if every := config.schedule.update_every:
                logger.info("%s is updated every %s", config.name, every)
        print(f"The Prefect UI is at {get_current_settings().ui_url}", flush=True)
        # Left scheduled, the nights missed while this is down run late instead of never.
        serve(*deployments, pause_on_shutdown=False, print_starting_message=False)
