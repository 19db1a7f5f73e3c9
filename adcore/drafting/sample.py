"""A look at a few log files, before there is a config for them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from adcore.features.inputs import Inputs
from adcore.locations import is_s3
from adcore.logs.database import Connection, connect, query, quoted
from adcore.logs.dialect import Dialect
from adcore.logs.reader import opened
from adcore.logs.roles import Roles, as_text
from adcore.logs.sources import Finder, Source

_SAMPLE_ROWS = 60_000


def sample_of(finder: Finder, sources: Sequence[Source], expected: tuple[str, ...]) -> tuple[pa.Table, set[str]]:
    """Some rows as text, and the names of the columns that were arrays."""
    samples, lists = [], set()
    for source in sources:
        with _opened(finder, source, expected) as (database, types):
            lists |= {name for name, kind in types.items() if kind.endswith("]")}
            if columns := ", ".join(f"{_text(name, kind)} AS {quoted(name)}" for name, kind in types.items()):
                samples.append(database.sql(query("sample", columns=columns, rows=str(_SAMPLE_ROWS))).to_arrow_table())
    return pa.concat_tables(samples, promote_options="default").combine_chunks() if samples else pa.table({}), lists


def last_time(finder: Finder, source: Source, time: str, time_format: str | None) -> int:
    roles = Roles("logs", time, time_format, None, None, 1.0, Inputs(()), Dialect())
    with _opened(finder, source, (time,)) as (database, types):
        roles.declare(database)
        rows = roles.canonical("sampled", types, source.location) if types else "SELECT 0 AS time"
        return int(database.execute(f"SELECT coalesce(max(time), 0) FROM ({rows})").fetchall()[0][0])


@contextmanager
def _opened(finder: Finder, source: Source, expected: tuple[str, ...]) -> Iterator[tuple[Connection, dict[str, str]]]:
    with TemporaryDirectory() as scratch, connect("UTC") as database:
        path = Path(scratch, "copy") if is_s3(source.location) else Path(source.location)
        if is_s3(source.location):
            finder.download(source, path)
        with opened(database, "sampled", path, source.location, Dialect(expected)) as types:
            yield database, types


def _text(name: str, kind: str) -> str:
    return f"array_to_string({quoted(name)}, ',')" if kind.endswith("]") else as_text(quoted(name), kind)
