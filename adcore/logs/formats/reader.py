"""Opening a file of any format as a DuckDB view.

Text files give text columns, since a guessed type would change ids.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from adcore.logs.columns import define_flat, partition_values
from adcore.logs.database import Connection, escape_glob, set_variables, translate_errors
from adcore.logs.dialect import Dialect
from adcore.logs.formats.delimited import open_delimited
from adcore.logs.formats.detection import unpack
from adcore.logs.formats.json_records import define_json
from adcore.logs.formats.parquet import define_parquet
from adcore.logs.formats.regular_text import DelimitedText


class OpenFile(NamedTuple):
    """A file that has a view."""

    types: dict[str, str]
    """The DuckDB type of each of the view's columns, by name."""
    text: DelimitedText | None
    """For delimited text, a quicker way to the view's own columns, where there may be one."""


@contextmanager
def open_file(
    database: Connection,
    view: str,
    path: Path,
    location: str,
    dialect: Dialect,
    scratch: Path | None = None,
    *,
    skip_blank: bool = False,
    json_as_text: bool = False,
) -> Iterator[OpenFile]:
    """Define a view of a file of any format, and yield what is known of it. A line that didn't parse raises on exit.

    `location` is the user's name for the file at `path`. Nested fields and the location's partition values are columns
    too; the view `raw_view(view)` is without them. A file with no rows may have no columns, and no view. `skip_blank`
    leaves out the rows of delimited text that are nothing but separators. `json_as_text` is for the user's SQL, which
    reads objects and arrays with DuckDB's JSON functions.
    """
    source = raw_view(view)
    with translate_errors(location), ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory(dir=scratch, prefix=".text-"))
        file_format, file = unpack(path, location, dialect, Path(folder, "text"))
        set_variables(database, **{f"{source}_file": escape_glob(file)})
        parsers, has_columns, text = None, True, None
        if file_format == "parquet":
            define_parquet(database, source)
        elif file_format == "json":
            parsers = define_json(database, source, file, location, dialect.lists)
            has_columns = parsers is not None
        else:
            has_columns, text = stack.enter_context(
                open_delimited(database, source, file, location, dialect, skip_blank)
            )
        partition = partition_values(location)
        types = (
            define_flat(database, view, source, partition, dialect.lists, parsers, json_as_text) if has_columns else {}
        )
        yield OpenFile(types, text)


def raw_view(view: str) -> str:
    """Return the name of the companion view with only the file's own columns, and no flattened or partition columns."""
    return f"{view}_stored"
