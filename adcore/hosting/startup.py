"""What spares a Prefect server from repeating work as it starts. It is only for a server's own process."""

import sqlite3
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any

import prefect
from prefect.settings import Settings, get_current_settings

from adcore.files import atomic_write

_MIGRATED = "adcore.migrated"
"""The file in Prefect's home with the version of Prefect that last migrated the database, and the revision it left."""
_USED_BY_A_RUN = {"/admin", "/artifacts", "/csrf-token", "/events", "/flow_runs", "/flows", "/logs", "/variables"}


def cache_settings_as_variables() -> None:
    """Have the current settings work out their environment variables once. A start asks for them a dozen times."""
    settings, as_variables = get_current_settings(), Settings.to_environment_variables
    cached = cache(settings.to_environment_variables)

    def to_environment_variables(self: Settings, *arguments: Any, **options: Any) -> dict[str, str]:
        return dict(cached(*arguments, **options)) if self is settings else as_variables(self, *arguments, **options)

    Settings.to_environment_variables = to_environment_variables  # type: ignore[method-assign,assignment]


def put_used_routes_first() -> None:
    """Put the routes that a run uses before the others. FastAPI builds each when a request is first tried on it."""
    from prefect.server.api import server

    # The paths of two routers never match one request, so the order changes no answer.
    routers = sorted(getattr(server, "API_ROUTERS", ()), key=lambda router: router.prefix not in _USED_BY_A_RUN)
    server.API_ROUTERS = tuple(routers)


def is_migrated() -> bool:
    """Return whether the database is still as this version of Prefect migrated it. Alembic takes a second to say so."""
    with suppress(OSError, ValueError):
        return (get_current_settings().home / _MIGRATED).read_text("utf-8") == _schema_version()
    return False


def record_migration() -> None:
    """Note that this version of Prefect has just migrated the database."""
    if version := _schema_version():
        with suppress(OSError), atomic_write(get_current_settings().home / _MIGRATED) as temporary:
            temporary.write_text(version, "utf-8")


def _schema_version() -> str | None:
    """Return Prefect's version with the revision of the default SQLite database, or None if that isn't the one used."""
    settings = get_current_settings()
    url, path = settings.server.database.connection_url, Path(settings.home, "prefect.db")
    if url and url.get_secret_value() == f"sqlite+aiosqlite:///{path}" and path.exists():
        with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as database:
            return f"{prefect.__version__} {database.execute('SELECT version_num FROM alembic_version').fetchall()}"
    return None
