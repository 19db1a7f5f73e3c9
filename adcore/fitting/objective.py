"""The penalised log loss that a fit minimises, with its gradient and its derivatives along a search direction.

    Σ_rows c n logloss(y, sigmoid(s)) + ½ Σ_slots q w²,    s = offset + intercept + Σ w[slot]

The offset is that of subsampling, plus any low-rank terms.
c is the weight of the row's day, n its count, and q a weight's prior precision (its L2 penalty). Each row's score, and
its change along the current direction, stay with its block. So a step costs one gather and one scatter, however many
points the line search tries.

Per-row arrays have an element for each stored row of a block, and parameter vectors have `layout.size`. Both are
float32; every sum over rows is float64.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from adcore.compiled import Floats, Integers, inlined, kernel
from adcore.fitting import fast_math
from adcore.fitting.design import Block
from adcore.fitting.layout import ParameterLayout
from adcore.memory import spill_if_needed
from adcore.rows.map_reduce import Shards


@dataclass
class ScoredBlock:
    """A block, with its rows' current scores (log odds, including the subsampling offsets)."""

    block: Block
    scores: Floats
    direction: Floats | None = None
    """The change in each score per unit step along the search direction. None means 1 for every row."""

    def probabilities(self) -> Floats:
        """Return each row's predicted probability."""
        return _probabilities(self.scores)

    def loss_derivatives(self, step: float) -> tuple[float, float]:
        """Return the first and second derivatives of the rows' weighted loss, at `step` along the direction."""
        block = self.block
        slope, curvature = _loss_along(self.scores, block.labels, block.counts, self.direction, np.float32(step))
        return block.weight * slope, block.weight * curvature


def offset_scores(blocks: Shards[Block]) -> Shards[ScoredBlock]:
    """Return the blocks scored by an empty model, so that each score is the offset and any low-rank terms."""
    return blocks.map(lambda block: ScoredBlock(block, block.fixed_scores))


def total_loss(rows: Shards[ScoredBlock]) -> float:
    """Return the rows' summed log loss, weighted by day and count. This is the objective without its penalty."""
    return rows.sum(lambda scored: scored.block.weight * _loss(scored.scores, scored.block.labels, scored.block.counts))


def refit_intercept(rows: Shards[ScoredBlock]) -> tuple[Shards[ScoredBlock], float]:
    """Return the rows with their scores shifted by the constant that minimises their loss, and that constant."""
    without_direction = rows.map(lambda scored: ScoredBlock(scored.block, scored.scores))
    shift = 0.0
    for _ in range(20):
        slope, curvature = _loss_derivatives(without_direction, shift)
        step = float(np.clip(-slope / (curvature + 1e-9), -2, 2))  # a bare step overshoots at low rates
        shift += step
        if abs(step) < 1e-2:
            break
    return rows.map(lambda scored: ScoredBlock(scored.block, spill_if_needed(scored.scores + np.float32(shift)))), shift


def _loss_derivatives(rows: Shards[ScoredBlock], step: float) -> tuple[float, float]:
    """Return the first and second derivatives of the rows' loss, at `step` along their direction."""
    return rows.sum(lambda scored: scored.loss_derivatives(step))


