"""Scoring a table of requests: an Arrow table, a pandas or Polars frame, or a dict of columns."""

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

_BATCH_ROWS = 1 << 15
"""The rows that a thread scores at a time. More spread the overhead, but use more memory and share out less evenly."""
_ARROW_TYPES = {"number": pa.float64(), "list": pa.large_list(pa.large_string()), "time": pa.timestamp("us", "UTC")}


def column_names(table: Any) -> list[str]:
    """Return the column names of an Arrow table, a pandas or Polars frame, or a dict of columns."""
    if isinstance(table, pa.Table | pa.RecordBatch):
        return list(table.schema.names)
    if not is_table(table):
        raise InputError(f"expected an Arrow table, a frame or a dict of columns, not a {type(table).__name__}")
    return list(table.keys() if hasattr(table, "keys") else table.columns)


def is_table(given: object) -> bool:
    """Return whether something has columns that can be read by name."""
    return hasattr(given, "keys") or hasattr(given, "columns")


def as_arrow(table: Any, inputs: Inputs, wanted: Mapping[str, Input]) -> pa.Table:
    """Return the wanted inputs of any kind of table as an Arrow table, with a column for each nested input too."""
    columns, names = {}, set(column_names(table))
    for name, column in wanted.items():
        with input_errors(name):
            split = None if name in names else enclosing_key(name, names)
            columns[name] = _arrow_column(
                nested_column(table[split[0]], split[1]) if split else table[name], column, inputs
            )
    if len(lengths := set(map(len, columns.values()))) > 1:
        raise InputError(f"the columns differ in length, from {min(lengths):,} to {max(lengths):,}")
    return pa.table(columns)


def score_table(model: Model, table: Any) -> Floats:
    """Return the model's probability for each row of a table. Raise InputError if the table lacks an input."""
    names = column_names(table)
    names += [name for name in model.inputs.names if enclosing_key(name, names)]
    if not set(model.inputs.names) <= set(names):
        raise absent_input(model.inputs.names, names)
    used = {factor.input.name: factor.input for factor in model.factors}
    arrow = as_arrow(table, model.inputs, used or {model.inputs.columns[0].name: model.inputs.columns[0]})

    def score(start: int) -> Floats:
        batch = arrow.slice(start, _BATCH_ROWS)
        encoded = {
            column.encoded_name: model.inputs.encode(column, _single_array(batch[name]))
            for name, column in used.items()
        }
        return probabilities(model.scores(encoded, len(batch)))

    return np.concatenate([np.empty(0), *thread_map(score, range(0, len(arrow), _BATCH_ROWS))])


def _single_array(column: pa.ChunkedArray) -> pa.Array:
    """Return a chunked column as one array, copying only if it has several chunks."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _arrow_column(given: Any, column: Input, inputs: Inputs) -> pa.Array | pa.ChunkedArray:
    """Convert one input's values, such as a list, a NumPy array or a pandas series, to an Arrow column."""
    if (arrow := as_arrow_if_native(given)) is not None:
        return arrow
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
    return pa.array(list(map(read, given)), _ARROW_TYPES[column.kind])


def as_arrow_if_native(given: Any) -> pa.Array | pa.ChunkedArray | None:
    """Return a column that is in Arrow's memory already, as Arrow's own and Polars' are, or else None."""
    is_arrow = isinstance(given, pa.Array | pa.ChunkedArray)
    if not (is_arrow or hasattr(given, "to_arrow")):
        return None
    column = given if is_arrow else given.to_arrow()
    return column if (plain := _without_views(column.type)) == column.type else column.cast(plain)


def _without_views(kind: pa.DataType) -> pa.DataType:
    """Return a type with plain strings for string views, from which Arrow can't take rows."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _without_views(kind.value_type), kind.ordered)
    if pa.types.is_large_list(kind):
        return pa.large_list(_without_views(kind.value_type))
    return pa.large_string() if kind == pa.string_view() else kind


def encode_columns(inputs: Inputs, table: Any) -> dict[str, pa.Array]:
    """Encode every input of a small table, and return the columns by `Input.encoded_name`."""
    arrow = as_arrow(table, inputs, {column.name: column for column in inputs.columns})
    return {column.encoded_name: inputs.encode(column, _single_array(arrow[column.name])) for column in inputs.columns}
