"""Screening: a quick estimate of each of many candidates' selection scores, without fitting them.

With the scores frozen, G = Σ(y−p) and H = Σ p(1−p) for each level of a candidate give the Newton step
w = G/(H+λ). The same sums on the reference rows give that step's gain there, to second order.

The screening score is the selection score (see `trial`) of those weights, at the best λ of a grid. A table of sums has
one int64 for each cell (see `cell_indexing`), with G and H packed into it (see `residuals`).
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
"""The λs at which each candidate is scored. More cost time; fewer underrate a candidate whose λ lies between."""
_MAX_STEP = np.float32(1.5)
"""The cap on a level's Newton step, in log odds. Higher overshoots where clicks are rare; lower underrates effects.

The exact fit that confirms a candidate needs no cap.
"""
_BATCH_CELLS = 1024
"""The cells that are scored at a time. More fall out of cache; fewer add overhead."""
_EVIDENCE_BONUS = 3.0
"""Nats added to a candidate's evidence. More send noise on to exact fits; fewer miss weak conjunctions.

Screening charges a candidate for the freedom that its members have used already, which its exact fit doesn't.
"""


class ScreeningResult(NamedTuple):
    """What screening estimates for one candidate."""

    feature: Feature
    l2: float
    """The λ that gives the highest screening score."""
    screening_score: float
    """The estimated selection score at that λ, in nats."""
    expected_gain: float
    """What the reference rows would gain, in nats, if the estimated weights were right."""


def screen(
    candidates: Sequence[Feature], frozen: FrozenScores, evidence_bonus: float = _EVIDENCE_BONUS
) -> list[ScreeningResult]:
    """Estimate each candidate's selection score on top of the frozen scores. The results come in no set order."""
    if not candidates:
        return []
    indexers = cell_indexers(candidates, frozen.design, frozen.reference.map(lambda rows: rows.block))
    indexers.sort(key=lambda indexer: indexer.count)
    batch_count = min(
        8 * sum(indexer.count for indexer in indexers) // frozen.fitted.accumulator_bytes + 1, len(indexers)
    )
    batches = [indexers[first::batch_count] for first in range(batch_count)]  # each with small tables and large ones
    scorer = frozen.selection_scorer._replace(slack=frozen.selection_scorer.slack - evidence_bonus)
    largest = max(sum(indexer.count for indexer in batch) for batch in batches)
    found = frozen.fitted.map_passes(partial(_screen_batch, *frozen.residuals, scorer), batches, 2 * 8 * largest)
    return [estimate for batch in found for estimate in batch]


def _screen_batch(
    fitted: Residuals, reference: Residuals, scorer: SelectionScorer, batch: list[CellIndexer]
) -> list[ScreeningResult]:
    """Screen a batch of candidates, in one pass over the fit rows and one over the reference rows."""

    def zero() -> Integers:
        return np.zeros(ends[-1], np.int64)

    def add(rows: BlockResiduals, sums: Integers) -> None:
        for indexer, table in tables:
            indexer.add(rows.block, rows.words, sums[table])

    def estimate(candidate: tuple[CellIndexer, slice]) -> ScreeningResult:
        indexer, table = candidate
        gains, expected_gains, evidence = _score_cells(
            fit_sums[table], reference_sums[table], fitted.unit, reference.unit, _L2_GRID
        )
        best = int(np.argmax(screening_scores := scorer.selection_score(gains, expected_gains, evidence)))
        return ScreeningResult(
            indexer.feature, float(_L2_GRID[best]), float(screening_scores[best]), float(expected_gains[best])
        )

    ends = list(accumulate((indexer.count for indexer in batch), initial=0))
    tables = [(indexer, slice(*bounds)) for indexer, bounds in zip(batch, pairwise(ends), strict=True)]
    fit_sums, reference_sums = fitted.rows.accumulate(add, zero), reference.rows.accumulate(add, zero)
    return thread_map(estimate, tables)


@kernel
def _score_cells(
    fit_sums: Integers, reference_sums: Integers, fit_unit: float, reference_unit: float, grid: Floats
) -> Floats:
    """Return a candidate's reference gain, expected gain and evidence at each λ, with the shape (3, len(grid))."""
    sums = np.zeros((3, len(grid)))
    one, half, third = np.float32(1), np.float32(1 / 2), np.float32(1 / 3)
    occupied = np.empty(_BATCH_CELLS, np.uint64)
    fit_g, fit_h = np.empty(_BATCH_CELLS, np.float32), np.empty(_BATCH_CELLS, np.float32)
    reference_g, reference_h = np.empty(_BATCH_CELLS, np.float32), np.empty(_BATCH_CELLS, np.float32)
    for start in range(0, len(fit_sums), _BATCH_CELLS):
        filled = 0  # most cells of a large table are empty
        for cell in range(np.uint64(start), np.uint64(min(start + _BATCH_CELLS, len(fit_sums)))):
            occupied[np.uint64(filled)] = cell
            filled += fit_sums[cell] != 0
        for at in range(filled):
            fit_g[at], fit_h[at] = unpack_residual(fit_sums[occupied[at]], np.float32(fit_unit))
            reference_g[at], reference_h[at] = unpack_residual(reference_sums[occupied[at]], np.float32(reference_unit))
        for index in range(len(grid)):
            gain = expected_gain = evidence = np.float32(0)
            l2, variance = grid[index], one / grid[index]
            for at in range(filled):
                g, h = fit_g[at], fit_h[at]
                w = min(max(g / (h + l2), -_MAX_STEP), _MAX_STEP)
                cost = half * w * w * reference_h[at]
                gain += w * reference_g[at] - cost * (one + third * w)
                expected_gain += cost
                evidence += w * g - half * (w * w * (h + l2) + fast_math.log(one + h * variance))
            sums[0, index] += gain
            sums[1, index] += expected_gain
            sums[2, index] += evidence
    return sums
