"""Reading a Parquet file as a DuckDB view."""

from collections.abc import Iterator

from duckdb import list_type, struct_type
from duckdb.sqltypes import DuckDBPyType

from adcore.logs.database import Connection, load_query, quote_name


def define_parquet(database: Connection, view: str) -> None:
    """Define a view of the Parquet file that the variable `<view>_file` names, with INT96 timestamps as UTC.

    INT96, which Spark writes, is an instant in UTC, but DuckDB takes it for a local time.
    """
    are_int96 = [is_int96 for (is_int96,) in database.execute(load_query("parquet_times", view=view)).fetchall()]
    database.execute(load_query("read_parquet", view=view, columns="*"))
    if any(are_int96):
        stored, remaining = database.sql(f"FROM {view}"), iter(are_int96)
        columns = (
            f"{_int96_as_utc(quote_name(name), sql_type, remaining)} AS {quote_name(name)}"
            for name, sql_type in zip(stored.columns, stored.types, strict=True)
        )
        database.execute(load_query("read_parquet", view=view, columns=", ".join(columns)))


def _int96_as_utc(value: str, sql_type: DuckDBPyType, are_int96: Iterator[bool]) -> str:
    """Return SQL for `value` in which every INT96 timestamp, at any depth, is read as UTC.

    `are_int96` has a flag for each TIMESTAMP in the schema, depth first, and is consumed.
    """
    if sql_type.id == "timestamp":
        return f"make_timestamptz(epoch_us({value}))" if next(are_int96, False) else value
    if sql_type.id not in ("list", "struct", "map") or "TIMESTAMP" not in str(sql_type):
        return value
    if sql_type.id == "list":
        return f"list_transform({value}, lambda item: {_int96_as_utc('item', sql_type.child, are_int96)})"
    if sql_type.id == "map":
        entries = list_type(struct_type(dict(sql_type.children)))  # type: ignore[arg-type]
        return f"map_from_entries({_int96_as_utc(f'map_entries({value})', entries, are_int96)})"
    fields = (
        f"{quote_name(name)} := {_int96_as_utc(f'struct_extract_at({value}, {position})', inner, are_int96)}"  # type: ignore[arg-type]
        for position, (name, inner) in enumerate(sql_type.children, 1)
    )
    return f"CASE WHEN {value} IS NOT NULL THEN struct_pack({', '.join(fields)}) END"
