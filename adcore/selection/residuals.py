"""Each row's y − p and p(1−p), as two whole numbers in one word. So a row costs a table a single addition.

Both are times the row's count. The unit is as small as lets every row add up without overflow. Each rounding error is
carried to the next row, so none builds up.
"""

from typing import NamedTuple

import numpy as np

from adcore.compiled import Floats, Integers, inlined, kernel
from adcore.fitting.design import Block
from adcore.fitting.objective import ScoredBlock
from adcore.memory import spill_if_needed
from adcore.rows.map_reduce import Shards

# Short of 2^31, since the items of a list may share a cell.
_LARGEST_SUM = 2.0**29


class BlockResiduals(NamedTuple):
    block: Block
    words: Integers


class Residuals(NamedTuple):
    rows: Shards[BlockResiduals]
    unit: float

    @classmethod
    def of(cls, rows: Shards[ScoredBlock]) -> "Residuals":
        def packed(part: ScoredBlock) -> BlockResiduals:
            return BlockResiduals(
                part.block,
                spill_if_needed(_packed(part.block.labels, part.block.counts, part.probabilities(), 1 / unit)),
            )

        def absolute_errors(part: ScoredBlock) -> float:
            return float(part.block.times_counts(np.abs(part.block.labels - part.probabilities())).sum())

        unit = (rows.sum(absolute_errors) + 1) / _LARGEST_SUM  # |y − p| is never less than p(1−p)
        return cls(rows.map(packed), unit)


@inlined
def unpack_residual(word: np.int64, unit: np.float32) -> tuple[np.float32, np.float32]:
    return np.float32(np.int32(word >> 32)) * unit, np.float32(np.int32(word)) * unit


@kernel
def _packed(labels: Floats, counts: Integers | None, probabilities: Floats, scale: float) -> Integers:
    words = np.empty(len(labels), np.int64)
    errors = variances = 0.5
    before = np.int64(0)
    for row in range(len(words)):
        p, weight = np.float64(probabilities[row]), scale if counts is None else scale * counts[row]
        errors += (labels[row] - p) * weight
        variances += p * (1 - p) * weight
        so_far = (np.int64(np.floor(errors)) << 32) + np.int64(variances)
        words[row], before = so_far - before, so_far
    return words
