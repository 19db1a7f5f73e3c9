"""A low-rank term: each level of two factors has a vector, and a row's log odds gain the dot product of its two.

Unlike a conjunction, it scores a pair of levels that training never saw together.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from adcore.compiled import Floats, Integers, inlined, kernel
from adcore.features.levels import Feature, Levels


class Embedding(NamedTuple):
    """The vectors of one factor's levels."""

    slots: Integers
    """The slots that have a vector of their own, in ascending order."""
    vectors: Floats
    """A row for each of those slots, and a last row for every other level."""


@dataclass(frozen=True, eq=False)
class LowRankTerm:
    """The embeddings of a pair of factors that have one level a row."""

    pair: Feature
    embeddings: tuple[Embedding, ...]
    bits: int

    @property
    def name(self) -> str:
        """The term's display name, such as "item · user"."""
        return term_name(self.pair)

    def vectors(self, side: int, hashes: Integers) -> Floats:
        """Return the vector of each of these hashed levels of the pair's first (0) or second (1) factor."""
        return self.embeddings[side].vectors[self._rows(side, hashes)].astype(float)

    def add(self, factors: Mapping[str, Levels], scores: Floats) -> None:
        """Add the term to each row's score, in place, given the rows' hashed levels by factor."""
        first, second = (self._rows(side, factors[name].values) for side, name in enumerate(self.pair))
        _add_dot_products(self.embeddings[0].vectors, first, self.embeddings[1].vectors, second, scores)

    def _rows(self, side: int, hashes: Integers) -> Integers:
        """Return the row of one side's vectors for each hashed level."""
        return _find_rows(self.embeddings[side].slots, hashes & np.uint32((1 << self.bits) - 1))


def term_name(pair: Feature) -> str:
    """Return the display name of a pair's low-rank term."""
    return " · ".join(pair)


@inlined
def find_row(slots: Integers, first: int, end: int, slot: Any) -> int:
    """Return the index of a slot among the ascending slots[first:end], or `end` if it isn't there."""
    length = end - first
    while length > 1:
        half = length >> 1
        first += half * (slots[uint64(first + half)] <= slot)  # a branch would be guessed wrong half of the time
        length -= half
    return first if length and slots[uint64(first)] == slot else end


@inlined
def dot_product(left: Floats, left_row: int, right: Floats, right_row: int) -> float:
    """Return the dot product of a row of each of two matrices, in 64 bits."""
    total = 0.0
    for at in range(left.shape[1]):
        total += float(np.float64(left[uint64(left_row), at]) * right[uint64(right_row), at])
    return total


@kernel
def _find_rows(slots: Integers, wanted: Integers) -> Integers:
    """Return the index of each wanted slot among the ascending slots, or their number if it isn't there."""
    rows = np.empty(len(wanted), np.uint32)
    for at in range(len(wanted)):
        rows[at] = find_row(slots, 0, len(slots), wanted[at])
    return rows


@kernel
def _add_dot_products(left: Floats, left_rows: Integers, right: Floats, right_rows: Integers, scores: Floats) -> None:
    """Add to each score the dot product of its row of each matrix."""
    for at in range(len(scores)):
        scores[at] += dot_product(left, left_rows[at], right, right_rows[at])
