"""Large segments of the traffic, and sums over each."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from adcore.compiled import Floats
from adcore.days.contingency import add_tables
from adcore.days.day import Day
from adcore.evaluation.predictions import PredictedRows, Predictions
from adcore.features.inputs import Input

_LARGE_SHARE = 0.05
_COLUMNS_NAMED = 3
"""Columns overlap, so more would only repeat the same fault."""


class Segment(NamedTuple):
    """The rows with one level of a categorical column."""

    column: Input
    level: int
    text: str

    def __str__(self) -> str:
        return f"{self.column.name} = {self.text[:60]!r}"


def large_segments(columns: Iterable[Input], days: Sequence[Day]) -> list[Segment]:
    """Return the levels that have a twentieth of these days' rows, and leave as much to the others."""
    segments, least = [], _LARGE_SHARE * sum(day.rows for day in days)
    for column in (column for column in columns if column.kind == "category"):
        table = add_tables(day.tables[column.name].without_rare() for day in days)
        table = table.filter((table.rows >= least) & (table.rows <= least / _LARGE_SHARE - least))
        texts = table.texts.to_pylist()
        segments += [Segment(column, int(level), text or "") for level, text in zip(table.levels, texts, strict=True)]
    return segments


def sum_by_segment(
    predictions: Predictions, terms: Callable[[PredictedRows], Floats], segments: Sequence[Segment]
) -> Floats:
    """Add up terms of the shape (terms, rows): over all rows first, and then over each segment."""

    def sums(part: PredictedRows) -> Floats:
        values, columns = terms(part), part.shard.columns
        inside = (np.flatnonzero(columns[each.column.encoded_name].to_numpy() == each.level) for each in segments)
        return np.array([values.sum(axis=1), *(values[:, rows].sum(axis=1) for rows in inside)])

    return predictions.sum(sums)


def log_ratios_to_rest(amounts: Floats, bases: Floats) -> Floats:
    """Return the log of amounts over their bases: for all rows, and then for each segment less that of the others."""
    amounts, bases = amounts + 1e-12, bases + 1e-9
    others = np.maximum(amounts[0] - amounts[1:], 1e-12) / np.maximum(bases[0] - bases[1:], 1e-9)
    return np.asarray(np.log(amounts / bases / np.append(1, others)))


def worst_first(excess: Floats, segments: Sequence[Segment]) -> list[tuple[int, Segment | None]]:
    """Return where the excess is above zero: all rows first, and then the worst segment of each of a few columns."""
    worst: dict[Input | None, tuple[int, Segment | None]] = {}
    for at in sorted(np.flatnonzero(excess > 0).tolist(), key=lambda at: (at > 0, -excess[at])):
        segment = segments[at - 1] if at else None
        worst.setdefault(segment.column if segment else None, (at, segment))
    return list(worst.values())[:_COLUMNS_NAMED]
