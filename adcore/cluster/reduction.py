"""Compressing and adding the workers' totals. A worker's rows touch only some slots, so it sends only those."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adcore.compiled import Integers, kernel
from adcore.rows.map_reduce import add

_MIN_SPARSE_SIZE = 1 << 14
"""The length from which a vector may be sent sparse. Lower spends time on small savings; higher sends more bytes."""
_MAX_SPARSE_DENSITY = 0.7
"""The share of non-zeros below which a vector is sent sparse. Higher spends time for little; lower sends more bytes."""


@dataclass(frozen=True)
class _Sparse:
    """A vector stored as a bitmap of its non-zero elements, and their values."""

    size: int
    used: NDArray[np.uint8]
    """A bit for each element, set where it isn't zero."""
    values: np.ndarray
    """The non-zero values, followed by one spare zero."""


def compress(total: Any) -> Any:
    """Return a total in sparse form if it is a long vector with enough zeros, and otherwise unchanged."""
    if not isinstance(total, np.ndarray) or total.ndim > 1 or len(total) < _MIN_SPARSE_SIZE:
        return total
    count = int(np.count_nonzero(used := total != 0))
    return (
        _Sparse(len(total), np.packbits(used), _non_zeros(total, count))
        if count < _MAX_SPARSE_DENSITY * len(total)
        else total
    )


def add_totals(*totals: Any) -> Any:
    """Return the uncompressed sum of totals, any of which may be compressed."""
    return reduce(add, map(_decompress, totals))


def combine(*totals: Any) -> Any:
    """Return the compressed sum of some workers' totals, as one node of the reduction tree."""
    return compress(add_totals(*totals))


def _decompress(total: Any) -> Any:
    """Return a sparse total as a dense vector, and any other total unchanged."""
    if not isinstance(total, _Sparse):
        return total
    return _to_dense(np.unpackbits(total.used, count=total.size), total.values)


@kernel
def _non_zeros(dense: np.ndarray, count: int) -> np.ndarray:
    """Return a vector's `count` non-zero values, followed by one zero."""
    values, filled = np.empty(count + 1, dense.dtype), 0
    for value in dense:
        values[filled] = value
        filled += value != 0
    values[count] = 0
    return values


@kernel
def _to_dense(used: Integers, values: np.ndarray) -> np.ndarray:
    """Return the dense vector with these values where `used` is 1, and zeros elsewhere.

    The loop has no branch, which would be mispredicted half the time.
    """
    dense, taken = np.empty(len(used), values.dtype), 0
    for at in range(len(used)):
        dense[at] = values[taken] * used[at]
        taken += used[at]
    return dense
