"""Starting a Prefect server as a child process.

Starting it doesn't import Prefect, so the server's start overlaps with that import in the parent.
"""

import fcntl
import ipaddress
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from adcore.errors import AdcoreError, ConfigError, UnreachableError

PAGES_PATH = "/adcore"
"""Where on the server adcore's own pages are."""

_STOP_SECONDS = 20
"""How long the server gets to stop before it is killed. Longer delays an exit; shorter may lose runs' last states."""


def is_loopback(host: str) -> bool:
    """Return whether a host is "localhost" or a loopback IP address."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def password_for(host: str, of_client: bool = False) -> str:
    """Return the "user:password" of the hosted server or of Prefect's client, or "" if none is set.

    Raise if a host other than loopback would lack one.
    """
    from prefect.settings import get_current_settings

    settings, variable = get_current_settings(), f"PREFECT_{'' if of_client else 'SERVER_'}API_AUTH_STRING"
    secret = (settings.api if of_client else settings.server.api).auth_string
    password = secret.get_secret_value() if secret else ""
    if not is_loopback(host) and not password.partition(":")[2]:
        raise ConfigError(f"{host} can be reached by others, so it needs a password: set {variable}=user:password")
    return password


def listening_socket(host: str, port: int) -> socket.socket:
    """Return a socket that listens on a host and port, or raise a one-line error."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise AdcoreError(f"can't listen on {host}, port {port}: {error.strerror}; choose another") from None


@contextmanager
def hosted_server(host: str, port: int, *options: str) -> Iterator[str]:
    """Run a Prefect server in a child process for the body, and yield its URL. Port 0 picks a free port.

    The URL is yielded at once. Requests wait on the socket until the server has started.
    """
    with listening_socket(host, port) as listener:
        port = listener.getsockname()[1]
        descriptor = fcntl.fcntl(listener, fcntl.F_DUPFD_CLOEXEC, 3)  # it could have taken the place of a closed stdin
    command = [sys.executable, "-m", "adcore.hosting.server", host, str(port), f"--socket={descriptor}", *options]
    _bypass_proxies(_reachable(host))
    environment = os.environ | {"PREFECT_SERVER_UI_API_URL": "/api"}
    # In a session of its own, it outlasts a Ctrl-C for long enough to record how the runs ended.
    server = subprocess.Popen(
        command, stdin=subprocess.PIPE, env=environment, pass_fds=[descriptor], start_new_session=True
    )
    os.close(descriptor)
    try:
        yield url_of(host, port)
    except UnreachableError as error:
        if server.poll():
            raise AdcoreError(
                "the Prefect server has stopped; its database is under PREFECT_HOME, or ~/.prefect"
            ) from error
        raise
    finally:
        with suppress(subprocess.TimeoutExpired):
            server.communicate(timeout=_STOP_SECONDS)  # the end of its input stops it
        server.kill()


def url_of(host: str, port: int) -> str:
    """Return the URL by which this machine reaches a server that listens on a host and port."""
    host = _reachable(host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def _reachable(host: str) -> str:
    """Return the host itself or, for one that stands for all addresses, loopback."""
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)


def _bypass_proxies(host: str) -> None:
    """Add a host to `no_proxy` in the environment.

    A proxy couldn't reach the server, and would be sent its password.
    """
    others = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if others != "*":
        os.environ.update(dict.fromkeys(("no_proxy", "NO_PROXY"), f"{others},{host}" if others else host))


def client_settings(address: str, password: str) -> dict[str, str]:
    """Return the Prefect settings, as environment variables, that point a client at a hosted server."""
    settings = {"PREFECT_API_URL": f"{address}/api", "PREFECT_UI_URL": f"{address}/v2"}
    return settings | ({"PREFECT_API_AUTH_STRING": password} if password else {})
