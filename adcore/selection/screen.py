"""A quick estimate of what each of many candidates would gain on the reference rows.

With the scores frozen, G = Σ(y−p) and H = Σ p(1−p) for each level of a candidate give the Newton step
w = G/(H+λ). The same sums on the reference rows give that step's gain there, to second order.
"""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from adcore.compiled import Floats, Integers, in_threads, kernel
from adcore.features.levels import Feature
from adcore.selection.cells import Cells, cells_for
from adcore.selection.residuals import Part, Residuals, unpacked
from adcore.selection.trial import Frozen

L2_GRID = np.array([1, 4, 16, 64, 256, 1024], np.float32)

# A bare step overshoots where clicks are rare. The exact fit that confirms a candidate needs no cap.
_LARGEST_STEP = np.float32(1.5)
_RUN = 1024


class Estimate(NamedTuple):
    feature: Feature
    gain: float
    """In nats on the reference rows, at the best λ."""
    l2: float
    surprise: float
    """How far the fit rows alone are from having no such effect, in standard deviations."""


def screen(candidates: Sequence[Feature], frozen: Frozen) -> list[Estimate]:
    if not candidates:
        return []
    cells = cells_for(candidates, frozen.design, frozen.reference.map(lambda rows: rows.block))
    cells.sort(key=lambda each: each.count)
    count = min(8 * sum(each.count for each in cells) // frozen.fitted.ideal_total_bytes + 1, len(cells))
    batches = [cells[first::count] for first in range(count)]  # each with small tables and large ones
    found = frozen.fitted.jobs(partial(_estimates, *frozen.residuals), batches)
    return [estimate for batch in found for estimate in batch]


def _estimates(fitted: Residuals, reference: Residuals, batch: list[Cells]) -> list[Estimate]:
    def add(rows: Part, sums: Integers) -> None:
        for cells, table in tables:
            cells.add(rows.block, rows.words, sums[table])

    def estimate(candidate: tuple[Cells, slice]) -> Estimate:
        cells, table = candidate
        gains, surprises = _judge(learned[table], judged[table], fitted.unit, reference.unit, L2_GRID)
        return Estimate(cells.feature, float(gains.max()), float(L2_GRID[gains.argmax()]), float(surprises.max()))

    ends = list(accumulate((cells.count for cells in batch), initial=0))
    tables = [(cells, slice(*bounds)) for cells, bounds in zip(batch, pairwise(ends), strict=True)]
    learned, judged = (each.rows.accumulate(add, partial(np.zeros, ends[-1], np.int64)) for each in (fitted, reference))
    return in_threads(estimate, tables)


@kernel
def _judge(learned: Integers, judged: Integers, unit: float, judged_unit: float, grid: Floats) -> tuple[Floats, Floats]:
    gains, excesses, variances = np.zeros(len(grid)), np.zeros(len(grid)), np.full(len(grid), 1e-12)
    one, half, third = np.float32(1), np.float32(1 / 2), np.float32(1 / 3)
    own, later = np.empty(_RUN, np.int64), np.empty(_RUN, np.int64)
    for start in range(0, len(learned), _RUN):
        filled = 0  # most cells of a large table are empty
        for cell in range(np.uint64(start), np.uint64(min(start + _RUN, len(learned)))):
            own[np.uint64(filled)], later[np.uint64(filled)] = learned[cell], judged[cell]
            filled += learned[cell] != 0
        for index in range(len(grid)):
            gain = excess = variance = np.float32(0)
            for at in range(filled):
                g, h = unpacked(own[at], np.float32(unit))
                later_g, later_h = unpacked(later[at], np.float32(judged_unit))
                inverse = one / (h + grid[index])
                w = min(max(g * inverse, -_LARGEST_STEP), _LARGEST_STEP)
                gain += w * (later_g - half * w * (one + third * w) * later_h)
                excess += (g * g - h) * inverse
                variance += (h + h * h + h * h) * inverse * inverse
            gains[index] += gain
            excesses[index] += excess
            variances[index] += variance
    return gains, excesses / np.sqrt(variances)
