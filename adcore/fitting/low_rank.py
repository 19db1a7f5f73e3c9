"""Fitting low-rank terms in turns with the linear weights, which take them as fixed scores.

A sweep updates one side of a term and then the other: see `embedding`. A round is some sweeps and a fit of the weights.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter

import numpy as np
from scipy.special import expit

from adcore.compiled import Floats
from adcore.features.levels import Feature
from adcore.fitting.design import Block, Design
from adcore.fitting.embedding import EmbeddingPosterior, SortedRows
from adcore.fitting.fit import COARSE_TOLERANCE, Fit, fit
from adcore.fitting.objective import ScoredBlock
from adcore.memory import spill_if_needed
from adcore.model.low_rank import Embedding, LowRankTerm, add_dot_products, with_terms
from adcore.model.model import Weights
from adcore.rows.map_reduce import Shards
from adcore.rows.shard import expected_weights

_SWEEPS_PER_ROUND = 8
"""The sweeps between fits of the linear weights. More let the term take over their work; fewer cost fits."""
_MIN_DIMENSION_SHARE = 1e-3
"""The share of the strongest dimension's variance that another needs to be published. Lower stores dead ones."""


@dataclass(frozen=True)
class FittedTerm:
    """The posterior of a low-rank term, from which its fit can go on."""

    pair: Feature
    sides: tuple[EmbeddingPosterior, ...]
    bits: int
    lift: float = 0.0
    """The log odds by which u·v raises the mean prediction, where both levels are fully known."""

    @classmethod
    def cold(cls, design: Design, pair: Feature) -> "FittedTerm":
        """Return a term that adds nothing yet: its first side is zero, and its second is drawn from the prior."""
        first, second = design.columns([(name,) for name in pair])
        return cls(pair, (EmbeddingPosterior.at_prior(first), EmbeddingPosterior.at_prior(second, 0)), design.bits)

    def moved_to(self, design: Design) -> "FittedTerm":
        """Return the term for the levels of a design, which has no more bits."""
        columns = design.columns([(name,) for name in self.pair])
        sides = (side.moved_to(column, design.bits) for side, column in zip(self.sides, columns, strict=True))
        return replace(self, sides=tuple(sides), bits=design.bits)

    @cached_property
    def served(self) -> LowRankTerm:
        """The term to score with: the live dimensions of the means, and one more that takes off the lift.

        Effects of either sign raise a low rate on average. With that lift left in, the intercept would suit known
        levels, and underprice new ones, whose term is 0.
        """
        first, second = self.sides
        vectors = _principal_axes(first.means, second.means)
        known = -self.lift * (1 - first.uncertainty), 1 - second.uncertainty
        embeddings = (
            Embedding(side.slots, np.column_stack(columns).astype(np.float32))
            for side, *columns in zip(self.sides, vectors, known, strict=True)
        )
        return LowRankTerm(self.pair, tuple(embeddings), self.bits)

    def swept(self, rows: Shards[ScoredBlock]) -> "FittedTerm":
        """Return the term after a round's sweeps over rows whose scores include it."""

        def sort_rows(scored: ScoredBlock) -> tuple[SortedRows, SortedRows]:
            block, rest = scored.block, scored.scores.astype(float)
            a, b = served.rows(block.factors)
            add_dot_products(negated, a, means, b, rest)
            return SortedRows.of(block, a, b, rest), SortedRows.of(block, b, a, rest)

        served, (first, second) = self.served, self.sides
        negated, means = -first.means, second.means
        both = rows.map(sort_rows)
        by_first, by_second = both.map(itemgetter(0)), both.map(itemgetter(1))
        for _ in range(_SWEEPS_PER_ROUND):
            first = first.updated(by_first, second)
            second = second.updated(by_second, first)
        return replace(self, sides=(first, second))._without_lift(rows, served)

    def _without_lift(self, rows: Shards[ScoredBlock], earlier: LowRankTerm) -> "FittedTerm":
        """Return the term after a Newton step towards leaving the traffic's mean prediction as it is without it.

        The rows' scores include the `earlier` term in its place.
        """

        def sums(scored: ScoredBlock) -> Floats:
            block, (a, b) = scored.block, served.rows(scored.block.factors)
            old, new = np.zeros((2, len(a)))
            earlier.add(block.factors, old)
            served.add(block.factors, new)
            without, with_term = (expit(scored.scores - block.offsets - old + each) for each in (0, new))
            slope = with_term * (1 - with_term) * known[0][a] * known[1][b]
            traffic = block.weight * block.times_counts(expected_weights(with_term, np.exp(-block.offsets)), float)
            return np.array([np.sum(traffic * each) for each in (without, with_term, slope)])

        served, known = self.served, [np.maximum(1 - side.uncertainty, 0) for side in self.sides]
        without, with_term, slope = rows.sum(sums)
        return replace(self, lift=self.lift + np.log(with_term / without) * with_term / (slope + 1e-9))


def set_fixed_terms(blocks: Shards[Block], terms: Sequence[LowRankTerm]) -> None:
    """Make these terms, and no others, part of the blocks' fixed scores."""

    def set_scores(block: Block) -> None:
        block.fixed_scores = block.offsets
        if terms:
            scores = with_terms(block.offsets, terms, block.factors)
            block.fixed_scores = spill_if_needed(scores.astype(np.float32))

    blocks.map(set_scores)


def fit_with_terms(
    design: Design,
    l2: Mapping[Feature, float],
    start: Weights | None,
    terms: Sequence[FittedTerm],
    fixed: Sequence[LowRankTerm] = (),
) -> tuple[Fit, list[FittedTerm]]:
    """Give each term a round, and return the weights' fit and the terms. All stay in the design's fixed scores."""

    def fit_weights(start: Weights | None) -> Fit:
        set_fixed_terms(design.blocks, [*fixed, *(term.served for term in terms)])
        return fit(design, l2, start, tolerance=COARSE_TOLERANCE)

    terms = [term.moved_to(design) for term in terms]
    model = fit_weights(start)
    for index, term in enumerate(terms):
        terms[index] = term.swept(model.rows)
        model = fit_weights(model.weights)
    return model, terms


def _principal_axes(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Return vectors with nearly the same dot products as these, without the dimensions that add next to nothing."""
    if not np.isfinite(first.sum() + second.sum()):
        return first, second  # for selection or the gate to refuse
    (first, first_scale), (second, second_scale) = (np.linalg.qr(each.astype(float)) for each in (first, second))
    left, sizes, right = np.linalg.svd(first_scale @ second_scale.T, full_matrices=False)
    live = sizes**2 > _MIN_DIMENSION_SHARE * sizes[0] ** 2
    return first @ left[:, live] * np.sqrt(sizes[live]), second @ right.T[:, live] * np.sqrt(sizes[live])
