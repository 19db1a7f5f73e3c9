"""Reading the columns of a frame or an array by name, and telling their kinds from their types."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import issparse

from adcore.errors import InputError
from adcore.serving.batches import as_arrow_if_native
from adcore.serving.tables import column_names, is_table

_LIST_SEPARATOR = ","
"""The separator of a column of lists, which matters only if a request sends one as text."""


def columns_of(frame: Any, names: Sequence[str] | None = None) -> dict[str, Any]:
    """Return a table's columns by name. An array's columns get these `names`, or else x0, x1 and so on."""
    if issparse(frame):
        raise InputError("sparse input isn't supported: give the columns as they are logged, with no one-hot encoding")
    if hasattr(frame, "collect"):
        raise InputError(f"a {type(frame).__name__} is lazy: collect it first")
    if is_table(frame) and getattr(frame, "ndim", 2) == 2:
        own = column_names(frame)
        if repeated := [name for name in set(own) if own.count(name) > 1]:
            raise InputError(f"two columns are named {repeated[0]!r}")
        return {str(name): _bins_as_text(frame[name]) for name in own}
    array = frame if isinstance(frame, np.ndarray) else np.array(frame, object)
    if array.ndim != 2:
        raise InputError(f"expected a frame or a 2D array, not a {type(frame).__name__} of shape {array.shape}")
    if names and len(names) != array.shape[1]:
        raise InputError(f"X has {array.shape[1]} features, but Classifier is expecting {len(names)} features as input")
    return dict(zip(names or [f"x{index}" for index in range(array.shape[1])], array.T, strict=True))


def _bins_as_text(column: Any) -> Any:
    """Return a column as it is or, if it is of the intervals that `pandas.cut` makes, with those as text."""
    categories = getattr(getattr(column, "dtype", None), "categories", None)
    return column.cat.rename_categories(str) if hasattr(categories, "closed") else column


def features_by_type(columns: dict[str, Any]) -> dict[str, Any]:
    """Return the keys of [features] for these columns: floats and decimals are numeric, and lists are lists.

    Times and nested objects are left out. All the others are categorical, even integers, which in logs are mostly ids.
    """
    features: dict[str, Any] = {"categorical": [], "numeric": [], "lists": {}}
    for name, column in columns.items():
        kind = _arrow_type(column)
        if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
            features["numeric"].append(name)
        elif pa.types.is_list(kind) or pa.types.is_large_list(kind):
            features["lists"][name] = _LIST_SEPARATOR
        elif not (pa.types.is_temporal(kind) or pa.types.is_nested(kind)):
            features["categorical"].append(name)
    return features


def _arrow_type(column: Any) -> pa.DataType:
    """Return the Arrow type of a column. One of mixed Python values counts as text."""
    try:
        native = as_arrow_if_native(column)
        return (pa.array(column, from_pandas=True) if native is None else native).type
    except (pa.ArrowException, OverflowError):
        return pa.string()
