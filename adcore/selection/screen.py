"""A quick estimate of what each of many candidates would gain on the reference rows.

With the scores frozen, G = Σ(y−p) and H = Σ p(1−p) for each level of a candidate give the Newton step
w = G/(H+λ). The same sums on the reference rows give that step's gain there, to second order. G and H travel
together as one complex number, so that a row costs a single addition to a table.
"""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from adcore.compiled import Floats, Integers, in_threads, kernel
from adcore.features.levels import Feature, Levels, conjoin
from adcore.memory import kept
from adcore.model.objective import Scored
from adcore.rows.sums import Shards

L2_GRID = np.array([1, 4, 16, 64, 256, 1024], np.float32)

# A bare step overshoots where clicks are rare. The exact fit that confirms a candidate needs no cap.
_LARGEST_STEP = np.float32(1.5)
_CELLS_IN_CACHE = 1 << 17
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
    factors: Mapping[str, Levels]
    moments: np.ndarray


def screen(
    candidates: Sequence[Feature], sizes: Mapping[str, int], fitted: Shards[Scored], reference: Shards[Scored]
) -> list[Estimate]:
    """`sizes` is each factor's number of levels."""
    exact = np.complex64 if len(fitted) <= _EXACT_SINGLE_PRECISION_ROWS else np.complex128

    def residuals(rows: Scored) -> _Residuals:
        p, moments = rows.probabilities(), np.empty(len(rows.scores), exact)
        moments.real, moments.imag = rows.block.labels - p, p * (1 - p)
        return _Residuals(rows.block.factors, kept(moments))

    most = max(min(4 * len(fitted), _CELLS_IN_CACHE), len(fitted) // 32)
    cells = {feature: min(16 * prod(sizes[name] for name in feature), most) for feature in candidates}
    both = fitted.map(residuals), reference.map(residuals)
    return [estimate for batch in _batches(cells) for estimate in _estimates(batch, *both, exact)]


def _batches(cells: Mapping[Feature, int]) -> Iterator[dict[Feature, slice]]:
    batch: dict[Feature, slice] = {}
    used = 0
    for feature, wanted in cells.items():
        size = 1 << (wanted - 1).bit_length()
        if batch and used + size > _CELLS_IN_BATCH:
            yield batch
            batch, used = {}, 0
        batch[feature] = slice(used, used + size)
        used += size
    if batch:
        yield batch


def _estimates(
    batch: dict[Feature, slice], fitted: Shards[_Residuals], reference: Shards[_Residuals], exact: type
) -> list[Estimate]:
    def add(rows: _Residuals, tables: np.ndarray) -> None:
        for feature, table in batch.items():
            _tally(*conjoin(rows.factors, feature), rows.moments, tables[table])

    def estimate(feature: Feature) -> Estimate:
        gains, surprises = _judge(learned[batch[feature]], judged[batch[feature]], L2_GRID)
        return Estimate(feature, float(gains.max()), float(L2_GRID[gains.argmax()]), float(surprises.max()))

    size = max(table.stop for table in batch.values())
    learned, judged = (rows.accumulate(add, lambda: np.zeros(size, exact)) for rows in (fitted, reference))
    return in_threads(estimate, list(batch))


@kernel
def _tally(hashes: Integers, starts: Integers | None, moments: np.ndarray, table: np.ndarray) -> None:
    mask = np.uint32(len(table) - 1)
    if starts is None:
        for row in range(len(moments)):
            table[hashes[row] & mask] += moments[row]
    else:
        for row in range(len(moments)):
            for at in range(starts[row], starts[row + 1]):
                table[hashes[np.uint64(at)] & mask] += moments[row]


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
