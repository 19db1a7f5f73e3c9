"""Scoring a table of requests: column by column with Arrow, and as rows where that isn't installed."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np

from adcore.arrow import HAS_ARROW, is_arrow_column, pa
from adcore.compiled import Floats, thread_map
from adcore.features.factors import factor_levels
from adcore.features.inputs import VALUE_ERRORS, Input, Inputs, input_errors
from adcore.model.model import Model, probabilities
from adcore.serving.input_sample import InputSample, one_level_each
from adcore.serving.nested_fields import enclosing_key
from adcore.serving.ranking import FeatureSplit
from adcore.serving.requests import absent_input
from adcore.serving.tables import column_names, read_columns, rows_in

_BATCH_ROWS = 1 << 15
"""The rows that a thread scores at a time. More spread the overhead, but use more memory and share out less evenly."""
_ROWS_WITHOUT_ARROW = 1 << 10
"""The rows that are made into dicts at a time. More take more memory; fewer spread the overhead less."""


def score_table(model: Model, table: Any, sample: InputSample | None = None) -> Floats:
    """Return the model's probability for each row of a table. Raise InputError if the table lacks an input.

    `sample` may take some of the rows.
    """
    names = column_names(table)
    names += [name for name in model.inputs.names if enclosing_key(name, names)]
    if not set(model.inputs.names) <= set(names):
        raise absent_input(model.inputs.names, names)
    used = {factor.input.name: factor.input for factor in model.factors}
    score = _score_columns if HAS_ARROW else _score_rows
    parts = score(model, table, used or {model.inputs.columns[0].name: model.inputs.columns[0]}, sample)
    return np.concatenate([np.empty(0), *parts])


def _score_columns(model: Model, table: Any, used: Mapping[str, Input], sample: InputSample | None) -> list[Floats]:
    """Return the probabilities of a table's rows in parts, each scored by a thread as Arrow columns."""
    arrow = as_arrow(table, model.inputs, used)

    def score(start: int) -> Floats:
        batch = arrow.slice(start, _BATCH_ROWS)
        encoded = {
            column.encoded_name: model.inputs.encode(column, _single_array(batch[name]))
            for name, column in used.items()
        }
        factors = factor_levels(model.factors, encoded, model.inputs.timezone)
        if sample and factors and len(rows := sample.wanted_rows(len(batch))):
            sample.add(tuple(factors), np.column_stack([one_level_each(each, rows) for each in factors.values()]))
        return probabilities(model.scores_of_levels(factors, len(batch)))

    return thread_map(score, range(0, len(arrow), _BATCH_ROWS))


def _score_rows(model: Model, table: Any, used: Mapping[str, Input], sample: InputSample | None) -> list[Floats]:
    """Return the probabilities of a table's rows in parts, each ranked as candidates that need no context."""
    requests, parts = iter(rows_in(read_columns(table, used))), []
    split, unused = FeatureSplit(model, None, frozenset(used)), dict.fromkeys(model.inputs.names)
    while batch := list(islice(requests, _ROWS_WITHOUT_ARROW)):
        hashed = split.prepare(batch, {})
        if sample:
            sample.add(split.candidate.names, hashed.levels_of(sample.wanted_rows(len(batch))))
        parts.append(hashed.rank(unused))
    return parts


def as_arrow(table: Any, inputs: Inputs, wanted: Mapping[str, Input]) -> pa.Table:
    """Return the wanted inputs of any kind of table as an Arrow table, with a column for each nested input too."""
    columns = {}
    for name, given in read_columns(table, wanted).items():
        with input_errors(name):
            columns[name] = _arrow_column(given, wanted[name], inputs)
    return pa.table(columns)


def _single_array(column: pa.ChunkedArray) -> pa.Array:
    """Return a chunked column as one array, copying only if it has several chunks."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _arrow_column(given: Any, column: Input, inputs: Inputs) -> pa.Array | pa.ChunkedArray:
    """Convert one input's values, such as a list, a NumPy array or a pandas series, to an Arrow column."""
    if (arrow := as_arrow_if_native(given)) is not None:
        return arrow
    if str(getattr(given, "dtype", "object")) != "object":
        try:
            return pa.array(given, from_pandas=True)
        except VALUE_ERRORS:  # such as a pandas category of mixed types
            pass
    # Arrow would find a common type for mixed Python values, and change some of them.
    read = inputs.reader(column)
    if column.kind == "category":
        return pa.array([value if type(value) is str else read(value) for value in given], pa.large_string())
    types = {"number": pa.float64(), "list": pa.large_list(pa.large_string()), "time": pa.timestamp("us", "UTC")}
    return pa.array(list(map(read, given)), types[column.kind])


def as_arrow_if_native(given: Any) -> pa.Array | pa.ChunkedArray | None:
    """Return a column that is in Arrow's memory already, as Arrow's own and Polars' are, or else None."""
    is_arrow = is_arrow_column(given)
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
