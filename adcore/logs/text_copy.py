"""Writing the staged copy of regular delimited text, whose inputs go from Arrow's parser straight to its writer.

DuckDB works out only the other canonical columns, by the same query as for any file.
"""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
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
    essential = {found.get(name) for name in (schema.time, schema.key, schema.label, schema.count, schema.rate)}
    for parsed in text.read([name for name in text.names if name in found.values()] or text.names):
        chunk = dict(zip(parsed.column_names, parsed.columns, strict=True))
        # DuckDB needs the inputs only to tell whether a row without a time is blank.
        has_times = found[schema.time] in chunk and not chunk[found[schema.time]].null_count
        chunk |= {name: pa.repeat(value, len(parsed)) for name, value in constants.items()}
        given = {name: column for name, column in chunk.items() if name in essential or not has_times}
        cursor.register("text_chunk", pa.table(given | {number: np.arange(len(parsed))}))
        extra = f", {quote_name(number)} AS number"
        query = schema.canonical_query("text_chunk", dict.fromkeys(given, "VARCHAR"), location, extra)
        rows = cursor.sql(
            f"SELECT * EXCLUDE ({', '.join(inputs)}) FROM ({query})" if inputs else query
        ).to_arrow_table()
        cursor.unregister("text_chunk")
        assert np.array_equal(rows["number"], np.arange(len(parsed))), "DuckDB keeps the rows in order"
        others = {name: rows[name] for name in rows.column_names if name != "number"}
        yield pa.table(others | {alias: chunk[name] for alias, name in inputs.items()})
