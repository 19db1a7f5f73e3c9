"""Scoring a table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from adcore.compiled import Floats, thread_map
from adcore.errors import InputError
from adcore.features.inputs import Input, Inputs, input_errors
from adcore.model.model import Model, probabilities
from adcore.serving.nested_fields import enclosing_key, nested_column
from adcore.serving.requests import absent_input

_PIECE_ROWS = 1 << 15
_TYPES = {"number": pa.float64(), "list": pa.large_list(pa.large_string()), "time": pa.timestamp("us", "UTC")}


def column_names(table: Any) -> list[str]:
    if isinstance(table, pa.Table | pa.RecordBatch):
        return list(table.schema.names)
    if not hasattr(table, "keys"):
        raise InputError(f"expected an Arrow table, a pandas frame or a dict of columns, not a {type(table).__name__}")
    return list(table.keys())


def _as_arrow(table: Any, inputs: Inputs, wanted: Mapping[str, Input]) -> pa.Table:
    columns, names = {}, set(column_names(table))
    for name, column in wanted.items():
        with input_errors(name):
            split = None if name in names else enclosing_key(name, names)
            columns[name] = _column(nested_column(table[split[0]], split[1]) if split else table[name], column, inputs)
    if len(lengths := set(map(len, columns.values()))) > 1:
        raise InputError(f"the columns differ in length, from {min(lengths):,} to {max(lengths):,}")
    return pa.table(columns)


def score_table(model: Model, table: Any) -> Floats:
    names = column_names(table)
    names += [name for name in model.inputs.names if enclosing_key(name, names)]
    if not set(model.inputs.names) <= set(names):
        raise absent_input(model.inputs.names, names)
    used = {factor.input.name: factor.input for factor in model.factors}
    arrow = _as_arrow(table, model.inputs, used or {model.inputs.columns[0].name: model.inputs.columns[0]})

    def score(start: int) -> Floats:
        piece = arrow.slice(start, _PIECE_ROWS)
        encoded = {c.encoded_name: model.inputs.encode(c, _whole(piece[name])) for name, c in used.items()}
        return probabilities(model.scores(encoded, len(piece)))

    return np.concatenate([np.empty(0), *thread_map(score, range(0, len(arrow), _PIECE_ROWS))])


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _column(given: Any, column: Input, inputs: Inputs) -> pa.Array | pa.ChunkedArray:
    if isinstance(given, pa.Array | pa.ChunkedArray):
        return given
    if isinstance(given, str | bytes) or not hasattr(given, "__len__"):
        raise ValueError(f"expected a column of values, not one {type(given).__name__}")
    if str(getattr(given, "dtype", "object")) != "object":
        try:
            return pa.array(given, from_pandas=True)
        except pa.ArrowException:  # a pandas category of mixed types
            pass
    # Arrow would find a common type for mixed Python values, and change some of them.
    read = inputs.reader(column)
    if column.kind == "category":
        return pa.array([value if type(value) is str else read(value) for value in given], pa.large_string())
    return pa.array(list(map(read, given)), _TYPES[column.kind])


def encode_columns(inputs: Inputs, table: Any) -> dict[str, pa.Array]:
    """Every input of a small table, by `Input.encoded_name`."""
    arrow = _as_arrow(table, inputs, {column.name: column for column in inputs.columns})
    return {column.encoded_name: inputs.encode(column, _whole(arrow[column.name])) for column in inputs.columns}
