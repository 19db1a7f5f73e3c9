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

_VALUES_IN_A_BATCH, _VALUES_IN_A_LONG_LIST = 1 << 21, 200


@contextmanager
def connect(timezone: str, scratch: Path | None = None) -> Iterator[Connection]:
    """A database in memory that spills to a folder in `scratch`. Each thread takes its own `cursor()`."""
    with TemporaryDirectory(dir=scratch, prefix=".duckdb-") as spill:
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "temp_directory": spill,
            "threads": thread_count(),
        }
        if math.isfinite(room := memory.database_bytes() / JOBS_AT_ONCE):
            settings["memory_limit"] = f"{room:.0f}B"
        with duckdb.connect(config=settings) as database:
            database.execute("SET GLOBAL TimeZone = $zone", {"zone": timezone})
            database.execute("SET enable_progress_bar = false; SET parquet_metadata_cache = true")
            database.create_function(
                "printed_items", _printed_items, ["VARCHAR"] * 2, "VARCHAR[]", type=ARROW, null_handling=SPECIAL
            )
            database.execute(load_query("macros"))
            yield database


def _printed_items(texts: pa.ChunkedArray, separators: pa.ChunkedArray) -> pa.Array:
    def items(text: str | None) -> list[str] | None:
        with suppress(ValueError):  # encoding the row raises it again, and can name the row
            return printed_items(text or "", separators[0].as_py())
        return None

    encoded = texts.combine_chunks().dictionary_encode()
    return pa.array(map(items, encoded.dictionary.to_pylist()), pa.list_(pa.string())).take(encoded.indices)


def batch_rows(inputs: Inputs) -> int:
    """How many rows to take out of a query at a time: fewer when they are wide."""
    width = sum(_VALUES_IN_A_LONG_LIST if column.kind == "list" else 1 for column in inputs.columns)
    return min(max(_VALUES_IN_A_BATCH // width, 2048), 1 << 17)


def load_query(name: str, /, **fields: str) -> str:
    return _text(name).format(**fields)


@cache
def _text(name: str) -> str:
    return (files("adcore") / "sql" / f"{name}.sql").read_text("utf-8")


def set_variables(database: Connection, **values: object) -> None:
    for name, value in values.items():
        database.execute(f"SET VARIABLE {name} = $value", {"value": value})


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def escape_glob(path: Path | str) -> str:
    """DuckDB takes every path that it reads for a glob."""
    return glob.escape(str(path))


def column_types(database: Connection, view: str) -> dict[str, str]:
    return {name: kind for name, kind, *_ in database.execute(f"DESCRIBE {view}").fetchall()}


@contextmanager
def translate_errors(location: str) -> Iterator[None]:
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
