"""Starting a Prefect server of our own. Nothing here waits for Prefect to be imported, so the two overlap."""

import ipaddress
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from adcore.errors import AdcoreError, ConfigError

_PASSWORD = "PREFECT_SERVER_API_AUTH_STRING"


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


def listening(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise AdcoreError(f"can't listen on {host}, port {port}: {error.strerror}; choose another") from None


@contextmanager
def hosted(host: str, port: int, *options: str) -> Iterator[str]:
    """Yields its address at once. Requests wait on the socket until it has started."""
    with listening(host, port) as listener:
        port, descriptor = listener.getsockname()[1], listener.fileno()
        command = [sys.executable, "-m", "adcore.flows.server", host, str(port), f"--socket={descriptor}", *options]
        environment = os.environ | {"PREFECT_SERVER_UI_API_URL": "/api"}
        # In a session of its own, it outlasts a Ctrl-C for long enough to record how the runs ended.
        server = subprocess.Popen(
            command, stdin=subprocess.PIPE, env=environment, pass_fds=[descriptor], start_new_session=True
        )
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    with server:  # which closes its input, and waits
        yield f"http://{f'[{reachable}]' if ':' in reachable else reachable}:{port}"


def client_settings(address: str, password: str) -> dict[str, str]:
    settings = {"PREFECT_API_URL": f"{address}/api", "PREFECT_UI_URL": f"{address}/v2"}
    return settings | ({"PREFECT_API_AUTH_STRING": password} if password else {})
