"""One file of any format as a DuckDB view. Text files give text: a guessed type would change ids."""

import csv
import io
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pyarrow as pa

from adcore.errors import LogError, did_you_mean
from adcore.logs.database import Connection, column_types, literally, query, quoted, reading, set_variables

_COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2"}
_JSON = (".json", ".jsonl", ".ndjson")
_SEPARATORS = ",\t;|\x01"
_HEAD_LINES = 30


@dataclass(frozen=True)
class Dialect:
    expected: tuple[str, ...] = ()
    """Names by which to know the header."""
    columns: tuple[str, ...] = ()
    """All the names, for files without a header."""
    lists: Mapping[str, str] = field(default_factory=dict)
    separator: str | None = None
    quote: str = '"'
    encoding: str = "utf-8-sig"


def is_parquet(path: Path, location: str) -> bool:
    with path.open("rb") as file:
        return location.endswith(".parquet") or file.read(4) == b"PAR1"


@contextmanager
def opened(
    database: Connection, view: str, path: Path, location: str, dialect: Dialect, scratch: Path | None = None
) -> Iterator[dict[str, str]]:
    """Define the view, and yield its columns' types. Lines that didn't parse are an error on leaving.

    `location` is the user's name for the file at `path`. A file with no rows may have no columns.
    """
    with reading(location), TemporaryDirectory(dir=scratch, prefix=".text-") as folder:
        if is_parquet(path, location):
            set_variables(database, **{f"{view}_file": literally(path)})
            database.execute(query("read_parquet", view=view))
            yield column_types(database, view)
            return
        text = Path(folder, "text")
        suffix = _decode(path, location, dialect.encoding, text)
        set_variables(database, **{f"{view}_file": literally(text)})
        if suffix in _JSON:
            yield _define_json(database, view, dialect)
        else:
            yield (columns := _define_csv(database, view, text, dialect))
            if columns:
                _refuse_rejects(database, view, location)


def find_column(name: str, columns: Iterable[str], location: str) -> str | None:
    """The file's spelling of a name: the same, or else the same but for letter case."""
    matches = [column for column in columns if column.casefold() == name.casefold()]
    if any(column.casefold() == f"{name.casefold()} (again)" for column in columns):
        raise LogError(f"{location}: two columns are named {name!r}")
    return name if name in matches else next(iter(matches), None)


def required_column(name: str, columns: Collection[str], location: str) -> str:
    if (found := find_column(name, columns, location)) is None:
        raise no_such_column(name, columns, location)
    return found


def no_such_column(name: str, columns: Iterable[str], location: str) -> LogError:
    columns = list(columns)
    listed = ", ".join(column[:40] for column in columns[:12]) + (", ..." if len(columns) > 12 else "")
    hint = did_you_mean(name, columns) or f" (its columns: {listed}; set logs.columns if it has no header)"
    return LogError(f"{location}: no column {name!r}{hint}")


def _decode(path: Path, location: str, encoding: str, text: Path) -> str:
    """Copy as plain UTF-8 with plain line ends, and return the suffix that is left.

    DuckDB could decompress, but it takes a truncated zstd file or a wrong gzip checksum without a word.
    """
    name = PurePath(location.lower())
    compression = _COMPRESSIONS.get(name.suffix)
    try:
        with pa.input_stream(str(path), compression) as stream, text.open("w", encoding="utf-8") as out:
            shutil.copyfileobj(io.TextIOWrapper(stream, encoding), out, 1 << 20)
    except UnicodeError as error:
        near = getattr(error, "object", b"")[max(0, getattr(error, "start", 0) - 20) :][:40]
        raise LogError(f"{location}: not {encoding} text near {near!r}; set logs.encoding") from None
    except OSError as error:
        raise LogError(f"{location}: {error}") from None
    return PurePath(name.stem).suffix if compression else name.suffix


