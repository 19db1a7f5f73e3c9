"""Totals on their way from the workers. A worker's rows touch only some of the slots, so it sends only those."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adcore.compiled import Integers, kernel
from adcore.rows.map_reduce import add

_SPARSE_FROM_SIZE, _SPARSE_BELOW = 1 << 14, 0.7


@dataclass(frozen=True)
class _Sparse:
    size: int
    used: NDArray[np.uint8]
    """A bit for each entry."""
    values: np.ndarray
    """With a zero to spare at the end."""


def compress(total: Any) -> Any:
    if not isinstance(total, np.ndarray) or total.ndim > 1 or len(total) < _SPARSE_FROM_SIZE:
        return total
    count = int(np.count_nonzero(used := total != 0))
    return (
        _Sparse(len(total), np.packbits(used), _non_zeros(total, count))
        if count < _SPARSE_BELOW * len(total)
        else total
    )


def add_totals(*totals: Any) -> Any:
    return reduce(add, map(_unpacked, totals))


def combine(*totals: Any) -> Any:
    """A node of the tree."""
    return compress(add_totals(*totals))


def _unpacked(total: Any) -> Any:
    if not isinstance(total, _Sparse):
        return total
    return _spread(np.unpackbits(total.used, count=total.size), total.values)


@kernel
def _non_zeros(dense: np.ndarray, count: int) -> np.ndarray:
    values, filled = np.empty(count + 1, dense.dtype), 0
    for value in dense:
        values[filled] = value
        filled += value != 0
    values[count] = 0
    return values


@kernel
def _spread(used: Integers, values: np.ndarray) -> np.ndarray:
    """Without a branch, which would be guessed wrong half the time."""
    dense, taken = np.empty(len(used), values.dtype), 0
    for at in range(len(used)):
        dense[at] = values[taken] * used[at]
        taken += used[at]
    return dense
