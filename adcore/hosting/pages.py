"""The models' status pages, their reports and their metrics, as a web app under /adcore. It only reads."""

import hmac
import json
import re
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlencode

from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from adcore.config.loading import load_config
from adcore.config.schema import Config
from adcore.errors import AdcoreError, ConfigError
from adcore.hosting.process import PAGES_PATH
from adcore.store.store import Store, report_key

if TYPE_CHECKING:
    from adcore.status.status import Status

_HEADERS = {
    # A report comes from the store, and shares its origin with Prefect's UI, which keeps the password.
    "Content-Security-Policy": "default-src 'none'; img-src data:; style-src 'unsafe-inline'; form-action 'none'",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class Pages:
    """The handlers of the pages. The status is imported on first use, so that Prefect's server starts no later."""

    configs: Mapping[str, Path]
    """Each model's config file, by its name. It is read anew for each request, as it is for each run."""
    prefect_api: str
    prefect_ui: str
    password: str

    def app(self) -> ASGIApp:
        """Return the web app, behind the password if there is one."""
        routes = [
            Route("/", self.index),
            Route("/metrics", self.metrics),
            Route("/{model}/", self.status),
            Route("/{model}/reports/{name}.html", self.report),
            Route("/{model}/forms/{kind}", self.form),
        ]
        app = Starlette(routes=[Mount(PAGES_PATH, routes=routes)], exception_handlers={AdcoreError: _as_plain_text})
        return _behind_password(app, self.password) if self.password else app

    def index(self, _: Request) -> Response:
        """Show each model's headline, with a link to its page."""
        from adcore.report.rendering import render

        statuses = list(map(self._status, self.configs))
        return HTMLResponse(render("models.html", title="adcore", statuses=statuses), headers=_HEADERS)

    def metrics(self, _: Request) -> Response:
        """Give every model's metrics to Prometheus."""
        from adcore.status import metrics

        statuses = map(self._status, self.configs)
        return Response(metrics.exposition(statuses), media_type="text/plain; version=0.0.4; charset=utf-8")

    def status(self, request: Request) -> Response:
        """Show a model's status."""
        from adcore.status import page

        status = self._status(request.path_params["model"])
        return HTMLResponse(page.status_page(status, self.prefect_ui), headers=_HEADERS)

    def report(self, request: Request) -> Response:
        """Show a report from a model's store."""
        store, name = Store.of(self._config(request.path_params["model"])), request.path_params["name"]
        if not (re.fullmatch(r"[0-9a-z-]+", name) and (stored := store.backend.get(report_key(name)))):
            raise HTTPException(404, "There is no such report. It may have been pruned with its version.")
        return HTMLResponse(stored.content, headers=_HEADERS)

    def form(self, request: Request) -> Response:
        """Redirect to the form of one of a model's deployments, filled in with the query's parameters."""
        from prefect.client.orchestration import SyncPrefectClient
        from prefect.client.schemas.filters import DeploymentFilter, DeploymentFilterName

        name = DeploymentFilterName(any_=["{model}-{kind}".format(**request.path_params)])
        with SyncPrefectClient(self.prefect_api, auth_string=self.password or None) as client:
            deployments = client.read_deployments(deployment_filter=DeploymentFilter(name=name))
        if not deployments:
            raise HTTPException(404, "Prefect has no such deployment.")
        try:
            given = dict(json.loads(request.query_params.get("parameters", "{}")))
        except (ValueError, TypeError):
            raise HTTPException(400, "The parameters aren't a JSON object.") from None
        query = urlencode({"parameters": json.dumps(given | deployments[0].parameters)})
        return RedirectResponse(f"{self.prefect_ui}/deployments/deployment/{deployments[0].id}/run?{query}")

    def _status(self, model: str) -> "Status":
        """Return a model's status. A fault in its config is a status too, so that the other models' still show."""
        from adcore.status.reading import read_status, unreadable

        try:
            return read_status(self._config(model))
        except ConfigError as error:
            return unreadable(model, "config", error)

    def _config(self, model: str) -> Config:
        """Return a model's config as its file now has it, or raise for a 404 if no such model is served."""
        if model not in self.configs:
            raise HTTPException(404, f"The models here are: {', '.join(self.configs)}")
        return load_config(self.configs[model])


def _as_plain_text(_: Request, error: Exception) -> Response:
    """Return a fault in a config or a store as its one line."""
    return PlainTextResponse(str(error), 500)


def _behind_password(app: ASGIApp, password: str) -> ASGIApp:
    """Wrap an app so that a browser asks for the "user:password" first."""
    expected = b"Basic " + b64encode(password.encode())

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            given = Headers(scope=scope).get("authorization", "").encode("latin-1")
            if not hmac.compare_digest(given, expected):
                challenge = {"WWW-Authenticate": 'Basic realm="adcore", charset="UTF-8"'}
                return await PlainTextResponse("Give Prefect's password.", 401, challenge)(scope, receive, send)
        return await app(scope, receive, send)

    return guarded
