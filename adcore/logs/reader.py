"""One file of any format as a DuckDB view. Text files give text: a guessed type would change ids."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from adcore.logs.columns import define_flat, partition_values
from adcore.logs.database import Connection, literally, reading, set_variables
from adcore.logs.delimited import delimited
from adcore.logs.dialect import Dialect
from adcore.logs.json_records import define_json
from adcore.logs.parquet import define_parquet
from adcore.logs.unpacking import unpack


@contextmanager
def opened(
    database: Connection,
    view: str,
    path: Path,
    location: str,
    dialect: Dialect,
    scratch: Path | None = None,
    *,
    skip_blank: bool = False,
) -> Iterator[dict[str, str]]:
    """Define the view, and yield its columns' types. Lines that didn't parse are an error on leaving.

    `location` is the user's name for the file at `path`. Nested fields and the location's partition values are
    columns too; the view `stored(view)` is without them. A file with no rows may have no columns, and no view.
    `skip_blank` leaves out the rows of delimited text that are nothing but separators.
    """
    source = stored(view)
    with reading(location), ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory(dir=scratch, prefix=".text-"))
        file_format, file = unpack(path, location, dialect, Path(folder, "text"))
        set_variables(database, **{f"{source}_file": literally(file)})
        if file_format == "parquet":
            define_parquet(database, source)
            has_columns = True
        elif file_format == "json":
            has_columns = define_json(database, source, file, location, dialect.lists)
        else:
            has_columns = stack.enter_context(delimited(database, source, file, location, dialect, skip_blank))
        yield define_flat(database, view, source, partition_values(location), dialect.lists) if has_columns else {}


def stored(view: str) -> str:
    """The view of a file's own columns."""
    return f"{view}_stored"
