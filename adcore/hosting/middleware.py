"""What adcore's server wraps round Prefect's: a guard against other origins, retries, and the way to its own pages."""

import asyncio
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from adcore.hosting.process import PAGES_PATH, is_loopback

_BUSY_DELAYS = (0.05, 0.1, 0.2) * 4 + (0.4, 0.8, 1.6)
"""The seconds before each retry of a request. More outlast a busier database, but hide a dead one for longer."""
_MAX_RETRIED_BYTES = 1 << 20
"""The largest body that is kept for a retry. A form's is far smaller."""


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


def retrying_when_busy(app: ASGIApp) -> ASGIApp:
    """Wrap Prefect's app so that a request to which it answers 503 is tried again.

    Its transactions read before they write, and SQLite fails such a one at once, without waiting, if another has
    written meanwhile. Nothing is then committed. Prefect's Python client retries that, but its UI doesn't.
    """

    async def retrying(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        # A large body is left to stream, since the sender hasn't shown a password yet.
        headers = Headers(scope=scope)
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > _MAX_RETRIED_BYTES:
            return await app(scope, receive, send)
        body = await Request(scope, receive).body()
        for delay in _BUSY_DELAYS:
            if await _try(app, scope, body, receive, send, withheld=503):
                return None
            await asyncio.sleep(delay)
        await _try(app, scope, body, receive, send, withheld=None)
        return None

    return retrying


async def _try(app: ASGIApp, scope: Scope, body: bytes, receive: Receive, send: Send, withheld: int | None) -> bool:
    """Give an app a request with this body, send its reply on unless it has the `withheld` status, and say which."""
    unread, is_sent = [{"type": "http.request", "body": body}], True

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    async def forward(message: Message) -> None:
        nonlocal is_sent
        if message["type"] == "http.response.start":
            is_sent = message["status"] != withheld
        if is_sent:
            await send(message)

    try:
        await app(dict(scope), replay, forward)
    except Exception:
        if is_sent:  # Starlette raises an error again once it has answered for it
            raise
    return is_sent


def with_pages(app: ASGIApp, pages: ASGIApp) -> ASGIApp:
    """Return an app that leaves the paths under /adcore to `pages`, and all else to `app`."""

    async def routed(scope: Scope, receive: Receive, send: Send) -> None:
        is_page = scope["type"] == "http" and f"{scope['path']}/".startswith(f"{PAGES_PATH}/")
        await (pages if is_page else app)(scope, receive, send)

    return routed
