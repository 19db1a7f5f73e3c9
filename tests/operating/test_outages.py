"""Runs while Prefect's server answers 503."""

import asyncio
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import httpx
import pytest
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_URL, temporary_settings
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from adcore.flows.backfill import backfill
from adcore.hosting.middleware import retrying_when_busy
from tests.support.project import SMALL, WORLD


@contextmanager
def failing_proxy(server, fails):
    """It answers 503, and asks for no wait, where `fails` is true of a request's path and its attempt's number."""
    attempts = Counter()

    class Proxy(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            attempts[self.path] += 1
            reply = httpx.Response(503)
            if not fails(self.path, attempts[self.path]):
                address, headers = server.removesuffix("/api") + self.path, {"content-type": "application/json"}
                reply = httpx.request(self.command, address, content=body, headers=headers, trust_env=False, timeout=60)
            self.send_response(reply.status_code)
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(reply.content)

        do_GET = do_POST = do_PATCH = forward  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}/api", attempts
        APILogWorker.drain_all()  # or it would retry the closed proxy for minutes at exit
        proxy.shutdown()


@pytest.mark.xdist_group("prefect")
def test_a_backfill_outlasts_minutes_of_503s_and_needs_no_artifact(project, prefect_server):
    def fails(path, attempt):
        # With Prefect's own waits, seven attempts span two minutes.
        return "/artifacts" in path or ("set_state" in path and attempt <= 7)

    project.write_days(2, SMALL)
    with failing_proxy(prefect_server, fails) as (address, attempts), temporary_settings({PREFECT_API_URL: address}):
        [night] = backfill(str(project.path), WORLD.date(1), WORLD.date(1))
    assert (night.status, night.version) == ("published", project.scorer().version)
    assert attempts["/api/artifacts/"]


@pytest.mark.parametrize(("refusals", "status"), [(2, 200), (99, 503)])
def test_the_hosted_server_tries_again_when_its_database_is_busy(monkeypatch, refusals, status):
    async def submit(request):
        bodies.append(await request.body())
        if len(bodies) <= refusals:
            raise TimeoutError
        return Response(bodies[-1])

    async def post():
        as_prefect_does = {Exception: lambda *_: Response(b"a form", 503)}
        app = Starlette(routes=[Route("/", submit, methods=["POST"])], exception_handlers=as_prefect_does)
        transport = httpx.ASGITransport(retrying_when_busy(app), raise_app_exceptions=False)
        async with httpx.AsyncClient(transport=transport) as client:
            return await client.post("http://127.0.0.1/", content=b"a form")

    bodies = []
    monkeypatch.setattr("adcore.hosting.middleware._BUSY_DELAYS", [0] * 3)
    reply = asyncio.run(post())
    assert (reply.status_code, reply.content, set(bodies)) == (status, b"a form", {b"a form"})
