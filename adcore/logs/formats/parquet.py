"""A Parquet file as a view."""

from collections.abc import Iterator

from duckdb import list_type, struct_type
from duckdb.sqltypes import DuckDBPyType

from adcore.logs.database import Connection, load_query, quote_name


def define_parquet(database: Connection, view: str) -> None:
    """INT96, which Spark writes, is an instant in UTC. DuckDB takes it for a local time."""
    are_int96 = [each for (each,) in database.execute(load_query("parquet_times", view=view)).fetchall()]
    database.execute(load_query("read_parquet", view=view, columns="*"))
    if any(are_int96):
        stored, remaining = database.sql(f"FROM {view}"), iter(are_int96)
        columns = (
            f"{_with_instants(quote_name(name), kind, remaining)} AS {quote_name(name)}"
            for name, kind in zip(stored.columns, stored.types, strict=True)
        )
        database.execute(load_query("read_parquet", view=view, columns=", ".join(columns)))


def _with_instants(value: str, kind: DuckDBPyType, are_int96: Iterator[bool]) -> str:
    """`are_int96` has an entry for each TIMESTAMP in the schema, depth first."""
    if kind.id == "timestamp":
        return f"make_timestamptz(epoch_us({value}))" if next(are_int96, False) else value
    if kind.id not in ("list", "struct", "map") or "TIMESTAMP" not in str(kind):
        return value
    if kind.id == "list":
        return f"list_transform({value}, lambda item: {_with_instants('item', kind.child, are_int96)})"
    if kind.id == "map":
        entries = list_type(struct_type(dict(kind.children)))  # type: ignore[arg-type]
        return f"map_from_entries({_with_instants(f'map_entries({value})', entries, are_int96)})"
    fields = (
        f"{quote_name(name)} := {_with_instants(f'struct_extract_at({value}, {position})', inner, are_int96)}"  # type: ignore[arg-type]
        for position, (name, inner) in enumerate(kind.children, 1)
    )
    return f"CASE WHEN {value} IS NOT NULL THEN struct_pack({', '.join(fields)}) END"
