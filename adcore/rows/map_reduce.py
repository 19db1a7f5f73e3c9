"""The one way to reach rows: map a function over the shards and add up the results.

A function may run in another process. It can change its own part and nothing else, and must not capture `Shards`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any, Generic, TypeVar

from adcore import memory
from adcore.compiled import thread_count, thread_map
from adcore.rows.counts import PIECE_ROWS

Piece = TypeVar("Piece")
Held = TypeVar("Held", covariant=True)
Derived = TypeVar("Derived")
Total = TypeVar("Total")
Item = TypeVar("Item")

_MIN_ROWS_FOR_THREADS = 30_000
_TOTALS_SHARE = 0.25


class Shards(ABC, Generic[Held]):
    """Pieces of shards, or whatever has been derived from each of them and stays with it."""

    accumulator_bytes = 1 << 20
    """For work that can divide its sums between passes as it likes. This much stays in cache."""

    @abstractmethod
    def __len__(self) -> int:
        """The number of expanded rows."""

    @abstractmethod
    def map(self, function: Callable[[Held], Derived]) -> "Shards[Derived]": ...

    @abstractmethod
    def sum(self, function: Callable[[Held], Total]) -> Total:
        """Add up what the function returns: numbers, arrays, lists, or tuples of them."""

    @abstractmethod
    def accumulate(self, function: Callable[[Held, Total], None], zero: Callable[[], Total]) -> Total:
        """The same for totals too large to make anew for each piece: the function adds to one in place."""

    def map_passes(self, job: Callable[[Item], Total], items: Sequence[Item], job_bytes: int) -> list[Total]:
        """For work that makes its own passes over these rows, once for each item."""
        return list(map(job, items))


class LocalShards(Shards[Piece]):
    """On this process's threads."""

    def __init__(self, parts: Sequence[Piece], sizes: Sequence[int]) -> None:
        self._parts, self._sizes = parts, sizes

    def __len__(self) -> int:
        return sum(self._sizes)

    def map(self, function: Callable[[Piece], Derived]) -> Shards[Derived]:
        by_lane = thread_map(lambda lane: {index: function(part) for index, part in self._each(lane)}, self._lanes())
        derived = {index: part for lane in by_lane for index, part in lane.items()}
        return LocalShards([derived[index] for index in range(len(self._parts))], self._sizes)

    def sum(self, function: Callable[[Piece], Total]) -> Total:
        by_lane = thread_map(lambda lane: reduce(add, (function(part) for _, part in self._each(lane))), self._lanes())
        return reduce(add, by_lane)

    def accumulate(self, function: Callable[[Piece, Total], None], zero: Callable[[], Total]) -> Total:
        def run(lane: list[int]) -> Total:
            total = first if lane is lanes[0] else zero()
            for _, part in self._each(lane):
                function(part, total)
            return total

        first = zero()
        lanes = self._lanes(_TOTALS_SHARE * memory.working_bytes() / max(getattr(first, "nbytes", 0), 1))
        return reduce(_add_in_place, thread_map(run, lanes))

    def map_passes(self, job: Callable[[Item], Total], items: Sequence[Item], job_bytes: int) -> list[Total]:
        """Given enough of them, a thread takes whole jobs. That spares each a total for every thread."""
        side_by_side = thread_count() <= min(len(items) / 2, _TOTALS_SHARE * memory.working_bytes() / job_bytes)
        return thread_map(job, items) if side_by_side else super().map_passes(job, items, job_bytes)

    def _lanes(self, most: float = float("inf")) -> list[list[int]]:
        """The parts for each thread, with about as many rows for one as for another."""
        count = int(min(thread_count(), len(self._parts), most)) if len(self) >= _MIN_ROWS_FOR_THREADS else 1
        lanes: list[list[int]] = [[] for _ in range(max(count, 1))]
        loads = [0] * len(lanes)
        costs = [min(size, PIECE_ROWS) for size in self._sizes]  # counts add no work
        for index in sorted(range(len(self._parts)), key=lambda index: -costs[index]):
            lightest = loads.index(min(loads))
            lanes[lightest].append(index)
            loads[lightest] += costs[index]
        return lanes

    def _each(self, lane: list[int]) -> Iterator[tuple[int, Piece]]:
        for index in lane:
            yield index, self._parts[index]
            memory.release_pages()


def add(first: Any, second: Any) -> Any:
    if not isinstance(first, tuple):
        return first + second
    return getattr(first, "_make", tuple)(map(add, first, second))


def _add_in_place(first: Any, second: Any) -> Any:
    if isinstance(first, tuple):
        return tuple(map(_add_in_place, first, second))
    first += second
    return first