def _define_json(database: Connection, view: str, dialect: Dialect) -> dict[str, str]:
    keys = _distinct_names(key for (key,) in database.execute(query("json_keys", view=view)).fetchall())
    if not keys:
        return {}
    lists = {name.casefold(): separator for name, separator in dialect.lists.items()}
    types = {key: "JSON" if key.casefold() in lists else "VARCHAR" for key in keys}
    set_variables(database, **{f"{view}_columns": types})
    columns = []
    for index, key in enumerate(keys):
        if types[key] == "JSON":
            set_variables(database, **{f"{view}_separator_{index}": lists[key.casefold()]})
            columns.append(f"json_items({quoted(key)}, getvariable('{view}_separator_{index}')) AS {quoted(key)}")
        else:
            columns.append(quoted(key))
    database.execute(query("read_json", view=view, columns=", ".join(columns)))
    return column_types(database, view)


def _define_csv(database: Connection, view: str, text: Path, dialect: Dialect) -> dict[str, str]:
    with text.open(encoding="utf-8") as file:
        head = [line[: csv.field_size_limit()] for line in islice(file, _HEAD_LINES)]
    if not "".join(head).strip():
        return {}
    header = _header(database, view, head, dialect)
    names = _distinct_names(header.names)
    settings = {"separator": header.separator, "skip": header.line, "quote": dialect.quote}
    shape = {"padded": not header.line and len(names) > 1, "columns": dict.fromkeys(names, "VARCHAR")}
    set_variables(database, **{f"{view}_{name}": value for name, value in (settings | shape).items()})
    first, last_but_one = quoted(names[0]), quoted(names[-2:][0])
    database.execute(query("read_csv", view=view, first=first, last_but_one=last_but_one))
    return column_types(database, view)


class _Header(NamedTuple):
    separator: str
    line: int
    """Counted from 1. A file without a header has 0."""
    names: list[str]


def _header(database: Connection, view: str, head: list[str], dialect: Dialect) -> _Header:
    """Left to itself the sniffer may skip rows of data, so it decides only when no expected name shows."""
    expected = {name.casefold() for name in dialect.expected}

    def split(separator: str, line: int) -> _Header:
        names = next(csv.reader([head[line - 1]], delimiter=separator, skipinitialspace=True), [])
        padded = head[line - 1].count(f"{separator} ") == head[line - 1].count(separator) == len(names) - 1 > 0
        return _Header(f"{separator} " if padded else separator, line, [name.strip() for name in names])

    def known(header: _Header) -> int:
        return len(expected.intersection(name.casefold() for name in header.names))

    splits = [split(each, line) for line in range(1, len(head) + 1) for each in dialect.separator or _SEPARATORS]
    best = max(splits, key=known)
    if known(best) > (len(expected) / 2 if dialect.columns else 0):
        return best
    if dialect.columns:
        nearest = min(splits, key=lambda header: abs(len(header.names) - len(dialect.columns)))
        return _Header(nearest.separator, 0, list(dialect.columns))
    [(separator, skipped)] = database.execute(query("sniff_csv", view=view)).fetchall()
    filled = [number for number, line in enumerate(head, 1) if line.strip()]
    return split(dialect.separator or separator, next((line for line in filled if line > skipped), filled[0]))


def _distinct_names(names: Iterable[str]) -> list[str]:
    """DuckDB needs names that aren't empty and that differ by more than case."""
    distinct: dict[str, str] = {}
    for position, name in enumerate(names):
        name = name or f"column{position}"
        while name.casefold() in distinct:
            name += " (again)"
        distinct[name.casefold()] = name
    return list(distinct.values())


def _refuse_rejects(database: Connection, view: str, location: str) -> None:
    tables = database.execute("SELECT table_name FROM duckdb_tables() WHERE temporary").fetchall()
    if (f"{view}_rejects",) in tables:
        for line, cause, content in database.execute(query("first_reject", view=view)).fetchall():
            hint = '; if the file has no quoting, set logs.quote = ""' if "quote" in cause else ""
            raise LogError(f"{location}, line {line}: {cause.rstrip('.')}: {content[:80]!r}{hint}")
