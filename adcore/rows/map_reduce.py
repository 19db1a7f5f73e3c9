"""The one way to reach rows: map a function over the shards and add up the results.

A function may run in another process. It can change its own piece and nothing else, and must not capture `Shards`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any, Generic, TypeVar

from adcore import memory
from adcore.compiled import thread_count, thread_map
from adcore.rows.counts import PIECE_ROWS

Piece = TypeVar("Piece")
Element = TypeVar("Element", covariant=True)
Derived = TypeVar("Derived")
Total = TypeVar("Total")
Item = TypeVar("Item")

_MIN_ROWS_FOR_THREADS = 20_000
"""The mean rows of a piece from which threads are used. Lower has them queue for the GIL; higher leaves cores idle."""
_TOTALS_SHARE = 0.25
"""The share of working memory for the threads' totals. Higher may overrun the budget; lower uses fewer threads."""


class Shards(ABC, Generic[Element]):
    """A collection to map and sum over, locally or on a cluster: pieces of shards, or a value derived from each."""

    accumulator_bytes = 1 << 20
    """The size of totals to aim for in one pass, where work can choose. More fall out of cache; fewer cost passes."""

    @abstractmethod
    def __len__(self) -> int:
        """The number of expanded rows."""

    @abstractmethod
    def map(self, function: Callable[[Element], Derived]) -> "Shards[Derived]":
        """Apply a function to each piece, and return the results as `Shards` that stay where their pieces are."""

    @abstractmethod
    def sum(self, function: Callable[[Element], Total]) -> Total:
        """Apply a function to each piece, and add up the results: numbers, arrays, lists, or tuples of them."""

    @abstractmethod
    def accumulate(self, function: Callable[[Element, Total], None], zero: Callable[[], Total]) -> Total:
        """Return a sum over the pieces, where `function` adds each piece in place to a total made by `zero`.

        It is for totals too large to make anew for each piece.
        """

    def map_passes(self, job: Callable[[Item], Total], items: Sequence[Item], job_bytes: int) -> list[Total]:
        """Return `job(item)` for each item, where every job makes its own passes over these rows.

        `job_bytes` is the memory that one job needs, which limits how many can run at once.
        """
        return list(map(job, items))


class LocalShards(Shards[Piece]):
    """`Shards` whose pieces are in this process, and are worked on by its threads."""

    def __init__(self, pieces: Sequence[Piece], sizes: Sequence[int]) -> None:
        self._pieces, self._sizes = pieces, sizes

    def __len__(self) -> int:
        return sum(self._sizes)

    def map(self, function: Callable[[Piece], Derived]) -> Shards[Derived]:
        """Apply a function to each piece, on threads, and return the results in the pieces' order."""
        by_thread = thread_map(
            lambda group: {index: function(piece) for index, piece in self._iterate_pieces(group)},
            self._group_by_thread(),
        )
        derived = {index: piece for group in by_thread for index, piece in group.items()}
        return LocalShards([derived[index] for index in range(len(self._pieces))], self._sizes)

    def sum(self, function: Callable[[Piece], Total]) -> Total:
        """Apply a function to each piece, on threads, and add up the results."""
        by_thread = thread_map(
            lambda group: reduce(add, (function(piece) for _, piece in self._iterate_pieces(group))),
            self._group_by_thread(),
        )
        return reduce(add, by_thread)

    def accumulate(self, function: Callable[[Piece, Total], None], zero: Callable[[], Total]) -> Total:
        """Add the pieces in place to a total for each thread, and return the sum. Large totals get fewer threads."""

        def accumulate_group(group: list[int]) -> Total:
            total = first if group is groups[0] else zero()
            for _, piece in self._iterate_pieces(group):
                function(piece, total)
            return total

        first = zero()
        groups = self._group_by_thread(_TOTALS_SHARE * memory.working_bytes() / max(getattr(first, "nbytes", 0), 1))
        return reduce(_add_in_place, thread_map(accumulate_group, groups))

    def map_passes(self, job: Callable[[Item], Total], items: Sequence[Item], job_bytes: int) -> list[Total]:
        """Return `job(item)` for each item, giving each thread whole jobs if there are enough jobs and memory.

        That spares each job a total for every thread.
        """
        side_by_side = 1 < self._thread_count <= min(len(items) / 2, _TOTALS_SHARE * memory.working_bytes() / job_bytes)
        return thread_map(job, items) if side_by_side else super().map_passes(job, items, job_bytes)

    @property
    def _thread_count(self) -> int:
        """The threads to use: one, unless the pieces are so large that their kernels outlast the Python round them."""
        return thread_count() if len(self) >= _MIN_ROWS_FOR_THREADS * len(self._pieces) else 1

    def _group_by_thread(self, max_threads: float = float("inf")) -> list[list[int]]:
        """Return the indices of the pieces for each thread, shared out so that all have about as many rows."""
        count = int(min(self._thread_count, len(self._pieces), max_threads))
        groups: list[list[int]] = [[] for _ in range(max(count, 1))]
        loads = [0] * len(groups)
        costs = [min(size, PIECE_ROWS) for size in self._sizes]  # counts add no work
        for index in sorted(range(len(self._pieces)), key=lambda index: -costs[index]):
            lightest = loads.index(min(loads))
            groups[lightest].append(index)
            loads[lightest] += costs[index]
        return groups

    def _iterate_pieces(self, group: list[int]) -> Iterator[tuple[int, Piece]]:
        """Yield each of these indices with its piece, releasing mapped pages after each piece if memory is short."""
        for index in group:
            yield index, self._pieces[index]
            memory.release_pages()


def add(first: Any, second: Any) -> Any:
    """Return the sum of two totals. Tuples, named or not, are added element by element."""
    if not isinstance(first, tuple):
        return first + second
    return getattr(first, "_make", tuple)(map(add, first, second))


def _add_in_place(first: Any, second: Any) -> Any:
    """Add the second total to the first, in place where its type allows, and return the sum."""
    if isinstance(first, tuple):
        return tuple(map(_add_in_place, first, second))
    first += second
    return first
