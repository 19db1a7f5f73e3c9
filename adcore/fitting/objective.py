"""The objective, at a point that moves along lines.

    Σ_rows c n logloss(y, sigmoid(s)) + ½ Σ_slots q w²,    s = offset + intercept + Σ w[slot]

c is the weight of the row's day, and n its count. Each row's score, and its change along the current direction, stay
with the shard. So a step costs one gather and one scatter, however many points the line search tries. Rows and weights
are float32; every sum over rows is float64.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from adcore.compiled import Floats, Integers, kernel
from adcore.fitting import fast_math
from adcore.fitting.design import Block
from adcore.fitting.layout import ParameterLayout
from adcore.memory import spill_if_needed
from adcore.rows.map_reduce import Shards


@dataclass
class ScoredBlock:
    block: Block
    scores: Floats
    direction: Floats | None = None
    """Without one, every score moves alike."""

    def probabilities(self, step: float = 0.0) -> Floats:
        return _probabilities(self.scores, self.direction if step else None, np.float32(step))


def offset_scores(blocks: Shards[Block]) -> Shards[ScoredBlock]:
    return blocks.map(lambda block: ScoredBlock(block, block.offsets))


def total_loss(rows: Shards[ScoredBlock]) -> float:
    """The rows' part of the objective."""
    return rows.sum(lambda part: part.block.weight * _loss(part.scores, part.block.labels, part.block.counts))


def refit_intercept(rows: Shards[ScoredBlock]) -> tuple[Shards[ScoredBlock], float]:
    """The scores moved by the constant that suits these rows best, and that constant."""
    level = rows.map(lambda part: ScoredBlock(part.block, part.scores))
    shift = 0.0
    for _ in range(20):
        slope, curvature = _loss_derivatives(level, shift)
        step = float(np.clip(-slope / (curvature + 1e-9), -2, 2))  # a bare step overshoots at low rates
        shift += step
        if abs(step) < 1e-2:
            break
    return rows.map(lambda part: ScoredBlock(part.block, spill_if_needed(part.scores + np.float32(shift)))), shift


def _loss_derivatives(rows: Shards[ScoredBlock], step: float) -> tuple[float, float]:
    def derivatives(part: ScoredBlock) -> tuple[float, float]:
        slope, curvature = _loss_along(part.probabilities(step), part.block.labels, part.block.counts, part.direction)
        return part.block.weight * slope, part.block.weight * curvature

    return rows.sum(derivatives)


class Objective:
    def __init__(self, layout: ParameterLayout, parameters: Floats, base: Shards[ScoredBlock] | None = None) -> None:
        """`base` holds scores to add to, where those aren't just the subsampling offsets."""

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
        sums = self._sum_by_entry(lambda rows: rows.probabilities() - rows.block.labels)
        return _plus_product(self.layout.without_copies(sums), self.precision, self.parameters)

    def information(self) -> Floats:
        """Σ p(1−p) for each entry: the diagonal of the rows' Hessian, before copies are merged."""
        return self._sum_by_entry(lambda rows: (p := rows.probabilities()) * (1 - p)).astype(np.float32)

    def times_hessian(self, vector: Floats) -> Floats:
        def change(rows: ScoredBlock) -> Floats:
            products.gather(rows.block, entries, moved := np.zeros_like(rows.scores))
            return moved * (p := rows.probabilities()) * (1 - p)

        products, entries = self.layout.products, self.layout.expand(vector)
        return _plus_product(self.layout.without_copies(self._sum_by_entry(change)), self.precision, vector)

    def set_direction(self, direction: Floats) -> None:
        def project(rows: ScoredBlock) -> None:
            if rows.direction is None:
                rows.direction = spill_if_needed(np.zeros_like(rows.scores))
            rows.direction[:] = 0
            products.gather(rows.block, entries, rows.direction)

        products, entries = self.layout.products, self.layout.expand(direction)
        self.rows.map(project)
        self._direction = direction
        self._penalty = _penalty_along(self.precision, self.parameters, direction)

    def derivatives(self, step: float) -> tuple[float, float]:
        """The first and the second, this far along the direction."""
        slope, curvature = _loss_derivatives(self.rows, step)
        return slope + self._penalty[0] + step * self._penalty[1], curvature + self._penalty[1]

    def take_step(self, step: float) -> None:
        self.rows.map(lambda rows: add_scaled(rows.scores, step, rows.direction))  # type: ignore[arg-type]
        add_scaled(self.parameters, step, self._direction)
        del self._direction

    def _sum_by_entry(self, per_row: Callable[[ScoredBlock], Floats]) -> Floats:
        def add(rows: ScoredBlock, sums: Floats) -> None:
            products.scatter(rows.block, rows.block.weight * rows.block.times_counts(per_row(rows)), sums)

        products, size = self.layout.products, self.layout.size
        return self.layout.collect(self.rows.accumulate(add, lambda: np.zeros(size)))


@kernel
def add_scaled(target: Floats, scale: float, vector: Floats) -> None:
    for at in range(len(target)):
        target[at] += np.float32(scale) * vector[at]


@kernel
def _loss(scores: Floats, labels: Floats, counts: Integers | None) -> float:
    total = 0.0
    for row in range(len(scores)):
        score = scores[row]
        loss = fast_math.log(np.float32(1) + fast_math.exp(-abs(score))) + (
            max(score, np.float32(0)) - labels[row] * score
        )
        total += loss if counts is None else np.float64(loss) * counts[row]
    return total


@kernel
def _probabilities(scores: Floats, direction: Floats | None, step: np.float32) -> Floats:
    result = np.empty_like(scores)
    for row in range(len(scores)):
        change = step if direction is None else step * direction[row]
        result[row] = np.float32(1) / (np.float32(1) + fast_math.exp(-(scores[row] + change)))
    return result


@kernel
def _plus_product(sums: Floats, first: Floats, second: Floats) -> Floats:
    result = np.empty(len(sums), np.float32)
    for at in range(len(sums)):
        result[at] = sums[at] + first[at] * second[at]
    return result


@kernel
def _loss_along(
    probabilities: Floats, labels: Floats, counts: Integers | None, direction: Floats | None
) -> tuple[float, float]:
    slope = curvature = 0.0
    for row in range(len(labels)):
        p, change = np.float64(probabilities[row]), 1.0 if direction is None else np.float64(direction[row])
        weighted = change if counts is None else change * counts[row]
        slope += (p - labels[row]) * weighted
        curvature += p * (1 - p) * change * weighted
    return slope, curvature


@kernel
def _penalty_along(precision: Floats, parameters: Floats, direction: Floats) -> tuple[float, float]:
    slope = curvature = 0.0
    for at in range(len(direction)):
        pull = np.float64(precision[at]) * direction[at]
        slope += pull * parameters[at]
        curvature += pull * direction[at]
    return slope, curvature
