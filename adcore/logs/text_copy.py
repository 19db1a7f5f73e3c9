"""Writing the staged copy of regular delimited text, whose inputs go from Arrow's parser straight to its writer.

DuckDB works out only the other canonical columns, by the same query as for any file.
"""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from adcore.logs.columns import distinct_names, find_column, partition_values
from adcore.logs.database import Connection, quote_name
from adcore.logs.formats.regular_text import DelimitedText, IrregularTextError
from adcore.logs.schema import LogSchema


def copy_regular_text(
    cursor: Connection, text: DelimitedText, schema: LogSchema, types: Mapping[str, str], location: str, path: Path
) -> int:
    """Write a file's canonical rows as Parquet and return their number, or return 0 if DuckDB has to do it."""
    chunks = _canonical_chunks(cursor, text, schema, types, location)
    try:
        if (first := next(chunks, None)) is None:
            return 0
        repetitive = [name for name in first.column_names if name not in ("time", "key")]
        options = {"use_dictionary": repetitive, "write_statistics": ["time"], "store_schema": False}
        with pq.ParquetWriter(path, first.schema, **options) as writer, ThreadPoolExecutor(1) as background:
            rows, writing = len(first), background.submit(writer.write_table, first)
            del first
            for chunk in chunks:
                writing.result()
                rows, writing = rows + len(chunk), background.submit(writer.write_table, chunk)
            writing.result()
    except IrregularTextError:
        return 0
    return rows


def _canonical_chunks(
    cursor: Connection, text: DelimitedText, schema: LogSchema, types: Mapping[str, str], location: str
) -> Iterator[pa.Table]:
    """Yield a file's canonical rows, chunk by chunk. `types` has the file's columns and its path's partition values."""
    found = {name: column for name in schema.dialect.expected if (column := find_column(name, types, location))}
    inputs = {alias: found[column.name] for alias, column in schema.aliases.items() if column.name in found}
    in_path = {name: value for name, value in partition_values(location).items() if name not in text.names}
    constants = {name: pa.scalar(value, pa.string()) for name, value in in_path.items() if name in found.values()}
    number = distinct_names([*types, "number"])[-1]
    time = found[schema.time]
    others = [column for name, column in found.items() if name in (schema.key, schema.label, schema.count, schema.rate)]
    for parsed in text.read([name for name in text.names if name in found.values()] or text.names):
        chunk = dict(zip(parsed.column_names, parsed.columns, strict=True))
        # DuckDB needs the inputs only to tell whether a row without a time is blank.
        has_times = time in chunk and not chunk[time].null_count
        chunk |= {name: pa.repeat(value, len(parsed)) for name, value in constants.items()}
        given = {name: column for name, column in chunk.items() if name in (time, *others) or not has_times}
        given_types = dict.fromkeys(given, "VARCHAR")
        if has_times and time not in others and (parsed_times := _parse_times(given[time], schema)):
            given[time], given_types[time] = parsed_times
        cursor.register("text_chunk", pa.table(given | {number: np.arange(len(parsed))}))
        extra = f", {quote_name(number)} AS number"
        query = schema.canonical_query("text_chunk", given_types, location, extra)
        rows = cursor.sql(
            f"SELECT * EXCLUDE ({', '.join(inputs)}) FROM ({query})" if inputs else query
        ).to_arrow_table()
        cursor.unregister("text_chunk")
        assert np.array_equal(rows["number"], np.arange(len(parsed))), "DuckDB keeps the rows in order"
        worked_out = {name: rows[name] for name in rows.column_names if name != "number"}
        yield pa.table(worked_out | {alias: chunk[name] for alias, name in inputs.items()})


def _parse_times(texts: pa.ChunkedArray, schema: LogSchema) -> tuple[pa.ChunkedArray, str] | None:
    """Return times as timestamps, with their DuckDB type, if all are strict ISO 8601 and either in UTC or with offsets.

    DuckDB takes many times as long, since it allows for every zone and spelling.
    """
    # Arrow would take a time that was cut short after its hour.
    if schema.time_format or not pc.all(pc.equal(pc.find_substring(texts, ":"), len("yyyy-mm-dd hh"))).as_py():
        return None
    zones = {"TIMESTAMP WITH TIME ZONE": "UTC", **({"TIMESTAMP": None} if schema.inputs.timezone == "UTC" else {})}
    for sql_type, zone in zones.items():
        with suppress(pa.ArrowInvalid):
            texts[:1].cast(pa.timestamp("us", zone))  # a cast goes on after it fails, and slowly
            return texts.cast(pa.timestamp("us", zone)), sql_type
    return None
