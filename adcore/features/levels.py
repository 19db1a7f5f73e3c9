"""The levels that a feature takes on some rows, and the kernels that cross, gather and scatter them.

A feature has one level a row, or several where a list is involved. `values` then holds all the rows' levels end to end,
and `starts`, of length rows + 1, says where each row's begin.
"""

from collections.abc import Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from adcore.compiled import Floats, Integers, inlined, kernel
from adcore.features.hashing import mix

Feature = tuple[str, ...]
"""The sorted names of one factor, or of the members of a conjunction."""


def feature_name(feature: Feature) -> str:
    """Return a feature's display name, such as "advertiser × publisher"."""
    return " × ".join(feature)


class Levels(NamedTuple):
    """One feature's levels on some rows, laid end to end like the indices of a CSR matrix."""

    values: Integers
    """The levels' hashes, or the slots or codes that stand for them."""
    starts: Integers | None = None
    """Row i has values[starts[i]:starts[i + 1]]. None when every row has exactly one value."""

    def repeat_per_value(self, per_row: np.ndarray) -> np.ndarray:
        """Repeat each element of a per-row array once for each of the row's levels, to line up with `values`."""
        return per_row if self.starts is None else np.repeat(per_row, np.diff(self.starts), axis=0)

    def bounds(self) -> Integers:
        """Return the offsets of the rows in `values`, even where `starts` is None."""
        return np.arange(len(self.values) + 1) if self.starts is None else self.starts


def conjoin(factors: Mapping[str, Levels], feature: Feature) -> Levels:
    """Return a feature's hashed levels, by crossing those of its member factors."""
    return reduce(_cross, (factors[name] for name in feature))


def _cross(first: Levels, second: Levels) -> Levels:
    """Return the hash of every pair of a level from `first` and a level from `second`, row by row."""
    if first.starts is None and second.starts is None:
        return Levels(_mix_rows(first.values, second.values))
    return Levels(*_mix_lists(first.values, first.bounds(), second.values, second.bounds()))


@kernel
def _mix_rows(first: Integers, second: Integers) -> Integers:
    """Return each row's conjunction hash, for two members that have one level a row."""
    mixed = np.empty(len(first), np.uint32)
    for row in range(len(mixed)):
        mixed[row] = mix(first[row], second[row])
    return mixed


@kernel
def _mix_lists(
    first: Integers, first_starts: Integers, second: Integers, second_starts: Integers
) -> tuple[Integers, Integers]:
    """Return the conjunction hashes of all pairs of two members' levels in each row, and the rows' starts."""
    starts = np.zeros(len(first_starts), np.int64)
    for row in range(len(starts) - 1):
        pairs = (first_starts[row + 1] - first_starts[row]) * (second_starts[row + 1] - second_starts[row])
        starts[row + 1] = starts[row] + pairs
    mixed = np.empty(starts[-1], np.uint32)
    filled = 0
    for row in range(len(starts) - 1):
        for left in range(first_starts[row], first_starts[row + 1]):
            for right in range(second_starts[row], second_starts[row + 1]):
                mixed[filled] = mix(first[left], second[right])
                filled += 1
    return mixed, starts


@kernel
def gather(values: Integers, starts: Integers | None, table: Floats, per_row: Floats) -> None:
    """Add table[value] to per_row[row] for each of each row's values, in place."""
    if starts is None:
        for row in range(len(per_row)):
            per_row[row] += table[values[row]]
    else:
        for row in range(len(per_row)):
            for at in range(starts[row], starts[row + 1]):
                per_row[row] += table[values[uint64(at)]]


@kernel
def scatter(values: Integers, starts: Integers | None, per_row: np.ndarray, table: np.ndarray) -> None:
    """Add per_row[row] to table[value] for each of each row's values, in place."""
    if starts is None:
        scatter_range(values, 0, len(values), per_row, 0, 1, table)
    else:
        for row in range(len(per_row)):
            scatter_range(values, starts[row], starts[row + 1] - starts[row], per_row, row, 0, table)


@inlined
def scatter_range(
    values: Integers, first: int, count: int, per_row: np.ndarray, row: int, stride: int, table: np.ndarray
) -> None:
    """Add per_row[row + stride · i] to table[values[first + i]], for each i below `count`.

    Eight values are read at a time, or the processor makes each read wait for the write before it.
    """
    for octet in range(count // 8):
        at = first + 8 * octet
        a, b, c, d = values[uint64(at)], values[uint64(at + 1)], values[uint64(at + 2)], values[uint64(at + 3)]
        e, f, g, h = values[uint64(at + 4)], values[uint64(at + 5)], values[uint64(at + 6)], values[uint64(at + 7)]
        for step, value in enumerate((a, b, c, d, e, f, g, h)):
            table[value] += per_row[uint64(row + stride * (8 * octet + step))]
    for step in range(count - count % 8, count):
        table[values[uint64(first + step)]] += per_row[uint64(row + stride * step)]


@inlined
def sort_and_deduplicate(hashes: Integers, start: int, stop: int, into: int, no_value: Any) -> int:
    """Move the distinct items of the list hashes[start:stop] to hashes[into:], sorted, and return where they end.

    Items equal to `no_value` are dropped. A list left empty gets that as its one item, so the caller leaves room for
    it.
    """
    gap = 1
    while gap < (stop - start) // 3:
        gap = 3 * gap + 1
    while gap:  # Shell's sort: NumPy's would allocate
        for unsorted in range(start + gap, stop):
            item, place = hashes[unsorted], unsorted
            while place >= start + gap and hashes[place - gap] > item:
                hashes[place] = hashes[place - gap]
                place -= gap
            hashes[place] = item
        gap //= 3
    end = into
    for at in range(start, stop):
        if hashes[at] != no_value and (end == into or hashes[at] != hashes[end - 1]):
            hashes[end] = hashes[at]
            end += 1
    if end == into:
        hashes[end] = no_value
        end += 1
    return end


@kernel
def deduplicate_lists(items: Integers, bounds: Integers, no_value: Any) -> tuple[Integers, Integers]:
    """Sort and deduplicate each row's item hashes, and return them with the rows' starts.

    Missing items are dropped, and a row left empty gets the single item `no_value`.
    """
    rows = len(bounds) - 1
    # The items sit behind one spare place a row, so that writing never overtakes reading.
    hashes = np.empty(rows + len(items), np.uint32)
    for at in range(len(items)):
        hashes[rows + at] = items[at]
    starts = np.zeros(rows + 1, np.int64)
    for row in range(rows):
        start, stop = rows + bounds[row], rows + bounds[row + 1]
        starts[row + 1] = sort_and_deduplicate(hashes, start, stop, starts[row], no_value)
    return hashes[: starts[rows]], starts


def find_levels(values: Integers, levels: Integers) -> tuple[Integers, Integers]:
    """Return the indices of the hashes that are among a few sorted levels, and each one's index into those."""
    # A table of the low bits rules out most values, much faster than a search.
    may_match = np.zeros(1 << 16, bool)
    may_match[levels.astype(np.uint16)] = True
    suspects = np.flatnonzero(may_match[values.astype(np.uint16)])
    places = np.searchsorted(levels, values[suspects])
    is_match = np.append(levels, -1)[places] == values[suspects]
    return suspects[is_match], places[is_match]
