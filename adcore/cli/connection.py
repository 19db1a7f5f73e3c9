"""Reaching Prefect from the command line: the configured server, or else an embedded one."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar

from adcore.errors import UnreachableError
from adcore.hosting.process import client_settings, hosted_server, password_for
from adcore.imports import import_in_background, importing

if TYPE_CHECKING:
    from prefect.client.orchestration import SyncPrefectClient

Result = TypeVar("Result")

logger = logging.getLogger(__name__)

_LOOPBACK = "127.0.0.1"
_HEALTH_RETRIES = 5
"""The retries of the first request. More keep a user waiting for a server that is down; fewer miss a slow start."""


@contextmanager
def connected_to_prefect(prepare: Callable[[], Result]) -> Iterator[Result]:
    """Connect to the configured Prefect server for the body, or start an embedded server if none is configured.

    `prepare` is called while that server starts, so what it raises doesn't wait for Prefect. Its result is yielded.
    """
    # adcore prints its own lines. Prefect's, with their tracebacks, are kept for its UI.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    with ExitStack() as stack:
        # A profile may yet name a server. Finding that out takes as long as half of this one's start.
        address = (
            None
            if os.environ.get("PREFECT_API_URL")
            else stack.enter_context(hosted_server(_LOOPBACK, 0, "--embedded"))
        )
        with importing():
            prepared = prepare()
            import_module("adcore.flows.nightly")
        from prefect.context import SyncClientContext
        from prefect.settings import get_current_settings, temporary_settings

        if address and not get_current_settings().api.url:
            logger.info("starting an embedded Prefect server; PREFECT_API_URL names a running one")
            stack.enter_context(temporary_settings(client_settings(address, password_for(_LOOPBACK))))  # type: ignore[arg-type]
            stack.callback(_flush_logs_and_events)
            import_in_background("adcore.report.page")  # there is time for it now
        # The flow shares this client, since each new one reads all the trusted certificates.
        shared = SyncClientContext()
        check_health(stack.enter_context(shared.client))
        stack.enter_context(shared)
        yield prepared


def check_health(client: "SyncPrefectClient") -> None:
    """Raise UnreachableError unless a client's Prefect server answers.

    It waits for a server that is starting, since the client tries again after each timeout.
    """
    from adcore.tasks.retries import request_retries

    with request_retries(_HEALTH_RETRIES):
        if fault := client.api_healthcheck():
            raise UnreachableError(f"Prefect at {client.api_url} doesn't answer: {fault}")


def _flush_logs_and_events() -> None:
    """Send Prefect's queued logs and events, before the embedded server stops."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all()
    EventsWorker.drain_all()
