"""A quick estimate of what each of many candidates would gain on the reference rows.

With the scores frozen, G = Σ(y−p) and H = Σ p(1−p) for each level of a candidate give the Newton step
w = G/(H+λ). The same sums on the reference rows give that step's gain there, to second order.
"""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from adcore.compiled import Floats, Integers, kernel, thread_map
from adcore.features.levels import Feature
from adcore.fitting import fast_math
from adcore.selection.cell_indexing import CellIndexer, cell_indexers
from adcore.selection.residuals import BlockResiduals, Residuals, unpack_residual
from adcore.selection.trial import FrozenScores, SelectionScorer

_L2_GRID = np.array([1, 4, 16, 64, 256, 1024], np.float32)

# A bare step overshoots where clicks are rare. The exact fit that confirms a candidate needs no cap.
_LARGEST_STEP = np.float32(1.5)
_RUN = 1024
# Here a candidate pays for the freedom that its members have used already. Its trial gives that back.
_BENEFIT_OF_DOUBT = 3.0


class ScreeningResult(NamedTuple):
    feature: Feature
    l2: float
    """The λ that has the most support."""
    screening_score: float
    """That support."""
    expected_gain: float


def screen(
    candidates: Sequence[Feature], frozen: FrozenScores, benefit_of_doubt: float = _BENEFIT_OF_DOUBT
) -> list[ScreeningResult]:
    if not candidates:
        return []
    cells = cell_indexers(candidates, frozen.design, frozen.reference.map(lambda rows: rows.block))
    cells.sort(key=lambda each: each.count)
    count = min(8 * sum(each.count for each in cells) // frozen.fitted.accumulator_bytes + 1, len(cells))
    batches = [cells[first::count] for first in range(count)]  # each with small tables and large ones
    scale = frozen.scale._replace(slack=frozen.scale.slack - benefit_of_doubt)
    largest = max(sum(each.count for each in batch) for batch in batches)
    found = frozen.fitted.map_passes(partial(_estimates, *frozen.residuals, scale), batches, 2 * 8 * largest)
    return [estimate for batch in found for estimate in batch]


def _estimates(
    fitted: Residuals, reference: Residuals, scale: SelectionScorer, batch: list[CellIndexer]
) -> list[ScreeningResult]:
    def zero() -> Integers:
        return np.zeros(ends[-1], np.int64)

    def add(rows: BlockResiduals, sums: Integers) -> None:
        for cells, table in tables:
            cells.add(rows.block, rows.words, sums[table])

    def estimate(candidate: tuple[CellIndexer, slice]) -> ScreeningResult:
        cells, table = candidate
        gains, promises, evidence = _judge(learned[table], judged[table], fitted.unit, reference.unit, _L2_GRID)
        best = int(np.argmax(hopes := scale.selection_score(gains, promises, evidence)))
        return ScreeningResult(cells.feature, float(_L2_GRID[best]), float(hopes[best]), float(promises[best]))

    ends = list(accumulate((cells.count for cells in batch), initial=0))
    tables = [(cells, slice(*bounds)) for cells, bounds in zip(batch, pairwise(ends), strict=True)]
    learned, judged = fitted.rows.accumulate(add, zero), reference.rows.accumulate(add, zero)
    return thread_map(estimate, tables)


@kernel
def _judge(learned: Integers, judged: Integers, unit: float, judged_unit: float, grid: Floats) -> Floats:
    """At each λ: the gain, the promise and the evidence."""
    sums = np.zeros((3, len(grid)))
    one, half, third = np.float32(1), np.float32(1 / 2), np.float32(1 / 3)
    own, later = np.empty(_RUN, np.int64), np.empty(_RUN, np.int64)
    for start in range(0, len(learned), _RUN):
        filled = 0  # most cells of a large table are empty
        for cell in range(np.uint64(start), np.uint64(min(start + _RUN, len(learned)))):
            own[np.uint64(filled)], later[np.uint64(filled)] = learned[cell], judged[cell]
            filled += learned[cell] != 0
        for index in range(len(grid)):
            gain = promise = evidence = np.float32(0)
            l2, variance = grid[index], one / grid[index]
            for at in range(filled):
                g, h = unpack_residual(own[at], np.float32(unit))
                later_g, later_h = unpack_residual(later[at], np.float32(judged_unit))
                w = min(max(g / (h + l2), -_LARGEST_STEP), _LARGEST_STEP)
                cost = half * w * w * later_h
                gain += w * later_g - cost * (one + third * w)
                promise += cost
                evidence += w * g - half * (w * w * (h + l2) + fast_math.log(one + h * variance))
            sums[0, index] += gain
            sums[1, index] += promise
            sums[2, index] += evidence
    return sums
