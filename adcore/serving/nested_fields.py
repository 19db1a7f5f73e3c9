"""Inputs such as `device.os` or `imp.0.bidfloor`, in requests and tables that hold them nested.

A key with the very name wins. The outermost object must be there, but what it lacks is no value, as in the logs:
OpenRTB leaves out the fields that it doesn't know.
"""

from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from adcore.arrow import is_arrow_column, pa, pc
from adcore.features.inputs import VALUE_ERRORS, input_errors
from adcore.features.values import as_text

ABSENT: Any = object()
"""Stands for a field that its object lacks, as opposed to one that is None."""


@lru_cache(4096)
def name_splits(name: str) -> tuple[tuple[str, str], ...]:
    """Return each way to split a dotted name into an object and a field of it, the longest object first."""
    return tuple((name[:at], name[at + 1 :]) for at in reversed(range(len(name))) if name[at] == ".")


def enclosing_key(name: str, keys: Container[str]) -> tuple[str, str] | None:
    """Return the longest key that is a dotted prefix of a name, and the rest of the name.

    None if there is no such key.
    """
    for split in name_splits(name):
        if split[0] in keys:
            return split
    return None


def nested_fields(request: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Return the value of each of these dotted names that a request has nested. A field that is lacking is ABSENT."""
    found = {}
    for name in names:
        if name not in request and (split := enclosing_key(name, request)):
            try:
                found[name] = _lookup(request[split[0]], split[1])
            except VALUE_ERRORS:
                with input_errors(name):
                    raise
    return found


def flatten_request(request: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Return a copy of a request, with a flat key for each of these dotted names that it has nested."""
    return {
        **request,
        **{name: None if value is ABSENT else value for name, value in nested_fields(request, names).items()},
    }


def _lookup(value: Any, name: str) -> Any:
    """Return the value at a dotted path within nested dicts and lists, or ABSENT if there is none."""
    if type(value) is dict or isinstance(value, Mapping):
        if name in value:
            return value[name]
        split = enclosing_key(name, value)
        return _lookup(value[split[0]], split[1]) if split else ABSENT
    index, _, rest = name.partition(".")
    if isinstance(value, list | tuple | np.ndarray):
        if index.isdecimal() and int(index) < len(value):
            return _lookup(value[int(index)], rest) if rest else value[int(index)]
        if index.isdecimal() or not len(value):
            return ABSENT
    with suppress(ValueError):
        if not as_text(value):
            return ABSENT
    raise ValueError(f"expected an object with the field {name!r}, not a {type(value).__name__}")


def nested_column(column: Any, name: str) -> Any:
    """Return the column of values at a dotted path within a column of objects or lists."""
    if is_arrow_column(column):
        return _nested_arrow_column(column, name)
    if isinstance(column, Mapping):  # a dict of columns may be nested itself
        if (found := _lookup(column, name)) is ABSENT:
            raise ValueError(f"the dict of columns has no {name!r}")
        return found
    return [None if (found := _lookup(value, name)) is ABSENT else found for value in column]


def _nested_arrow_column(column: Any, name: str) -> Any:
    """Return the column of values at a dotted path within an Arrow column."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if isinstance(column, pa.StructArray):
        fields = column.type.names
        if name in fields:
            return pc.struct_field(column, [fields.index(name)])
        split = enclosing_key(name, fields)
        return (
            nested_column(pc.struct_field(column, [fields.index(split[0])]), split[1])
            if split
            else pa.nulls(len(column))
        )
    index, _, rest = name.partition(".")
    if isinstance(column, pa.ListArray | pa.LargeListArray) and index.isdecimal():
        lacking = pc.list_value_length(column).fill_null(0).to_numpy() <= int(index)
        items = column.values.take(pa.array(column.offsets.to_numpy()[:-1] + int(index), mask=lacking))
        return nested_column(items, rest) if rest else items
    return nested_column(column.to_pylist(), name)
