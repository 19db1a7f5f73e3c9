"""The query in logs.sql, and the tables that it may read."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import duckdb

from adcore.errors import LogError
from adcore.logs.columns import define_flat, partition_values
from adcore.logs.database import Connection, column_types, escape_glob, quote_name, translate_errors
from adcore.logs.dialect import Dialect
from adcore.logs.formats.reader import open_file, raw_view

FILE_VIEW = "adcore_file"
"""The view of the log file, from which the user's table `logs` is defined."""


def define_lookup(cursor: Connection, name: str, path: Path, location: str, logs: Dialect, scratch: Path) -> None:
    """Load a lookup file into the temporary table `name`, for logs.sql to read.

    A lookup's text is written like the logs', but it has a format and columns of its own.
    """
    dialect = replace(logs, expected=(), columns=(), lists={}, separator=None, format=None, numbers=(), categories=())
    with open_file(cursor, "adcore_lookup", path, location, dialect, scratch, json_as_text=True) as (types, _):
        if not types:
            raise LogError(f"{location}: the lookup {name!r} is empty, and has no columns")
        own = ", ".join(map(quote_name, column_types(cursor, raw_view("adcore_lookup"))))
        cursor.execute(f"CREATE TEMP TABLE {quote_name(name)} AS SELECT {own} FROM adcore_lookup")


def apply_sql(cursor: Connection, sql: str, path: Path, location: str, dialect: Dialect, cache: Path) -> dict[str, str]:
    """Define the view `result` as the user's query on the view `FILE_VIEW`, and return its column types.

    From here on, the connection can read no files but `path` and those under `cache`.
    """
    # A file that the SQL opened by itself could change without the cache knowing.
    cursor.execute("SET allowed_paths = $files", {"files": [str(path), escape_glob(path)]})
    cursor.execute("SET allowed_directories = $folders", {"folders": [str(cache), escape_glob(cache)]})
    cursor.execute("SET enable_external_access = false")
    partition, offered = partition_values(location), list(column_types(cursor, FILE_VIEW))
    own = column_types(cursor, raw_view(FILE_VIEW))

    def bind(columns: list[str]) -> Counter[str]:
        """Define `logs` with these columns, and count the names in the query's result."""
        cursor.execute(
            f"CREATE OR REPLACE TEMP VIEW logs AS SELECT {', '.join(map(quote_name, columns))} FROM {FILE_VIEW}"
        )
        cursor.execute(f"CREATE OR REPLACE TEMP VIEW {raw_view('result')} AS {sql}")
        return Counter(name.casefold() for name in cursor.sql(sql).columns)

    with translate_errors(f"logs.sql (which can read only `logs` and logs.lookups), on {location}"):
        # A column that the query makes must win over a nested field or a partition value that `SELECT *` passes on.
        names = Counter[str]()
        with suppress(duckdb.Error):
            names = bind(offered)
        for name in [
            column for column in offered if column not in own and (column in partition or names[column.casefold()] > 1)
        ]:
            with suppress(duckdb.Error):
                bind([column for column in offered if column != name])
                offered.remove(name)
        names = bind(offered)
        if twice := [name for name in offered if name not in own and names[name.casefold()] > 1]:
            raise LogError(
                f"{location}: logs.sql gives two columns named {twice[0]!r}; to change one that it reads, "
                f"use SELECT * REPLACE (... AS {quote_name(twice[0])})"
            )
        return define_flat(cursor, "result", raw_view("result"), partition, dialect.lists)
