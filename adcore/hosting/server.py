"""A Prefect server that web pages from other origins can't drive: `python -m adcore.hosting.server HOST PORT`."""

import gc
import os
import signal
import socket
import sys
from collections.abc import Sequence
from pathlib import Path
from threading import Thread

import click
import uvicorn
from filelock import FileLock
from starlette.types import ASGIApp

from adcore.errors import AdcoreError
from adcore.hosting.middleware import retrying_when_busy, same_origin_only, with_pages
from adcore.hosting.process import is_loopback, listening_socket, password_for, url_of


class _Server(uvicorn.Server):
    """A uvicorn server that starts under a file lock."""

    def __init__(self, app: ASGIApp, has_database: bool) -> None:
        super().__init__(uvicorn.Config(app, log_level="error", lifespan="on"))
        self.has_database = has_database

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """Start while no other adcore server is starting, then switch garbage collection back on."""
        from prefect.settings import get_current_settings

        from adcore.hosting.startup import record_migration

        # Two servers that start together would both try to create the database.
        with FileLock((settings := get_current_settings()).home / "adcore.lock"):
            await super().startup(sockets)
            if self.started and self.has_database and settings.server.database.migrate_on_start:
                record_migration()
        gc.freeze()
        gc.enable()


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
@click.option("--model", "models", type=(str, click.Path(path_type=Path)), multiple=True, help="A name and a config.")
@click.option("--pages-only", is_flag=True, help="Only the models' pages, beside the configured Prefect server.")
def main(
    host: str, port: int, descriptor: int | None, embedded: bool, models: Sequence[tuple[str, Path]], pages_only: bool
) -> None:
    if descriptor:
        Thread(target=_stop_with_parent, daemon=True).start()
    gc.disable()  # until it has started
    os.environ.setdefault("PY_KEY_VALUE_DISABLE_BEARTYPE", "true")  # a library's checks of its own types
    from prefect.settings import PREFECT_UI_STATIC_DIRECTORY, get_current_settings, temporary_settings

    from adcore.hosting.startup import cache_settings_as_variables, is_migrated, put_used_routes_first

    settings = get_current_settings()
    if embedded and settings.api.url:
        return
    try:
        password = password_for(host, of_client=pages_only)
        listener = socket.socket(fileno=descriptor) if descriptor else listening_socket(host, port)
    except AdcoreError as error:
        sys.exit(f"error: {error}")
    # By default the UI is unpacked into Prefect's own package, which this user may not own.
    ui_folder = Path(PREFECT_UI_STATIC_DIRECTORY.value() or settings.home / "ui")
    ui_folder.mkdir(parents=True, exist_ok=True)
    changes = {"PREFECT_UI_STATIC_DIRECTORY": str(ui_folder)}
    if is_migrated():
        changes["PREFECT_SERVER_DATABASE_MIGRATE_ON_START"] = "false"
    with temporary_settings(changes):  # type: ignore[arg-type]
        cache_settings_as_variables()
        if pages_only:
            app = _pages(models, str(settings.api.url), str(settings.ui_url), password)
        else:
            from prefect.server.api.server import create_app

            if embedded:
                put_used_routes_first()
            gc.freeze()  # or it would scan all that is imported
            app = retrying_when_busy(create_app(ephemeral=embedded, final=True))
            app = with_pages(app, _pages(models, f"{url_of(host, port)}/api", "/v2", password)) if models else app
        app = same_origin_only(app, is_loopback(host))
        _Server(app, has_database=not pages_only).run([listener])


def _pages(models: Sequence[tuple[str, Path]], prefect_api: str, prefect_ui: str, password: str) -> ASGIApp:
    """Return the app with these models' pages. An embedded server never imports it."""
    from adcore.hosting.pages import Pages

    return Pages(dict(models), prefect_api, prefect_ui, password).app()


if __name__ == "__main__":
    main()
