"""Screening pairs of many-level columns for a low-rank term, at a few cheap passes a pair.

The fit rows' residuals form a sparse matrix, with a row and a column for each level. Its leading singular vectors u and
v are found by power iteration, and a pair's score is what the best multiple of u[a] v[b] gains on the reference rows.
Each step takes out a vector's own echo, as `fitting.embedding` does, or noise would take many more steps to fade.

A table has an element for each of a column's codes, and a last one for unseen levels.
"""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from adcore.compiled import Floats, Integers, kernel
from adcore.features.factors import Factor
from adcore.features.levels import Feature
from adcore.fitting.design import Block
from adcore.fitting.fit import Fit
from adcore.fitting.hierarchies import determination_test
from adcore.fitting.objective import ScoredBlock
from adcore.memory import spill_if_needed
from adcore.rows.map_reduce import Shards
from adcore.selection.candidates import SelectionRules
from adcore.selection.trial import FrozenScores

_MIN_LEVELS = 50
"""The levels that a column needs to be paired. With fewer, a conjunction does as well; more miss some pairs."""
_MAX_COLUMNS = 12
"""The most columns to pair, strongest first. The time grows with its square; fewer miss pairs of weak columns."""
_STEPS = 10
"""The steps of power iteration, on each side in turn. Each costs a pass; fewer miss weak structure."""
_L2 = 20.0
"""The λ that keeps a rare level's entry small. Lower lets its noise lead; higher listens only to common levels."""
_BYTES_PER_LEVEL = 32
"""The memory of a pair's tables for each level, which limits how many batches run at once."""


class _Residuals(NamedTuple):
    """A block with its rows' y − p, (y − p)² and p(1−p), each times the row's count."""

    block: Block
    values: Floats

    @classmethod
    def of(cls, scored: ScoredBlock) -> "_Residuals":
        """Return the residuals of a scored block."""
        errors = scored.block.labels - (p := scored.probabilities())
        return cls(scored.block, spill_if_needed(scored.block.times_counts(np.array([errors, errors**2, p * (1 - p)]))))


_ERROR, _SQUARED_ERROR, _INFORMATION = range(3)


def candidate_pairs(model: Fit, factors: Sequence[Factor], rules: SelectionRules) -> list[Feature]:
    """Return the pairs of many-level categories that may get a term. Neither of a pair may determine the other."""
    design, evidence = model.objective.layout.design, model.evidence()
    columns = [(factor.name,) for factor in factors if factor.input.kind == "category" and not factor.is_folded]
    columns = [column for column in columns if column in evidence and len(design.column(column).slots) >= _MIN_LEVELS]
    columns = sorted(columns, key=lambda column: (-evidence[column], column))[:_MAX_COLUMNS]
    if len(columns) < 2:
        return []
    determines = determination_test(design, columns)
    return [
        a + b
        for a, b in combinations(sorted(columns), 2)
        if rules.allows(a + b) and not (determines(a, b) or determines(b, a))
    ]


def screen_pairs(pairs: Sequence[Feature], frozen: FrozenScores) -> dict[Feature, float]:
    """Return the nats that a term of rank one, for each pair, would gain on the reference rows."""
    if not pairs:
        return {}
    design, reference = frozen.design, frozen.reference.map(_Residuals.of)
    sizes = {name: len(design.column((name,)).slots) + 1 for pair in pairs for name in pair}
    for name in sizes:
        design.encode_reference((name,), reference.map(lambda rows: rows.block))
    fitted, size = frozen.fitted.map(_Residuals.of), sum(sizes[name] for pair in pairs for name in pair)
    ones = [np.ones(each, np.float32) for each in sizes.values()]
    information = _products(fitted, _INFORMATION, [(name, name) for name in sizes], ones, sizes)
    count = min(8 * size // fitted.accumulator_bytes + 1, len(pairs))
    job = partial(_screen_batch, fitted, reference, dict(zip(sizes, information, strict=True)))
    batches = [pairs[first::count] for first in range(count)]
    found = fitted.map_passes(job, batches, _BYTES_PER_LEVEL * size // count)
    return {
        pair: gain for batch, gains in zip(batches, found, strict=True) for pair, gain in zip(batch, gains, strict=True)
    }


def _screen_batch(
    fitted: Shards[_Residuals], reference: Shards[_Residuals], information: dict[str, Floats], pairs: Sequence[Feature]
) -> list[float]:
    """Return the scores of some pairs, which share their passes over the rows."""
    sizes = {name: len(table) for name, table in information.items()}
    shrinkage = {name: 1 / (information[name] + _L2) for pair in pairs for name in pair}
    flipped = [pair[::-1] for pair in pairs]
    echoes, other_echoes = (
        _products(fitted, _SQUARED_ERROR, each, [shrinkage[b] for _, b in each], sizes) for each in (pairs, flipped)
    )
    own = [np.zeros(sizes[a]) for a, _ in pairs]
    other = [np.random.default_rng(0).standard_normal(sizes[b]) for _, b in pairs]
    for _ in range(_STEPS):
        for index, ((a, _), sums) in enumerate(zip(pairs, _products(fitted, _ERROR, pairs, other, sizes), strict=True)):
            new = shrinkage[a] * (sums - echoes[index] * own[index])
            new[:-1] -= np.average(new, weights=information[a] + 1e-12)  # a constant would only find the other's effect
            scale = 1 / (np.sqrt(np.average(new * new, weights=information[a] + 1e-12)) + 1e-12)
            own[index], other[index] = new * scale, other[index] * scale
        own, other, pairs, flipped, echoes, other_echoes = other, own, flipped, pairs, other_echoes, echoes
    slopes = _products(reference, _ERROR, pairs, other, sizes)
    curvatures = _products(reference, _INFORMATION, pairs, [v * v for v in other], sizes)
    return [
        max(float(np.sum(u * slope)), 0) ** 2 / (2 * float(np.sum(u * u * curvature)) + 1e-30)
        for u, slope, curvature in zip(own, slopes, curvatures, strict=True)
    ]


def _products(
    rows: Shards[_Residuals], kind: int, pairs: Sequence[Feature], tables: Sequence[Floats], sizes: dict[str, int]
) -> tuple[Floats, ...]:
    """Return for each pair, by its first column's level, the sum of a kind of residual times the second's table."""

    def add(piece: _Residuals, totals: tuple[Floats, ...]) -> None:
        for (a, b), table, sums in zip(pairs, narrow, totals, strict=True):
            _add_products(piece.block.codes[a,].values, piece.block.codes[b,].values, piece.values[kind], table, sums)

    narrow = [table.astype(np.float32) for table in tables]
    return rows.accumulate(add, lambda: tuple(np.zeros(sizes[a]) for a, _ in pairs))


@kernel
def _add_products(codes: Integers, other_codes: Integers, per_row: Floats, table: Floats, sums: Floats) -> None:
    """Add each row's value, times the table's at its other code, to the sum at its code."""
    for row in range(len(per_row)):
        sums[codes[row]] += per_row[row] * table[other_codes[row]]
