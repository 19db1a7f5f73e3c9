"""`adcore serve`: a server if none is configured, each model's deployments and page, and a runner for them."""

import logging
import os
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from prefect import get_client, serve
from prefect.settings import get_current_settings, temporary_settings

from adcore.cli.connection import check_health
from adcore.config.schema import Config
from adcore.errors import AdcoreError, ConfigError
from adcore.flows.deployments import deployments_of, reconciled
from adcore.hosting.process import PAGES_PATH, client_settings, hosted_server, password_for
from adcore.tasks.artifacts import set_status_page

logger = logging.getLogger(__name__)

_PORT = 4200
"""Prefect's usual port."""


def serve_models(configs: Mapping[Path, Config], host: str, port: int | None) -> None:
    """Deploy each model's flows and run them on schedule until interrupted, with a status page for each."""
    name, times = Counter(config.name for config in configs.values()).most_common(1)[0]
    if times > 1:
        raise ConfigError(f"two configs are both named {name!r}")
    models = [word for path, config in configs.items() for word in ("--model", config.name, str(path))]
    with ExitStack() as stack:
        if has_own_server := not get_current_settings().api.url:
            address: str | None = _host_prefect(stack, host, port or _PORT, models)
        else:
            address = _host_only_pages(stack, host, port or _PORT + 1, models)
        with get_client(sync_client=True) as client:
            check_health(client)
        deployments = [deployment for path, config in configs.items() for deployment in deployments_of(path, config)]
        print(f"The Prefect UI is at {get_current_settings().ui_url}", flush=True)
        for config in configs.values():
            logger.info("%s trains each day at %s %s", config.name, config.schedule.at, config.logs.timezone)
            if every := config.schedule.update_every:
                logger.info("%s is updated every %s", config.name, every)
            page = f"{PAGES_PATH}/{config.name}/"
            # Beside the UI a path will do, and is right through any proxy or tunnel.
            set_status_page(config.name, page if has_own_server else f"{address}{page}" if address else "")
            if address:
                print(f"The status of {config.name} is at {address}{page}", flush=True)
        # The runner makes a folder of a fixed name there, which another user may own.
        tempfile.tempdir = stack.enter_context(tempfile.TemporaryDirectory(prefix="adcore-serve-"))
        # Left scheduled, the nights missed while this is down run late instead of never.
        serve(*map(reconciled, deployments), pause_on_shutdown=False, print_starting_message=False)


def _host_prefect(stack: ExitStack, host: str, port: int, options: Sequence[str]) -> str:
    """Start a Prefect server with the models' pages, point this process and its runs at it, and return its address."""
    password = password_for(host)
    logger.info("starting a Prefect server")
    address = stack.enter_context(hosted_server(host, port, *options))
    os.environ.update(settings := client_settings(address, password))  # for the runs, which are processes of their own
    stack.enter_context(temporary_settings(settings))  # type: ignore[arg-type]
    return address


def _host_only_pages(stack: ExitStack, host: str, port: int, options: Sequence[str]) -> str | None:
    """Start a server with only the models' pages, and return its address. Without it, the nights still run."""
    try:
        password_for(host, of_client=True)
        return stack.enter_context(hosted_server(host, port, "--pages-only", *options))
    except AdcoreError as error:
        logger.warning("there are no status pages: %s", error)
        return None