class Objective:
    """The penalised log loss at the current parameters, which the solver moves in place."""

    def __init__(self, layout: ParameterLayout, parameters: Floats, base: Shards[ScoredBlock] | None = None) -> None:
        """Score the rows with the parameters, on top of the scores in `base`, or else of the subsampling offsets."""

        def score(start: ScoredBlock) -> ScoredBlock:
            scores = start.scores.copy()
            if entries is not None:
                products.gather(start.block, entries, scores)
            return ScoredBlock(start.block, spill_if_needed(scores))

        products, entries = layout.products, layout.expand(parameters) if parameters.any() else None
        self.layout = layout
        self.parameters = parameters
        self.precision: Floats = np.zeros_like(parameters)
        self.rows = (base or offset_scores(layout.design.blocks)).map(score)

    def gradient(self) -> Floats:
        """Return the objective's gradient at the current parameters."""
        sums = self._sum_by_entry(lambda scored: _errors(scored.scores, scored.block.labels))
        return _plus_product(self.layout.without_copies(sums), self.precision, self.parameters)

    def information(self) -> Floats:
        """Return Σ p(1−p) for each entry: the diagonal of the loss's Hessian, before copies are merged."""
        return self._sum_by_entry(lambda scored: _variances(scored.scores)).astype(np.float32)

    def times_hessian(self, vector: Floats) -> Floats:
        """Return the product of the objective's Hessian and a vector."""

        def residual_change(scored: ScoredBlock) -> Floats:
            products.gather(scored.block, entries, change := np.zeros_like(scored.scores))
            return np.multiply(change, _variances(scored.scores), out=change)

        products, entries = self.layout.products, self.layout.expand(vector)
        return _plus_product(self.layout.without_copies(self._sum_by_entry(residual_change)), self.precision, vector)

    def set_direction(self, direction: Floats) -> tuple[float, float]:
        """Set the search direction, and return the objective's first and second derivatives along it."""

        def project(scored: ScoredBlock) -> tuple[float, float]:
            if scored.direction is None:
                scored.direction = spill_if_needed(np.zeros_like(scored.scores))
            scored.direction[:] = 0
            products.gather(scored.block, entries, scored.direction)
            return scored.loss_derivatives(0)

        products, entries = self.layout.products, self.layout.expand(direction)
        self._direction = direction
        self._penalty_derivatives = _penalty_along(self.precision, self.parameters, direction)
        return self._with_penalty(*self.rows.sum(project), 0)

    def derivatives(self, step: float) -> tuple[float, float]:
        """Return the objective's first and second derivatives, at `step` along the search direction."""
        return self._with_penalty(*_loss_derivatives(self.rows, step), step)

    def take_step(self, step: float) -> None:
        """Move the parameters and the rows' scores by `step` along the search direction."""
        self.rows.map(lambda scored: add_scaled(scored.scores, step, scored.direction))  # type: ignore[arg-type]
        add_scaled(self.parameters, step, self._direction)
        del self._direction

    def _with_penalty(self, slope: float, curvature: float, step: float) -> tuple[float, float]:
        """Return the loss's derivatives at `step` along the search direction, plus those of the penalty."""
        penalty_slope, penalty_curvature = self._penalty_derivatives
        return slope + penalty_slope + step * penalty_curvature, curvature + penalty_curvature

    def _sum_by_entry(self, per_row: Callable[[ScoredBlock], Floats]) -> Floats:
        """Return for each entry the sum of `per_row` over the rows that hit it, weighted by day and count."""

        def add(scored: ScoredBlock, sums: Floats) -> None:
            block, amounts = scored.block, scored.block.times_counts(per_row(scored))
            products.scatter(block, amounts if block.weight == 1 else block.weight * amounts, sums)

        products, size = self.layout.products, self.layout.size
        return self.layout.collect(self.rows.accumulate(add, lambda: np.zeros(size)))


@kernel
def add_scaled(target: Floats, scale: float, vector: Floats) -> None:
    """Add `scale` times the vector to `target`, in place."""
    for at in range(len(target)):
        target[at] += np.float32(scale) * vector[at]


@kernel
def _loss(scores: Floats, labels: Floats, counts: Integers | None) -> float:
    """Return the summed log loss of the scores, with each row weighted by its count."""
    total = 0.0
    for row in range(len(scores)):
        score = scores[row]
        loss = fast_math.log(np.float32(1) + fast_math.exp(-abs(score))) + (
            max(score, np.float32(0)) - labels[row] * score
        )
        total += loss if counts is None else np.float64(loss) * counts[row]
    return total


@inlined
def _sigmoid(score: np.float32) -> np.float32:
    """Return the probability for some log odds."""
    return np.float32(1) / (np.float32(1) + fast_math.exp(-score))


@kernel
def _probabilities(scores: Floats) -> Floats:
    """Return each row's p."""
    result = np.empty_like(scores)
    for row in range(len(scores)):
        result[row] = _sigmoid(scores[row])
    return result


@kernel
def _errors(scores: Floats, labels: Floats) -> Floats:
    """Return each row's p − y."""
    result = np.empty_like(scores)
    for row in range(len(scores)):
        result[row] = _sigmoid(scores[row]) - labels[row]
    return result


@kernel
def _variances(scores: Floats) -> Floats:
    """Return each row's p(1−p)."""
    result = np.empty_like(scores)
    for row in range(len(scores)):
        p = _sigmoid(scores[row])
        result[row] = p * (np.float32(1) - p)
    return result


@kernel
def _plus_product(sums: Floats, first: Floats, second: Floats) -> Floats:
    """Return sums + first · second, element by element, as float32."""
    result = np.empty(len(sums), np.float32)
    for at in range(len(sums)):
        result[at] = sums[at] + first[at] * second[at]
    return result


@kernel
def _loss_along(
    scores: Floats, labels: Floats, counts: Integers | None, direction: Floats | None, step: np.float32
) -> tuple[float, float]:
    """Return the first and second derivatives of a block's log loss at `step` along a direction. None is all ones."""
    slope = curvature = 0.0
    for row in range(len(labels)):
        change = np.float32(1) if direction is None else direction[row]
        p = _sigmoid(scores[row] + step * change)
        first, second = np.float64((p - labels[row]) * change), np.float64(p * (np.float32(1) - p) * change * change)
        slope += first if counts is None else first * counts[row]
        curvature += second if counts is None else second * counts[row]
    return slope, curvature


@kernel
def _penalty_along(precision: Floats, parameters: Floats, direction: Floats) -> tuple[float, float]:
    """Return the first and second derivatives of the L2 penalty along a direction, at the parameters."""
    slope = curvature = 0.0
    for at in range(len(direction)):
        weighted = np.float64(precision[at]) * direction[at]
        slope += weighted * parameters[at]
        curvature += weighted * direction[at]
    return slope, curvature
