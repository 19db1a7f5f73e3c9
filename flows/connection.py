"""Reaching Prefect from the command line: the configured server, or else the embedded one."""

import logging
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module

from filelock import FileLock

from adcore.errors import UnreachableError

logger = logging.getLogger(__name__)

_SETTINGS = {
    # adcore prints its own lines. Prefect's, with their tracebacks, are kept for its UI.
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
}


@contextmanager
def connected_to_prefect() -> Iterator[None]:
    for name, value in _SETTINGS.items():
        os.environ.setdefault(name, value)
    from prefect.settings import get_current_settings

    settings = get_current_settings()
    if not settings.api.url:
        logger.info("starting Prefect's embedded server; PREFECT_API_URL names a running one")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(import_module, "adcore.report.page")  # while the server starts
        settings.home.mkdir(parents=True, exist_ok=True)
        # Two embedded servers that start together would both try to create the database.
        with FileLock(settings.home / "adcore.lock"):
            check_health()
    yield


def check_health() -> None:
    """With no server configured, this starts the embedded one."""
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        if fault := client.api_healthcheck():
            raise UnreachableError(f"Prefect at {client.api_url} doesn't answer: {fault}")
