"""Verifying that a cached day's files are still as they were written."""

import numpy as np
import pyarrow as pa

from adcore import memory
from adcore.days.cache_keys import day_content
from adcore.days.contingency import ContingencyTable, level_key, read_tables
from adcore.days.day import FILES, RAW_SAMPLE, SHARD, TABLES, Day
from adcore.features.inputs import Input, Inputs, hash_column
from adcore.logs.checksums import matches_checksum, write_checksum
from adcore.logs.schema import LogSchema

_ROUNDING_TOLERANCE = 1e-6
"""The relative error allowed in a table's negatives. Higher misses damage; lower takes rounding for damage."""


def is_intact(day: Day, schema: LogSchema) -> bool:
    """Return whether the day's files match their checksums.

    Release 0.1.0 wrote none. A day without them is checked against its own record instead, and then gets them.
    """
    matches = {day.folder / name: matches_checksum(day.folder / name) for name in FILES}
    if False in matches.values():
        return False
    unrecorded = [path for path, match in matches.items() if match is None]
    if unrecorded and not _is_consistent(day, schema):
        return False
    for path in unrecorded:
        write_checksum(path)
    return True


def _is_consistent(day: Day, schema: LogSchema) -> bool:
    """Return whether a day's files agree with its record, for a day without checksums.

    The content digest covers the shard. The tables and the raw sample can be tested only for what every day satisfies.
    """
    columns = {column.name: column for column in schema.aliases.values()}
    try:
        tables = read_tables(pa.py_buffer(memory.map_file(day.folder / TABLES)))
        raw_sample = pa.ipc.open_file(pa.py_buffer(memory.map_file(day.folder / RAW_SAMPLE))).read_all()
        return (
            day_content(day, day.folder / SHARD) == day.content
            and tables.keys() == columns.keys()
            and all(_table_is_consistent(tables[name], column, day, schema) for name, column in columns.items())
            and _raw_sample_is_consistent(raw_sample, tables, day, schema.inputs)
        )
    except (OSError, ValueError, LookupError, TypeError, pa.ArrowException):  # all come of reading damaged Arrow
        return False


def _table_is_consistent(table: ContingencyTable, column: Input, day: Day, schema: LogSchema) -> bool:
    """Return whether a contingency table has sorted levels, possible counts, and texts that hash to their levels."""
    levels, rows, positives, negatives, texts = table
    texts.validate(full=True)
    named = texts.is_valid().to_numpy(zero_copy_only=False)
    # Each logged negative stands for at least itself, and for exactly 1 / rate unless the rate is a column.
    constant = not isinstance(schema.rate, str)
    excess = negatives * (float(schema.rate) if constant else 1.0) - (rows - positives)
    return bool(
        bool(len(levels)) == bool(day.rows)
        and np.all(levels[1:] > levels[:-1])
        and np.all(rows >= np.maximum(positives, 1))
        and np.all((-np.abs(excess) if constant else excess) >= -_ROUNDING_TOLERANCE * rows)
        and (not _has_every_row(table, column, day) or positives.sum() == day.positives)
        and np.array_equal(hash_column(texts.drop_null(), level_key(column, schema.inputs)), levels[named])
    )


def _raw_sample_is_consistent(
    raw_sample: pa.Table, tables: dict[str, ContingencyTable], day: Day, inputs: Inputs
) -> bool:
    """Return whether a day's raw sample has the right columns, can be encoded, and has only levels in the tables."""
    raw_sample.validate(full=True)
    if set(raw_sample.column_names) != set(inputs.names) or bool(len(raw_sample)) != bool(day.rows):
        return False
    # Where a name is read in two ways, the raw sample has the values of only one.
    names = [column.name for column in inputs.columns]
    for column in (column for column in inputs.columns if names.count(column.name) == 1):
        encoded = inputs.encode(column, raw_sample[column.name].combine_chunks())
        counted = column.kind == "category" and _has_every_row(tables[column.name], column, day)
        if counted and not np.isin(encoded, tables[column.name].levels).all():
            return False
    return True


def _has_every_row(table: ContingencyTable, column: Input, day: Day) -> bool:
    """Return whether a contingency table counts each of the day's rows exactly once.

    A table may lack its rarest levels, and a list's table counts a row once for each item.
    """
    return column.kind != "list" and bool(table.rows.sum() == day.rows)
