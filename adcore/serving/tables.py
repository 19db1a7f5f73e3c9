"""Reading the columns and rows of a table: an Arrow table, a pandas or Polars frame, or a dict of columns."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from adcore.arrow import is_arrow_column, pa
from adcore.errors import InputError
from adcore.features.inputs import input_errors
from adcore.serving.nested_fields import enclosing_key, nested_column
from adcore.serving.requests import Request, checked_request


def is_table(given: object) -> bool:
    """Return whether something has columns that can be read by name."""
    return hasattr(given, "keys") or hasattr(given, "columns")


def column_names(table: Any) -> list[str]:
    """Return a table's column names."""
    if hasattr(type(table), "column_names"):  # Arrow, whose `columns` are the values
        return list(table.column_names)
    if not is_table(table):
        raise InputError(f"expected an Arrow table, a frame or a dict of columns, not a {type(table).__name__}")
    return list(table.keys() if hasattr(table, "keys") else table.columns)


def read_columns(table: Any, wanted: Iterable[str]) -> dict[str, Any]:
    """Return some of a table's columns, which may be nested in others. Raise InputError unless they line up."""
    columns, lengths, names = {}, set(), set(column_names(table))
    for name in wanted:
        with input_errors(name):
            split = None if name in names else enclosing_key(name, names)
            columns[name] = column = nested_column(table[split[0]], split[1]) if split else table[name]
            if isinstance(column, str | bytes | Mapping | Set) or not hasattr(column, "__len__"):
                raise ValueError(f"expected a column of values, not one {type(column).__name__}")
            lengths.add(len(column))
    if len(lengths) > 1:
        raise InputError(f"the columns differ in length, from {min(lengths):,} to {max(lengths):,}")
    return columns


def as_rows(candidates: Any) -> Sequence[Request]:
    """Return candidates as a sequence of dicts, whether they came as that or as a table."""
    if isinstance(candidates, Sequence):
        return [row if type(row) is dict else checked_request(row) for row in candidates]
    return list(rows_in(read_columns(candidates, column_names(candidates))))


def rows_in(columns: Mapping[str, Any]) -> Iterable[Request]:
    """Return an iterable of dicts, one for each row of some columns of equal length."""
    scalars = []
    for name, column in columns.items():
        with input_errors(name):
            scalars.append(iter(_scalars(column)))
    return (dict(zip(columns, row, strict=True)) for row in zip(*scalars, strict=True))


def _scalars(column: Any) -> Any:
    """Return a column's values as an iterable of scalars, in which a float32 stays a float32.

    A Python float would lose the width, and with it the digits of the value's text.
    """
    if is_arrow_column(column):
        items = getattr(column.type, "value_type", column.type)
        if not pa.types.is_floating(items):
            return column.to_pylist()
        return (column.cast(items) if pa.types.is_dictionary(column.type) else column).to_numpy(zero_copy_only=False)
    if isinstance(column, np.ndarray) and column.dtype.kind == "M":
        return column.astype("datetime64[D]" if column.dtype == "datetime64[D]" else "datetime64[us]").tolist()
    if isinstance(column, np.ma.MaskedArray):
        return (None if value is np.ma.masked else value for value in column)
    kind = getattr(column, "dtype", "")
    if str(kind) == "List(Float32)":  # Polars
        return (items if items is None else items.to_numpy() for items in column)
    kind = kind.categories.dtype if str(kind) == "category" else kind  # type: ignore[union-attr]
    return np.asarray(column) if str(kind).lower() in ("float16", "float32") else column
