"""A quick estimate of what each of many candidates would gain on the reference rows.

With the scores frozen, G = Σ(y−p) and H = Σ p(1−p) for each level of a candidate give the Newton step
w = G/(H+λ). The same sums on the reference rows give that step's gain there, to second order. G and H travel
together as one complex number, so that a row costs a single addition to a table.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from adcore.compiled import Floats, in_threads, kernel
from adcore.features.levels import Feature, scatter
from adcore.memory import kept
from adcore.model.design import Block
from adcore.model.fours import in_fours, scatter_four
from adcore.model.objective import Scored
from adcore.rows.sums import Shards
from adcore.selection.cells import Cells, cells_for
from adcore.selection.trial import Frozen

L2_GRID = np.array([1, 4, 16, 64, 256, 1024], np.float32)

# A bare step overshoots where clicks are rare. The exact fit that confirms a candidate needs no cap.
_LARGEST_STEP = np.float32(1.5)
_CELLS_IN_BATCH = 1 << 20
_EXACT_SINGLE_PRECISION_ROWS = 1 << 22


class Estimate(NamedTuple):
    feature: Feature
    gain: float
    """In nats on the reference rows, at the best λ."""
    l2: float
    surprise: float
    """How far the fit rows alone are from having no such effect, in standard deviations."""


class _Residuals(NamedTuple):
    block: Block
    moments: np.ndarray


def screen(candidates: Sequence[Feature], frozen: Frozen) -> list[Estimate]:
    exact = np.complex64 if len(frozen.fitted) <= _EXACT_SINGLE_PRECISION_ROWS else np.complex128

    def residuals(rows: Scored) -> _Residuals:
        p, moments = rows.probabilities(), np.empty(len(rows.scores), exact)
        moments.real, moments.imag = rows.block.labels - p, p * (1 - p)
        return _Residuals(rows.block, kept(moments))

    if not candidates:
        return []
    cells = cells_for(candidates, frozen.design, frozen.reference.map(lambda rows: rows.block))
    both = frozen.fitted.map(residuals), frozen.reference.map(residuals)
    return [estimate for batch in _batches(cells) for estimate in _estimates(batch, *both, exact)]


def _batches(cells: Mapping[Feature, Cells]) -> Iterator[dict[Feature, Cells]]:
    """Whole fours, each with its share of small tables and large ones."""
    fours = in_fours({feature: each.count for feature, each in cells.items()})
    batch = {feature: cells[feature] for feature in sorted(cells.keys() - {f for four in fours for f in four})}
    for four in fours:
        batch |= {feature: cells[feature] for feature in four}
        if sum(each.count for each in batch.values()) >= _CELLS_IN_BATCH:
            yield batch
            batch = {}
    if batch:
        yield batch


def _estimates(
    batch: dict[Feature, Cells], fitted: Shards[_Residuals], reference: Shards[_Residuals], exact: type
) -> list[Estimate]:
    def add(rows: _Residuals, sums: np.ndarray) -> None:
        for four in fours:
            hit = tuple(batch[feature].hit(rows.block).values for feature in four)
            scatter_four(hit, tuple(sums[tables[feature]] for feature in four), rows.moments)
        for feature in singles:
            scatter(*batch[feature].hit(rows.block), rows.moments, sums[tables[feature]])

    def estimate(feature: Feature) -> Estimate:
        gains, surprises = _judge(learned[tables[feature]], judged[tables[feature]], L2_GRID)
        return Estimate(feature, float(gains.max()), float(L2_GRID[gains.argmax()]), float(surprises.max()))

    ends = list(accumulate((each.count for each in batch.values()), initial=0))
    tables = {feature: slice(*bounds) for feature, bounds in zip(batch, pairwise(ends), strict=True)}
    fours = in_fours({feature: each.count for feature, each in batch.items() if not each.has_lists})
    singles = [feature for feature in batch if not any(feature in four for four in fours)]
    zero: Callable[[], np.ndarray] = partial(np.zeros, ends[-1], exact)
    learned, judged = fitted.accumulate(add, zero), reference.accumulate(add, zero)
    return in_threads(estimate, list(batch))


@kernel
def _judge(learned: np.ndarray, judged: np.ndarray, l2_grid: Floats) -> tuple[Floats, Floats]:
    gains, surprises = np.zeros(len(l2_grid)), np.zeros(len(l2_grid))
    one, half, third = np.float32(1), np.float32(1 / 2), np.float32(1 / 3)
    for index, l2 in enumerate(l2_grid):
        gain = excess = variance = np.float32(0)
        for cell in range(len(learned)):
            g, h = np.float32(learned[cell].real), np.float32(learned[cell].imag)
            inverse = one / (h + l2)
            w = min(max(g * inverse, -_LARGEST_STEP), _LARGEST_STEP)
            gain += w * (np.float32(judged[cell].real) - half * w * (one + third * w) * np.float32(judged[cell].imag))
            excess += (g * g - h) * inverse
            variance += (h + h * h + h * h) * inverse * inverse
        gains[index], surprises[index] = gain, excess / np.sqrt(variance + 1e-12)
    return gains, surprises
