"""Looking up a file's columns by name, including the fields of nested objects and Hive partition values in its path."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from urllib.parse import unquote

from duckdb.sqltypes import DuckDBPyType

from adcore.errors import LogError, did_you_mean
from adcore.locations import is_s3
from adcore.logs.database import Connection, quote_name, set_variables

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
"""Hive's spelling of a null partition value."""


def partition_values(location: str) -> dict[str, str | None]:
    """Return the values of a path's Hive-style name=value folders, by name. If a name repeats, the inner wins."""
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
    """Define `view` as `source` plus a column for each nested field and partition value, and return the column types.

    The source's own column wins over an added column of the same name. Objects stay in the view, for logs.sql, but
    aren't returned. `lists` has each list input's separator, and `parsers` the SQL that parses each JSON column.
    `json_as_text` leaves JSON columns as text, except for list inputs.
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
    added = {
        name: value for column, (sql, sql_type) in own.items() for name, value in _leaf_fields(column, sql, sql_type)
    }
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
    for index, (name, (sql, sql_type)) in enumerate(columns.items()):
        if str(sql_type) == "JSON" and name.casefold() in separators:  # an array in some rows, and text in others
            set_variables(database, **{f"{view}_separator_{index}": separators[name.casefold()]})
            columns[name] = f"json_items({sql}, getvariable('{view}_separator_{index}'))", DuckDBPyType("VARCHAR[]")
    selected = ", ".join(f"{sql} AS {quote_name(name)}" for name, (sql, _) in columns.items())
    database.execute(f"CREATE OR REPLACE TEMP VIEW {view} AS SELECT {selected} FROM {source}")
    return {name: str(sql_type) for name, (_, sql_type) in columns.items() if not _members(sql_type)}


def _members(sql_type: DuckDBPyType) -> list[tuple[str, DuckDBPyType]]:
    """Return the names and types of a struct's fields, or nothing for a type without fields.

    A list of structs, such as OpenRTB's imp, has one member: its first element, named "0".
    """
    if sql_type.id == "list" and _members(sql_type.child):
        return [("0", sql_type.child)]
    return list(sql_type.children) if sql_type.id == "struct" else []  # type: ignore[arg-type]


def _leaf_fields(name: str, sql: str, sql_type: DuckDBPyType) -> Iterator[tuple[str, tuple[str, DuckDBPyType]]]:
    """Yield the dotted name, SQL expression and type of each leaf field of a nested column."""
    for position, (member, inner) in enumerate(_members(sql_type), 1):
        value = f"{sql}[1]" if sql_type.id == "list" else f"struct_extract_at({sql}, {position})"
        yield from (
            _leaf_fields(f"{name}.{member}", value, inner)
            if _members(inner)
            else [(f"{name}.{member}", (value, inner))]
        )


def is_list(sql_type: str) -> bool:
    """Return whether a DuckDB type is a list of scalars.

    JSON counts, being the type of a field that is sometimes a list.
    """
    return sql_type == "JSON" or (
        sql_type.endswith("]") and is_scalar(sql_type[: sql_type.rindex("[")].replace("JSON", "VARCHAR"))
    )


def is_scalar(sql_type: str) -> bool:
    """Return whether a DuckDB type is a scalar, and not a list, struct, map or other nested type."""
    return not sql_type.endswith("]") and not sql_type.startswith(("STRUCT", "MAP", "UNION", "VARIANT", "JSON"))


def find_column(name: str, columns: Iterable[str], location: str) -> str | None:
    """Return the file's spelling of a column name, or None.

    Case is ignored, and a name that two columns have raises.
    """
    spellings = _spellings(tuple(columns))
    if f"{name.casefold()} (again)" in spellings:
        raise LogError(f"{location}: two columns are named {name!r}")
    matches = spellings.get(name.casefold(), [])
    return name if name in matches else next(iter(matches), None)


@lru_cache(16)
def _spellings(columns: tuple[str, ...]) -> dict[str, list[str]]:
    """Return the columns by their case-folded names. It is cached, since each of a wide file's columns is looked up."""
    spellings: dict[str, list[str]] = {}
    for column in columns:
        spellings.setdefault(column.casefold(), []).append(column)
    return spellings


def value_column(name: str, types: Mapping[str, str], location: str, may_be_list: bool = False) -> str | None:
    """Return the file's spelling of a column name, or None, and raise if the column isn't usable as a value.

    Objects and maps are never usable, and a list only with `may_be_list`.
    """
    if (found := find_column(name, types, location)) is None:
        for column, sql_type in types.items():
            if column.casefold().startswith(f"{name.casefold()}."):
                raise LogError(f"{location}: {name!r} holds objects; name one of their fields, such as {column!r}")
            if name.casefold().startswith(f"{column.casefold()}.") and sql_type.startswith(("MAP", "VARIANT")):
                raise LogError(f"{location}: {column!r} is a map; take {name!r} out of it with logs.sql")
        return None
    sql_type = types[found]
    if is_list(sql_type) and not may_be_list:
        what = "JSON (in logs.sql, ->> gives text) or in some rows a list" if sql_type == "JSON" else "a list"
        raise LogError(f"{location}: {name!r} is {what}, not a single value; a list belongs under features.lists")
    if not is_list(sql_type) and not is_scalar(sql_type):
        what = "a map" if sql_type.startswith("MAP") else f"nested ({sql_type[:60]})"
        raise LogError(f"{location}: {name!r} is {what}; take single values or a list of them out of it with logs.sql")
    return found


def required_column(name: str, columns: Collection[str], location: str) -> str:
    """Return the file's spelling of a column name, or raise if the file has no such column."""
    if (found := find_column(name, columns, location)) is None:
        raise no_such_column(name, columns, location)
    return found


def no_such_column(name: str, columns: Iterable[str], location: str) -> LogError:
    """Return the error for a missing column, with a likely spelling or else a list of the file's columns."""
    columns = list(columns)
    listed = ", ".join(column[:40] for column in columns[:12]) + (", ..." if len(columns) > 12 else "")
    hint = did_you_mean(name, columns) or f" (its columns: {listed}; set logs.columns if it has no header)"
    return LogError(f"{location}: no column {name!r}{hint}")


def distinct_names(names: Iterable[str]) -> list[str]:
    """Return the column names made non-empty and unique whatever their case, as DuckDB needs.

    An empty name becomes column0, column1 and so on, by its position. A repeat gets the suffix " (again)".
    """
    distinct: dict[str, str] = {}
    for position, name in enumerate(names):
        name = name or f"column{position}"
        while name.casefold() in distinct:
            name += " (again)"
        distinct[name.casefold()] = name
    return list(distinct.values())
