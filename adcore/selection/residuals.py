"""Packing each row's residual y − p and variance p(1−p) into one int64, so that screening adds both at once.

A word has the residual in its high 32 bits and the variance in its low 32, in fixed point, each times the row's count.
The unit is as small as lets every row add up without overflow. Each rounding error is passed on to the next row, so
none builds up.
"""

from typing import NamedTuple

import numpy as np

from adcore.compiled import Floats, Integers, inlined, kernel
from adcore.fitting.design import Block
from adcore.fitting.objective import ScoredBlock
from adcore.memory import spill_if_needed
from adcore.rows.map_reduce import Shards

_MAX_SUM = 2.0**29
"""What all rows' |y − p| add up to, in units. Lower loses precision; 2^31 overflows, as a list's items share cells."""


class BlockResiduals(NamedTuple):
    """A block, with a packed word for each of its stored rows."""

    block: Block
    words: Integers


class Residuals(NamedTuple):
    """The packed residuals of some rows, and the value of one fixed-point unit."""

    rows: Shards[BlockResiduals]
    unit: float

    @classmethod
    def of(cls, rows: Shards[ScoredBlock]) -> "Residuals":
        """Pack the residuals and variances of scored rows."""

        def pack_block(scored: ScoredBlock) -> BlockResiduals:
            return BlockResiduals(
                scored.block,
                spill_if_needed(
                    _pack_residuals(scored.block.labels, scored.block.counts, scored.probabilities(), 1 / unit)
                ),
            )

        def absolute_errors(scored: ScoredBlock) -> float:
            return float(scored.block.times_counts(np.abs(scored.block.labels - scored.probabilities())).sum())

        unit = (rows.sum(absolute_errors) + 1) / _MAX_SUM  # |y − p| is never less than p(1−p)
        return cls(rows.map(pack_block), unit)


@inlined
def unpack_residual(word: np.int64, unit: np.float32) -> tuple[np.float32, np.float32]:
    """Return Σ(y − p) and Σ p(1−p) from a sum of packed words."""
    return np.float32(np.int32(word >> 32)) * unit, np.float32(np.int32(word)) * unit


@kernel
def _pack_residuals(labels: Floats, counts: Integers | None, probabilities: Floats, scale: float) -> Integers:
    """Return each row's y − p and p(1−p), times its count and `scale`, packed into one word."""
    words = np.empty(len(labels), np.int64)
    errors = variances = 0.5
    previous = np.int64(0)
    for row in range(len(words)):
        p, weight = np.float64(probabilities[row]), scale if counts is None else scale * counts[row]
        errors += (labels[row] - p) * weight
        variances += p * (1 - p) * weight
        cumulative = (np.int64(np.floor(errors)) << 32) + np.int64(variances)
        words[row], previous = cumulative - previous, cumulative
    return words
