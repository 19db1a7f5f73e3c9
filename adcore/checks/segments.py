"""Segments, which are the levels of categorical columns that have a large share of the rows, and sums over them.

Arrays by segment have 1 + len(segments) entries along their first axis: all rows first, and then each segment.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from adcore.compiled import Floats, Integers, kernel
from adcore.days.contingency import add_tables
from adcore.days.day import Day
from adcore.evaluation.predictions import PredictedRows, Predictions
from adcore.features.inputs import Input

_LARGE_SHARE = 0.05
"""The share of the rows that makes a level a segment.

Lower holds nights for small campaigns; higher misses faults in sizeable ones.
"""
_MAX_REPORTED = 3
"""The most findings that one test of the segments reports.

Columns overlap, so more would only repeat the same fault; fewer could hide a second fault.
"""


class Segment(NamedTuple):
    """The rows with one level of a categorical column."""

    column: Input
    level: int
    text: str

    def __str__(self) -> str:
        return f"{self.column.name} = {self.text[:60]!r}"


def large_segments(columns: Iterable[Input], days: Sequence[Day]) -> list[Segment]:
    """Return a segment for each categorical level that has between 5% and 95% of these days' rows."""
    segments, min_rows = [], _LARGE_SHARE * sum(day.rows for day in days)
    for column in (column for column in columns if column.kind == "category"):
        table = add_tables(day.tables[column.name].without_rare() for day in days)
        table = table.filter((table.rows >= min_rows) & (table.rows <= min_rows / _LARGE_SHARE - min_rows))
        texts = table.texts.to_pylist()
        segments += [Segment(column, int(level), text or "") for level, text in zip(table.levels, texts, strict=True)]
    return segments


def sum_by_segment(
    predictions: Predictions, terms: Callable[[PredictedRows], Floats], segments: Sequence[Segment]
) -> Floats:
    """Sum per-row terms over all rows and then over each segment, into the shape (1 + segments, terms).

    `terms` returns an array of the shape (terms, rows) for each piece.
    """

    def sums(piece: PredictedRows) -> Floats:
        values, columns = np.ascontiguousarray(terms(piece), float), piece.shard.columns
        inside = (
            _sum_where(columns[segment.column.encoded_name].to_numpy(), np.uint32(segment.level), values)
            for segment in segments
        )
        return np.array([values.sum(axis=1), *inside])

    return predictions.sum(sums)


@kernel
def _sum_where(levels: Integers, level: np.uint32, values: Floats) -> Floats:
    """Return the sum of each term over the rows that have a level. `values` has the shape (terms, rows)."""
    sums = np.empty(len(values))
    for term in range(len(values)):
        total = 0.0
        for row in range(len(levels)):
            value = values[term, row]
            total += value if levels[row] == level else 0.0
        sums[term] = total
    return sums


def log_ratios_to_rest(amounts: Floats, bases: Floats) -> Floats:
    """Return log(amounts / bases) for all rows, and then each segment's log ratio less that of the rows outside it."""
    amounts, bases = amounts + 1e-12, bases + 1e-9
    others = np.maximum(amounts[0] - amounts[1:], 1e-12) / np.maximum(bases[0] - bases[1:], 1e-9)
    return np.asarray(np.log(amounts / bases / np.append(1, others)))


def worst_first(excess: Floats, segments: Sequence[Segment]) -> list[tuple[int, Segment | None]]:
    """Return the index and segment of up to three entries whose excess is above zero, at most one per column.

    The entry for all rows comes first, with None as its segment, and the others follow by falling excess.
    """
    worst: dict[Input | None, tuple[int, Segment | None]] = {}
    for index in sorted(np.flatnonzero(excess > 0).tolist(), key=lambda index: (index > 0, -excess[index])):
        segment = segments[index - 1] if index else None
        worst.setdefault(segment.column if segment else None, (index, segment))
    return list(worst.values())[:_MAX_REPORTED]
