"""Fitting low-rank terms in turns with the linear weights, which take them as fixed scores.

A sweep updates one side of a term and then the other: see `embedding`. A round is some sweeps and a fit of the weights.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter

import numpy as np

from adcore.compiled import Floats
from adcore.features.levels import Feature
from adcore.fitting.design import Block, Design
from adcore.fitting.embedding import EmbeddingPosterior, SortedRows
from adcore.fitting.fit import COARSE_TOLERANCE, Fit, fit
from adcore.fitting.objective import ScoredBlock
from adcore.memory import spill_if_needed
from adcore.model.low_rank import Embedding, LowRankTerm, add_dot_products
from adcore.model.model import Weights
from adcore.rows.map_reduce import Shards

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
    rate: float
    """The positive rate of the traffic."""

    @classmethod
    def cold(cls, design: Design, pair: Feature) -> "FittedTerm":
        """Return a term that adds nothing yet: its first side is zero, and its second is drawn from the prior."""

        def positives_and_traffic(block: Block) -> tuple[float, float]:
            traffic = np.where(block.labels, 1, np.exp(block.offsets))
            return float(block.times_counts(block.labels).sum()), float(block.times_counts(traffic).sum())

        first, second = design.columns([(name,) for name in pair])
        rate = float(np.divide(*design.blocks.sum(positives_and_traffic)))
        return cls(
            pair, (EmbeddingPosterior.at_prior(first), EmbeddingPosterior.at_prior(second, 0)), design.bits, rate
        )

    def moved_to(self, design: Design) -> "FittedTerm":
        """Return the term for the levels of a design, which has no more bits."""
        columns = design.columns([(name,) for name in self.pair])
        sides = (side.moved_to(column, design.bits) for side, column in zip(self.sides, columns, strict=True))
        return replace(self, sides=tuple(sides), bits=design.bits)

    @cached_property
    def term(self) -> LowRankTerm:
        """The term to score with: the live dimensions of the means, and one more for how well the levels are known.

        An unknown effect of variance s² raises the mean odds, by s² (½ − rate) in logs. The last dimension takes that
        off as the effect becomes known. Without it, the intercept would suit known levels, and underprice new ones.
        """
        first, second = self.sides
        vectors = _principal_axes(first.means, second.means)
        unknown_effect = np.sum(first.prior * second.prior) * (1 / 2 - self.rate)
        known = (1 - first.uncertainty) * -unknown_effect, 1 - second.uncertainty
        embeddings = (
            Embedding(side.slots, np.column_stack(columns).astype(np.float32))
            for side, *columns in zip(self.sides, vectors, known, strict=True)
        )
        return LowRankTerm(self.pair, tuple(embeddings), self.bits)

    def swept(self, rows: Shards[ScoredBlock]) -> "FittedTerm":
        """Return the term after a round's sweeps over rows whose scores include it."""

        def sort_rows(scored: ScoredBlock) -> tuple[SortedRows, SortedRows]:
            block, rest = scored.block, scored.scores.astype(float)
            a, b = (term.rows(side, block.factors[name].values) for side, name in enumerate(term.pair))
            add_dot_products(negated, a, means, b, rest)
            return SortedRows.of(block, a, b, rest.astype(np.float32)), SortedRows.of(
                block, b, a, rest.astype(np.float32)
            )

        term, (first, second) = self.term, self.sides
        negated, means = -first.means, second.means
        both = rows.map(sort_rows)
        by_first, by_second = both.map(itemgetter(0)), both.map(itemgetter(1))
        for _ in range(_SWEEPS_PER_ROUND):
            first = first.updated(by_first, second)
            second = second.updated(by_second, first)
        return replace(self, sides=(first, second))


def hold_terms(blocks: Shards[Block], terms: Sequence[LowRankTerm]) -> None:
    """Make these terms, and no others, part of the blocks' fixed scores."""

    def hold(block: Block) -> None:
        block.fixed_scores = block.offsets
        if terms:
            scores = block.offsets.astype(float)
            for term in terms:
                term.add(block.factors, scores)
            block.fixed_scores = spill_if_needed(scores.astype(np.float32))

    blocks.map(hold)


def fit_with_terms(
    design: Design,
    l2: Mapping[Feature, float],
    start: Weights | None,
    terms: Sequence[FittedTerm],
    fixed: Sequence[LowRankTerm] = (),
) -> tuple[Fit, list[FittedTerm]]:
    """Give each term a round, and return the weights' fit and the terms. The design is left holding all the terms."""

    def fit_weights(start: Weights | None) -> Fit:
        hold_terms(design.blocks, [*fixed, *(each.term for each in terms)])
        return fit(design, l2, start, tolerance=COARSE_TOLERANCE)

    terms = [term.moved_to(design) for term in terms]
    model = fit_weights(start)
    for index, term in enumerate(terms):
        terms[index] = term.swept(model.rows)
        model = fit_weights(model.weights)
    return model, terms


def _principal_axes(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Return vectors with nearly the same dot products as these, without the dimensions that add next to nothing."""
    (first, first_scale), (second, second_scale) = (np.linalg.qr(each.astype(float)) for each in (first, second))
    left, sizes, right = np.linalg.svd(first_scale @ second_scale.T, full_matrices=False)
    live = sizes**2 > _MIN_DIMENSION_SHARE * sizes[0] ** 2
    return first @ left[:, live] * np.sqrt(sizes[live]), second @ right.T[:, live] * np.sqrt(sizes[live])
