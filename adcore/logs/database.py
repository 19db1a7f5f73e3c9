"""DuckDB connections, and the queries under sql/.

Values reach a query as parameters, or as variables where it defines a view. A query's {fields} take only
quoted names and SQL that adcore wrote.
"""

import glob
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pyarrow as pa
from duckdb.func import ARROW, SPECIAL

from adcore import memory
from adcore.compiled import thread_count
from adcore.errors import AdcoreError, LogError
from adcore.features.inputs import Inputs
from adcore.features.lists import printed_items
from adcore.rows.workers import JOBS_AT_ONCE

Connection = duckdb.DuckDBPyConnection

_VALUES_IN_A_BATCH = 1 << 21
"""About how many values are fetched from DuckDB at a time. More takes more memory; fewer, more time in Python."""
_VALUES_IN_A_LONG_LIST = 200
"""The items assumed in a list input when sizing a batch. More makes batches small; fewer risks memory."""


@contextmanager
def connect(timezone: str, scratch: Path | None = None) -> Iterator[Connection]:
    """Open an in-memory DuckDB database with adcore's macros, which spills to a folder in `scratch`.

    Each thread must take its own `cursor()`.
    """
    with TemporaryDirectory(dir=scratch, prefix=".duckdb-") as spill:
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "temp_directory": spill,
            "threads": thread_count(),
        }
        if math.isfinite(limit_bytes := memory.database_bytes() / JOBS_AT_ONCE):
            settings["memory_limit"] = f"{limit_bytes:.0f}B"
        with duckdb.connect(config=settings) as database:
            database.execute("SET GLOBAL TimeZone = $zone", {"zone": timezone})
            database.execute("SET enable_progress_bar = false; SET parquet_metadata_cache = true")
            database.create_function(
                "printed_items", _printed_items, ["VARCHAR"] * 2, "VARCHAR[]", type=ARROW, null_handling=SPECIAL
            )
            database.execute(load_query("macros"))
            yield database


def _printed_items(texts: pa.ChunkedArray, separators: pa.ChunkedArray) -> pa.Array:
    """Parse texts that are printed lists, such as "['a', 'b']", into their items, with null for any other text.

    This is the SQL function `printed_items`. Each distinct text is parsed once.
    """

    def items(text: str | None) -> list[str] | None:
        with suppress(ValueError):  # encoding the row raises it again, and can name the row
            return printed_items(text or "", separators[0].as_py())
        return None

    encoded = texts.combine_chunks().dictionary_encode()
    return pa.array(map(items, encoded.dictionary.to_pylist()), pa.list_(pa.string())).take(encoded.indices)


def batch_rows(inputs: Inputs, dictionaries: int = 0) -> int:
    """Return how many rows to fetch at a time: fewer when rows are wide. Inputs read as `dictionaries` count half."""
    width = sum(_VALUES_IN_A_LONG_LIST if column.kind == "list" else 1 for column in inputs.columns)
    return min(max(_VALUES_IN_A_BATCH // (width - dictionaries // 2), 2048), 1 << 17)


def load_query(name: str, /, **fields: str) -> str:
    """Return the query in sql/<name>.sql, with its {fields} filled in."""
    return _query_template(name).format(**fields)


@cache
def _query_template(name: str) -> str:
    """Return the unformatted text of sql/<name>.sql."""
    return (files("adcore") / "sql" / f"{name}.sql").read_text("utf-8")


def set_variables(database: Connection, **values: object) -> None:
    """Set a DuckDB variable for each keyword, which SQL can read with `getvariable`."""
    for name, value in values.items():
        database.execute(f"SET VARIABLE {name} = $value", {"value": value})


def quote_name(name: str) -> str:
    """Return a name as a quoted SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def escape_glob(path: Path | str) -> str:
    """Escape a path's wildcard characters, since DuckDB takes every path that it reads for a glob."""
    return glob.escape(str(path))


def column_types(database: Connection, view: str) -> dict[str, str]:
    """Return the DuckDB type of each column of a view, table or query, by name."""
    return {name: sql_type for name, sql_type, *_ in database.execute(f"DESCRIBE {view}").fetchall()}


@contextmanager
def translate_errors(location: str) -> Iterator[None]:
    """Re-raise DuckDB's errors as adcore's own, with a short message that starts with `location`."""
    try:
        yield
    except duckdb.OutOfMemoryException as error:
        raise AdcoreError(
            f"{location}: reading it takes more than the memory budget; raise memory.gigabytes"
        ) from error
    except duckdb.Error as error:
        cause = " ".join(str(error).split("\n\n")[0].split())
        # The file that DuckDB names may be a scratch copy.
        cause = re.sub(r'^(Invalid Input|IO) Error: | in file "[^"]*"', "", cause)
        raise LogError(f"{location}: {cause}") from error
