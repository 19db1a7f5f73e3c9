"""A low-rank term: each level of two factors has a vector, and a row's log odds gain the dot product of its two.

Unlike a conjunction, it scores a pair of levels that training never saw together.
"""

from collections.abc import Iterable, Mapping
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
        return self.embeddings[side].vectors[self._rows_on(side, hashes)].astype(float)

    def rows(self, factors: Mapping[str, Levels]) -> list[Integers]:
        """Return for each side which of its vectors each row has, given the rows' hashed levels by factor."""
        return [self._rows_on(side, factors[name].values) for side, name in enumerate(self.pair)]

    def add(self, factors: Mapping[str, Levels], scores: Floats) -> None:
        """Add the term to each row's score, in place."""
        first, second = self.rows(factors)
        add_dot_products(self.embeddings[0].vectors, first, self.embeddings[1].vectors, second, scores)

    def _rows_on(self, side: int, hashes: Integers) -> Integers:
        """Return the row of one side's vectors for each hashed level."""
        return _find_rows(self.embeddings[side].slots, hashes & np.uint32((1 << self.bits) - 1))


def with_terms(scores: Floats, terms: Iterable[LowRankTerm], factors: Mapping[str, Levels]) -> Floats:
    """Return a 64-bit copy of some rows' scores, with these terms added."""
    scores = scores.astype(float)
    for term in terms:
        term.add(factors, scores)
    return scores


def term_name(pair: Feature) -> str:
    """Return the display name of a pair's low-rank term."""
    return " · ".join(pair)


@inlined
def find_row(slots: Integers, first: int, end: int, slot: Any) -> int:
    """Return the index of a slot among the ascending slots[first:end], or `end` if it isn't there."""
    if first == end:
        return end
    # Slots are spread evenly, so a few interpolations land nearer than as many bisections would.
    at, density = first, (end - first) / (slots[uint64(end - 1)] + 1.0)
    for _ in range(4):
        at = min(max(at + int((np.int64(slot) - np.int64(slots[uint64(at)])) * density), first), end - 1)
    while at > first and slots[uint64(at)] > slot:
        at -= 1
    while at < end - 1 and slots[uint64(at)] < slot:
        at += 1
    return at if slots[uint64(at)] == slot else end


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
def add_dot_products(left: Floats, left_rows: Integers, right: Floats, right_rows: Integers, scores: Floats) -> None:
    """Add to each score the dot product of its row of each matrix."""
    for at in range(len(scores)):
        scores[at] += dot_product(left, left_rows[at], right, right_rows[at])
