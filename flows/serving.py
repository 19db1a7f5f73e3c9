"""`adcore serve`: a server if none is configured, each model's deployments, and a runner for them."""

import ipaddress
import logging
import os
import signal
import socket
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from adcore.config.schema import Config, Weekday
from adcore.errors import AdcoreError, ConfigError, UnreachableError

if TYPE_CHECKING:
    from prefect.deployments.runner import RunnerDeployment

logger = logging.getLogger(__name__)

_PASSWORD = "PREFECT_SERVER_API_AUTH_STRING"
_START_SECONDS = 300


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def password_for(host: str) -> str:
    from prefect.settings import get_current_settings

    secret = get_current_settings().server.api.auth_string
    password = secret.get_secret_value() if secret else ""
    if not is_loopback(host) and not password.partition(":")[2]:
        raise ConfigError(f"{host} can be reached by others, so it needs a password: set {_PASSWORD}=user:password")
    return password


def serve_models(configs: Mapping[Path, Config], host: str, port: int) -> None:
    """Runs until interrupted."""
    name, times = Counter(config.name for config in configs.values()).most_common(1)[0]
    if times > 1:
        raise ConfigError(f"two configs are both named {name!r}")
    from prefect import serve
    from prefect.settings import get_current_settings

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a stop while starting ends the server too
    with ExitStack() as stack:
        if not get_current_settings().api.url:
            stack.enter_context(_own_server(host, port))
        _await_server(0)
        deployments = [each for path, config in configs.items() for each in _deployments(path, config)]
        for config in configs.values():
            logger.info("%s trains each day at %s %s", config.name, config.schedule.at, config.logs.timezone)
        print(f"The Prefect UI is at {get_current_settings().ui_url}", flush=True)
        # Left scheduled, the nights missed while this is down run late instead of never.
        serve(*deployments, pause_on_shutdown=False, print_starting_message=False)


def _deployments(path: Path, config: Config) -> Iterator["RunnerDeployment"]:
    from prefect.schedules import Cron
    from prefect.types.entrypoint import EntrypointType

    from adcore.flows import backfill, nightly, rollback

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


@contextmanager
def _own_server(host: str, port: int) -> Iterator[None]:
    from prefect.settings import temporary_settings

    password = password_for(host)
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise AdcoreError(
            f"can't listen on {host}, port {port}: {error.strerror}; choose another with --port"
        ) from None

    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    address = f"http://{f'[{reachable}]' if ':' in reachable else reachable}:{port}"
    client = {"PREFECT_API_URL": f"{address}/api", "PREFECT_UI_URL": f"{address}/v2"}
    client |= {"PREFECT_API_AUTH_STRING": password} if password else {}
    os.environ.update(client)  # for the runs, which are processes of their own
    command = [sys.executable, "-m", "adcore.flows.server", host, str(port)]
    logger.info("starting a Prefect server")
    # In a session of its own, Ctrl-C reaches it only after the runner has reported its runs.
    with subprocess.Popen(
        command, env=os.environ | {"PREFECT_SERVER_UI_API_URL": "/api"}, start_new_session=True
    ) as server:
        try:
            with temporary_settings(client):  # type: ignore[arg-type]
                _await_server(_START_SECONDS, server)
                yield
        finally:
            server.terminate()


def _await_server(seconds: float, process: "subprocess.Popen[bytes] | None" = None) -> None:
    from adcore.flows.connection import check_health

    retrying = Retrying(
        retry=retry_if_exception_type(UnreachableError),
        stop=stop_after_delay(seconds),
        wait=wait_fixed(0.5),
        reraise=True,
    )
    for attempt in retrying:
        with attempt:
            if process and process.poll() is not None:
                raise AdcoreError("the Prefect server stopped while starting")
            check_health()
