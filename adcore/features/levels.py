"""The levels that a feature takes on a run of rows: one a row, or several where a list is involved."""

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
    return " × ".join(feature)


class Levels(NamedTuple):
    values: Integers
    """Hashes, or codes that number them."""
    starts: Integers | None = None
    """Row i has values[starts[i]:starts[i + 1]]. None when every row has exactly one value."""

    def repeat_per_value(self, per_row: np.ndarray) -> np.ndarray:
        """Repeat each row's entry for each of the row's values."""
        return per_row if self.starts is None else np.repeat(per_row, np.diff(self.starts), axis=0)

    def bounds(self) -> Integers:
        return np.arange(len(self.values) + 1) if self.starts is None else self.starts


def conjoin(factors: Mapping[str, Levels], feature: Feature) -> Levels:
    return reduce(_cross, (factors[name] for name in feature))


def _cross(first: Levels, second: Levels) -> Levels:
    if first.starts is None and second.starts is None:
        return Levels(_mix_rows(first.values, second.values))
    return Levels(*_mix_lists(first.values, first.bounds(), second.values, second.bounds()))


@kernel
def _mix_rows(first: Integers, second: Integers) -> Integers:
    mixed = np.empty(len(first), np.uint32)
    for row in range(len(mixed)):
        mixed[row] = mix(first[row], second[row])
    return mixed


@kernel
def _mix_lists(
    first: Integers, first_starts: Integers, second: Integers, second_starts: Integers
) -> tuple[Integers, Integers]:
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
    """Add to each row the table's entries for its values."""
    if starts is None:
        for row in range(len(per_row)):
            per_row[row] += table[values[row]]
    else:
        for row in range(len(per_row)):
            for at in range(starts[row], starts[row + 1]):
                per_row[row] += table[values[uint64(at)]]


@kernel
def scatter(values: Integers, starts: Integers | None, per_row: np.ndarray, table: np.ndarray) -> None:
    """Add each row's amount to the table's entries for its values."""
    if starts is None:
        scatter_run(values, 0, len(values), per_row, 0, 1, table)
    else:
        for row in range(len(per_row)):
            scatter_run(values, starts[row], starts[row + 1] - starts[row], per_row, row, 0, table)


@inlined
def scatter_run(
    values: Integers, first: int, count: int, per_row: np.ndarray, row: int, stride: int, table: np.ndarray
) -> None:
    """The i-th value from the first gets per_row[row + stride · i].

    Eight values are read at a time, or the processor makes each read wait for the write before it.
    """
    for eighth in range(count // 8):
        at = first + 8 * eighth
        a, b, c, d = values[uint64(at)], values[uint64(at + 1)], values[uint64(at + 2)], values[uint64(at + 3)]
        e, f, g, h = values[uint64(at + 4)], values[uint64(at + 5)], values[uint64(at + 6)], values[uint64(at + 7)]
        for step, value in enumerate((a, b, c, d, e, f, g, h)):
            table[value] += per_row[uint64(row + stride * (8 * eighth + step))]
    for step in range(count - count % 8, count):
        table[values[uint64(first + step)]] += per_row[uint64(row + stride * step)]


@inlined
def sort_and_deduplicate(hashes: Integers, start: int, stop: int, into: int, no_value: Any) -> int:
    """Move a list's distinct, present items to hashes[into:], in order of hash. Returns where they end.

    A list without any has the single item "no value", so the caller leaves room for one.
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
