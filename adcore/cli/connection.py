"""Reaching Prefect from the command line: the configured server, or else an embedded one."""

import gc
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module

from adcore.errors import UnreachableError
from adcore.hosting.process import client_settings, hosted_server, password_for

logger = logging.getLogger(__name__)

_LOOPBACK = "127.0.0.1"
_HEALTH_RETRIES = 5
"""The retries of the first request. More keep a user waiting for a server that is down; fewer miss a slow start."""


@contextmanager
def connected_to_prefect() -> Iterator[None]:
    """Connect to the configured Prefect server for the body, or start an embedded server if none is configured."""
    # adcore prints its own lines. Prefect's, with their tracebacks, are kept for its UI.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    with ExitStack() as stack:
        # A profile may yet name a server. Finding that out takes as long as half of this one's start.
        address = (
            None
            if os.environ.get("PREFECT_API_URL")
            else stack.enter_context(hosted_server(_LOOPBACK, 0, "--embedded"))
        )
        _import_flows()
        from prefect.settings import get_current_settings, temporary_settings

        if address and not get_current_settings().api.url:
            logger.info("starting an embedded Prefect server; PREFECT_API_URL names a running one")
            stack.enter_context(temporary_settings(client_settings(address, password_for(_LOOPBACK))))  # type: ignore[arg-type]
            stack.callback(_flush_logs_and_events)
        check_health()
        yield


def check_health() -> None:
    """Raise UnreachableError unless the Prefect server answers.

    It waits for a server that is starting, since the client tries again after each timeout.
    """
    from prefect.client.orchestration import get_client
    from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings

    with temporary_settings({PREFECT_CLIENT_MAX_RETRIES: _HEALTH_RETRIES}), get_client(sync_client=True) as client:
        if fault := client.api_healthcheck():
            raise UnreachableError(f"Prefect at {client.api_url} doesn't answer: {fault}")


def _import_flows() -> None:
    """Import the flows with garbage collection paused. Scanning the libraries' lasting objects would cost a second."""
    gc.disable()
    import_module("adcore.flows.nightly")
    gc.freeze()
    gc.enable()


def _flush_logs_and_events() -> None:
    """Send Prefect's queued logs and events, before the embedded server stops."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all()
    EventsWorker.drain_all()
