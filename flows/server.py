"""A Prefect server that web pages from other origins can't drive: `python -m adcore.flows.server HOST PORT`."""

import sys
from urllib.parse import urlsplit

import uvicorn
from prefect.server.api.server import create_app
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from adcore.errors import ConfigError
from adcore.flows.serving import is_loopback, password_for


def same_origin_only(app: ASGIApp, on_loopback: bool) -> ASGIApp:
    """CORS would only hide the reply. A request from another origin must not be carried out at all.

    Without a password, the host's name is checked too: a stranger can point a name of their own at loopback.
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


if __name__ == "__main__":
    _, host, port = sys.argv
    try:
        password_for(host)
    except ConfigError as error:
        sys.exit(f"error: {error}")
    uvicorn.run(
        same_origin_only(create_app(final=True), is_loopback(host)), host=host, port=int(port), log_level="error"
    )
