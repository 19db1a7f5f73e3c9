"""A Prefect server that web pages from other origins can't drive: `python -m adcore.hosting.server HOST PORT`."""

import gc
import os
import signal
import socket
import sys
from threading import Thread
from urllib.parse import urlsplit

import click
import uvicorn
from filelock import FileLock
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from adcore.errors import AdcoreError
from adcore.hosting.process import is_loopback, listening_socket, password_for


class _Server(uvicorn.Server):
    """A uvicorn server that starts under a file lock."""

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """Start while no other adcore server is starting, then switch garbage collection back on."""
        from prefect.settings import get_current_settings

        # Two servers that start together would both try to create the database.
        with FileLock(get_current_settings().home / "adcore.lock"):
            await super().startup(sockets)
        gc.freeze()
        gc.enable()


def same_origin_only(app: ASGIApp, on_loopback: bool) -> ASGIApp:
    """Wrap an ASGI app so that it refuses requests from web pages of other origins.

    CORS would only hide the reply, and such a request must not be carried out at all. On loopback, where there may be
    no password, the Host header is checked too: a stranger can point a name of their own at loopback.
    """

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            headers = Headers(scope=scope)
            host, origin = headers.get("host", ""), headers.get("origin")
            foreign = origin is not None and urlsplit(origin).netloc != host
            if foreign or (on_loopback and not is_loopback(urlsplit(f"//{host}").hostname or "")):
                if scope["type"] == "websocket":
                    return await send({"type": "websocket.close"})
                return await PlainTextResponse("Requests from other origins are refused.", 403)(scope, receive, send)
        return await app(scope, receive, send)

    return guarded


def _stop_with_parent() -> None:
    """Wait for standard input to end, then stop this process. It ends when the parent closes it, or is killed."""
    while os.read(sys.stdin.fileno(), 1):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


@click.command()
@click.argument("host")
@click.argument("port", type=int)
@click.option("--socket", "descriptor", type=int, help="A parent's socket that listens there already.")
@click.option("--embedded", is_flag=True, help="Only for one command: without the UI and the scheduler.")
def main(host: str, port: int, descriptor: int | None, embedded: bool) -> None:
    if descriptor:
        Thread(target=_stop_with_parent, daemon=True).start()
    gc.disable()  # until it has started
    from prefect.settings import get_current_settings

    if embedded and get_current_settings().api.url:
        return
    try:
        password_for(host)
        listener = socket.socket(fileno=descriptor) if descriptor else listening_socket(host, port)
    except AdcoreError as error:
        sys.exit(f"error: {error}")
    from prefect.server.api.server import create_app

    app = same_origin_only(create_app(ephemeral=embedded, final=True), is_loopback(host))
    _Server(uvicorn.Config(app, log_level="error", lifespan="on")).run([listener])


if __name__ == "__main__":
    main()
