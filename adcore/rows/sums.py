"""The one way to reach rows: map a function over the shards and add up the results."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from adcore.compiled import in_threads, thread_count
from adcore.rows.shard import Shard

Part = TypeVar("Part")
Derived = TypeVar("Derived")
Total = TypeVar("Total")

# Fixed, not fitted to the number of threads, so that sums round alike on every machine.
_PIECE_ROWS = 1 << 17
_MIN_ROWS_FOR_THREADS = 30_000


class Shards(Generic[Part]):
    """Shards, or whatever has been derived from each of them and stays with it."""

    def __init__(self, parts: Sequence[Part], sizes: Sequence[int]) -> None:
        self._parts, self._sizes = parts, sizes
        lanes = min(thread_count(), len(parts)) if len(self) >= _MIN_ROWS_FOR_THREADS else 1
        self._lanes: list[list[int]] = [[] for _ in range(max(lanes, 1))]
        loads = [0] * len(self._lanes)
        for index in sorted(range(len(parts)), key=lambda index: -sizes[index]):
            lightest = loads.index(min(loads))
            self._lanes[lightest].append(index)
            loads[lightest] += sizes[index]

    def __len__(self) -> int:
        """The number of rows."""
        return sum(self._sizes)

    def map(self, function: Callable[[Part], Derived]) -> "Shards[Derived]":
        by_lane = in_threads(lambda lane: {index: function(self._parts[index]) for index in lane}, self._lanes)
        derived = {index: part for lane in by_lane for index, part in lane.items()}
        return Shards([derived[index] for index in range(len(self._parts))], self._sizes)

    def sum(self, function: Callable[[Part], Total]) -> Total:
        """Add up what the function returns: numbers, arrays, lists, or tuples of them."""
        by_lane = in_threads(lambda lane: reduce(add, (function(self._parts[i]) for i in lane)), self._lanes)
        return reduce(add, by_lane)

    def accumulate(self, function: Callable[[Part, Total], None], zero: Callable[[], Total]) -> Total:
        """The same for totals too large to make anew for each shard: the function adds to one in place."""

        def run(lane: list[int]) -> Total:
            total = zero()
            for index in lane:
                function(self._parts[index], total)
            return total

        return reduce(_add_in_place, in_threads(run, self._lanes))


def add(first: Any, second: Any) -> Any:
    if not isinstance(first, tuple):
        return first + second
    return getattr(first, "_make", tuple)(map(add, first, second))


def _add_in_place(first: Any, second: Any) -> Any:
    first += second
    return first


Rows = Shards[Shard]


def rows_of(shards: Iterable[Shard]) -> Rows:
    """Cut into even pieces, small enough that a piece's scores stay in cache."""
    pieces = []
    for shard in shards:
        cuts = np.linspace(0, len(shard), -(-len(shard) // _PIECE_ROWS) + 1).astype(int)
        pieces += [shard.slice(start, stop) for start, stop in pairwise(cuts)]
    return Shards(pieces, [len(piece) for piece in pieces])


class Count(NamedTuple):
    positives: int
    traffic: float
    """The rows that these stand for, before subsampling."""

    @property
    def rate(self) -> float:
        return self.positives / self.traffic


def count(rows: Rows) -> Count:
    return rows.sum(lambda shard: Count(int(shard.labels.sum()), float(shard.weights.sum())))


def thinned(shard: Shard, most_rows: int) -> Shard:
    """Every so many rows, spread over time. Positives get up to half the room, and the rates follow."""
    if len(shard) <= most_rows:
        return shard
    positives, negatives = np.flatnonzero(shard.labels), np.flatnonzero(shard.labels == 0)
    positive_stride = 2 * len(positives) // most_rows + 1
    negative_stride = len(negatives) // (most_rows - len(positives) // positive_stride) + 1
    kept = shard.take(np.sort(np.concatenate([positives[::positive_stride], negatives[::negative_stride]])))
    return Shard.of(kept.times, kept.labels, kept.rates * positive_stride / negative_stride, kept.columns)
