"""Large segments of the traffic, and sums over each."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from adcore.compiled import Floats
from adcore.days.day import Day
from adcore.days.tables import added
from adcore.evaluation.predictions import Predicted, Predictions
from adcore.features.inputs import Input

_LARGE_SHARE = 0.05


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
        table = added(day.tables[column.name].common() for day in days)
        table = table.taken((table.rows >= least) & (table.rows <= least / _LARGE_SHARE - least))
        texts = table.texts.to_pylist()
        segments += [Segment(column, int(level), text or "") for level, text in zip(table.levels, texts, strict=True)]
    return segments


def sum_by_segment(
    predictions: Predictions, terms: Callable[[Predicted], Floats], segments: Sequence[Segment]
) -> Floats:
    """Add up terms of the shape (terms, rows): over all rows first, and then over each segment."""

    def sums(part: Predicted) -> Floats:
        values, columns = terms(part), part.shard.columns
        inside = (np.flatnonzero(columns[each.column.key].to_numpy() == each.level) for each in segments)
        return np.array([values.sum(axis=1), *(values[:, rows].sum(axis=1) for rows in inside)])

    return predictions.sum(sums)
