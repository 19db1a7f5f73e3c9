"""A file's columns by name: its own, the fields of its objects, and those that its path gives."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from urllib.parse import unquote

from duckdb.sqltypes import DuckDBPyType

from adcore.errors import LogError, did_you_mean
from adcore.locations import is_s3
from adcore.logs.database import Connection, quote_name, set_variables

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def partition_values(location: str) -> dict[str, str | None]:
    """The name=value folders of a path, as Hive writes them. Of two with one name, the inner counts."""
    path = location if is_s3(location) else os.path.abspath(location)  # noqa: PTH100  (links keep their names)
    folders = (folder.partition("=") for folder in path.split("/")[:-1])
    values = {unquote(name): unquote(value) for name, equals, value in folders if name and equals}
    return {name: None if value in ("", _NO_PARTITION) else value for name, value in values.items()}


def define_flat(
    database: Connection,
    view: str,
    source: str,
    partition: Mapping[str, str | None],
    lists: Mapping[str, str],
    parsers: Mapping[str, str] | None = None,
    json_as_text: bool = False,
) -> dict[str, str]:
    """Define a view of the source with a column for each nested field and partition value, and return their types.

    A column of the source's own wins over those. Objects stay in the view, for logs.sql, but aren't returned.
    `parsers` has the SQL that parses each JSON column. `json_as_text` leaves all but list inputs as text.
    """
    parsers, separators = parsers or {}, {name.casefold(): separator for name, separator in lists.items()}
    names = database.sql(f"FROM {source}").columns
    values = [parsers.get(name) or quote_name(name) for name in names]
    own = dict(
        zip(
            names,
            zip(values, database.sql(f"SELECT {', '.join(values)} FROM {source}").types, strict=True),
            strict=True,
        )
    )
    added = {name: value for column, (sql, kind) in own.items() for name, value in _fields(column, sql, kind)}
    for name in own.keys() & added.keys() if parsers else ():  # some records have it flat, and others nested
        if own[name][1] == added[name][1]:
            own[name] = f"coalesce({own[name][0]}, {added[name][0]})", own[name][1]
    if json_as_text:
        texts = (name for name in parsers if name.casefold() not in separators)
        own |= {name: (f"{quote_name(name)} ->> '$'", DuckDBPyType("VARCHAR")) for name in texts}
    if partition:
        set_variables(database, **{f"{view}_partition": list(partition.values())})
    for index, name in enumerate(partition, 1):
        added.setdefault(name, (f"getvariable('{view}_partition')[{index}]::VARCHAR", DuckDBPyType("VARCHAR")))
    taken, columns = {name.casefold() for name in own}, dict(own)
    for name, value in added.items():
        if name.casefold() not in taken:
            taken.add(name.casefold())
            columns[name] = value
    for index, (name, (sql, kind)) in enumerate(columns.items()):
        if str(kind) == "JSON" and name.casefold() in separators:  # an array in some rows, and text in others
            set_variables(database, **{f"{view}_separator_{index}": separators[name.casefold()]})
            columns[name] = f"json_items({sql}, getvariable('{view}_separator_{index}'))", DuckDBPyType("VARCHAR[]")
    selected = ", ".join(f"{sql} AS {quote_name(name)}" for name, (sql, _) in columns.items())
    database.execute(f"CREATE OR REPLACE TEMP VIEW {view} AS SELECT {selected} FROM {source}")
    return {name: str(kind) for name, (_, kind) in columns.items() if not _members(kind)}


def _members(kind: DuckDBPyType) -> list[tuple[str, DuckDBPyType]]:
    """An object's fields, or the first element of a list of objects, such as OpenRTB's imp."""
    if kind.id == "list" and _members(kind.child):
        return [("0", kind.child)]
    return list(kind.children) if kind.id == "struct" else []  # type: ignore[arg-type]


def _fields(name: str, sql: str, kind: DuckDBPyType) -> Iterator[tuple[str, tuple[str, DuckDBPyType]]]:
    for position, (member, inner) in enumerate(_members(kind), 1):
        value = f"{sql}[1]" if kind.id == "list" else f"struct_extract_at({sql}, {position})"
        yield from (
            _fields(f"{name}.{member}", value, inner) if _members(inner) else [(f"{name}.{member}", (value, inner))]
        )


def is_list(kind: str) -> bool:
    """Whether a type is a list of single values. A JSON field has the type JSON if it is one in only some rows."""
    return kind == "JSON" or (kind.endswith("]") and is_single(kind[: kind.rindex("[")].replace("JSON", "VARCHAR")))


def is_single(kind: str) -> bool:
    return not kind.endswith("]") and not kind.startswith(("STRUCT", "MAP", "UNION", "VARIANT", "JSON"))


def find_column(name: str, columns: Iterable[str], location: str) -> str | None:
    """The file's spelling of a name: the same, or else the same but for letter case."""
    matches = [column for column in columns if column.casefold() == name.casefold()]
    if any(column.casefold() == f"{name.casefold()} (again)" for column in columns):
        raise LogError(f"{location}: two columns are named {name!r}")
    return name if name in matches else next(iter(matches), None)


def value_column(name: str, types: Mapping[str, str], location: str, may_be_list: bool = False) -> str | None:
    """As `find_column`, but a name that leads to an object, a map or an unwanted list is an error."""
    if (found := find_column(name, types, location)) is None:
        for column, kind in types.items():
            if column.casefold().startswith(f"{name.casefold()}."):
                raise LogError(f"{location}: {name!r} holds objects; name one of their fields, such as {column!r}")
            if name.casefold().startswith(f"{column.casefold()}.") and kind.startswith(("MAP", "VARIANT")):
                raise LogError(f"{location}: {column!r} is a map; take {name!r} out of it with logs.sql")
        return None
    kind = types[found]
    if is_list(kind) and not may_be_list:
        what = "JSON (in logs.sql, ->> gives text) or in some rows a list" if kind == "JSON" else "a list"
        raise LogError(f"{location}: {name!r} is {what}, not a single value; a list belongs under features.lists")
    if not is_list(kind) and not is_single(kind):
        what = "a map" if kind.startswith("MAP") else f"nested ({kind[:60]})"
        raise LogError(f"{location}: {name!r} is {what}; take single values or a list of them out of it with logs.sql")
    return found


def required_column(name: str, columns: Collection[str], location: str) -> str:
    if (found := find_column(name, columns, location)) is None:
        raise no_such_column(name, columns, location)
    return found


def no_such_column(name: str, columns: Iterable[str], location: str) -> LogError:
    columns = list(columns)
    listed = ", ".join(column[:40] for column in columns[:12]) + (", ..." if len(columns) > 12 else "")
    hint = did_you_mean(name, columns) or f" (its columns: {listed}; set logs.columns if it has no header)"
    return LogError(f"{location}: no column {name!r}{hint}")


def distinct_names(names: Iterable[str]) -> list[str]:
    """DuckDB needs names that aren't empty and that differ by more than case."""
    distinct: dict[str, str] = {}
    for position, name in enumerate(names):
        name = name or f"column{position}"
        while name.casefold() in distinct:
            name += " (again)"
        distinct[name.casefold()] = name
    return list(distinct.values())
