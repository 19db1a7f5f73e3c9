"""The query in logs.sql, and the tables that it may read."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import duckdb

from adcore.errors import LogError
from adcore.logs.columns import define_flat, partition_values
from adcore.logs.database import Connection, escape_glob, quote_name, translate_errors
from adcore.logs.dialect import Dialect
from adcore.logs.formats.reader import open_file, raw_view


def define_lookup(cursor: Connection, name: str, path: Path, location: str, logs: Dialect, scratch: Path) -> None:
    """A lookup's text is written like the logs', but it has a format and columns of its own."""
    dialect = replace(logs, expected=(), columns=(), lists={}, separator=None, format=None, numbers=())
    with open_file(cursor, "adcore_lookup", path, location, dialect, scratch) as types:
        if not types:
            raise LogError(f"{location}: the lookup {name!r} is empty, and has no columns")
        cursor.execute(f"CREATE TEMP TABLE {quote_name(name)} AS FROM {raw_view('adcore_lookup')}")


def apply_sql(cursor: Connection, sql: str, path: Path, location: str, dialect: Dialect, cache: Path) -> dict[str, str]:
    """Define the view `result` from the opened file `logs`, and return its columns' types."""
    # A file that the SQL opened by itself could change without the cache knowing.
    cursor.execute("SET allowed_paths = $files", {"files": [str(path), escape_glob(path)]})
    cursor.execute("SET allowed_directories = $folders", {"folders": [str(cache), escape_glob(cache)]})
    cursor.execute("SET enable_external_access = false")
    partition = partition_values(location)

    def define(offered: set[str]) -> None:
        define_flat(
            cursor, "logs", raw_view("logs"), {k: v for k, v in partition.items() if k in offered}, dialect.lists
        )
        cursor.execute(f"CREATE OR REPLACE TEMP VIEW {raw_view('result')} AS {sql}")

    # The SQL gets only the partition values that it needs, or `SELECT *, hour(ts) AS hour` would yield the folder's.
    needed = set(partition)
    for name in partition:
        with suppress(duckdb.Error):
            define(needed - {name})
            needed.remove(name)
    with translate_errors(f"logs.sql (which can read only `logs` and logs.lookups), on {location}"):
        define(needed)
        return define_flat(cursor, "result", raw_view("result"), partition, dialect.lists)
