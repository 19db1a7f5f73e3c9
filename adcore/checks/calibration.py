"""Whether predictions add up to what was observed, overall and in large segments."""

from collections.abc import Iterator, Sequence
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtri

from adcore.compiled import Floats
from adcore.days.day import Day
from adcore.days.tables import added
from adcore.evaluation.predictions import Predicted, Predictions, Predictor, predict
from adcore.features.inputs import Input
from adcore.rows.shard import Shard
from adcore.rows.sums import rows_of
from adcore.store.records import Finding

_MARGIN = 1.25
_MARGIN_WITHOUT_PAST = 1.5
_LEAST_PAST_DAYS, _MOST_PAST_DAYS = 3, 14
_USUAL_SIGMAS = 3
_CHANCE = 0.002
_LARGE_SHARE, _NOTABLE_SHARE = 0.05, 0.005
_COLUMNS_NAMED = 3


class Segment(NamedTuple):
    column: Input
    level: int
    text: str


class Segments(NamedTuple):
    large: list[Segment]
    new: list[Segment]
    """Such as a campaign's launch. Its rows count in no segment, or it would be held against its advertiser."""


def find_segments(columns: Sequence[Input], holdout: Sequence[Day], past: Sequence[Day]) -> Segments:
    segments, traffic = Segments([], []), sum(day.rows for day in holdout)
    for column in (column for column in columns if column.kind == "category"):
        table = added(day.tables[column.name] for day in holdout)
        table = table.taken((table.rows >= _NOTABLE_SHARE * traffic) & (table.rows <= (1 - _LARGE_SHARE) * traffic))
        earlier = sum(np.append(d.tables[column.name].rows, 0)[d.tables[column.name].at(table.levels)] for d in past)
        known = earlier >= table.rows / 2
        for level, text, rows, is_known in zip(table.levels, table.texts.to_pylist(), table.rows, known, strict=True):
            if not is_known or rows >= _LARGE_SHARE * traffic:
                (segments.large if is_known else segments.new).append(Segment(column, int(level), text or ""))
    return segments


def check_calibration(
    holdout: Predictions,
    name: str,
    model: Predictor,
    past: Sequence[list[Shard]],
    same_hours: Sequence[list[Shard]],
    segments: Segments,
) -> Iterator[Finding]:
    """`past` is the earlier rows, day by day. They show how far a day usually strays.

    For a holdout of a few hours, `same_hours` shows how far those usually stray from the whole day.
    """

    @cache
    def history(of_hours: bool) -> np.ndarray:
        days = (same_hours if of_hours else past)[-_MOST_PAST_DAYS:]
        ratios = [_log_ratios(predict(rows_of(day), {name: model}), name, segments) for day in days]
        return np.reshape(ratios, (len(days), 2, 1 + len(segments.large)))

    def allowed(index: int) -> float:
        days, hours = (history(of_hours)[:, :, index].T for of_hours in (False, True))
        if not same_hours:
            return _margin(*days)
        usual = np.average(hours[0], weights=hours[1] ** -2) - np.average(days[0], weights=days[1] ** -2)
        return max(_margin(*days), _margin(*hours)) + abs(float(usual))

    def excess(index: int, chance: float) -> tuple[float, str] | None:
        """How far the interval lies beyond the margin, and the same in words."""
        ratio, half_width = ratios[index], -ndtri(chance / 2) * errors[index]
        certain = abs(ratio) - half_width
        if certain <= np.log(_MARGIN) or certain <= (margin := allowed(index)):
            return None
        figures = np.exp([ratio, ratio - half_width, ratio + half_width, -margin, margin])
        return certain - margin, "{:.2f} ({:.2f} to {:.2f}); the limits are {:.2f} and {:.2f}".format(*figures)

    ratios, errors = _log_ratios(holdout, name, segments)
    if overall := excess(0, _CHANCE):
        yield Finding(check="calibration", evidence=f"calibration: predicted over observed is {overall[1]}")

    excesses = ((excess(index, _CHANCE / len(segments.large)), each) for index, each in enumerate(segments.large, 1))
    beyond = sorted(((found, each) for found, each in excesses if found), key=lambda pair: pair[0], reverse=True)
    # The worst segment of a column stands for the rest, and a few columns for those that overlap them.
    worst: dict[str, Finding] = {}
    for (_, measured), (column, _, text) in beyond:
        where = f"{column.name} = {text[:60]!r}"
        evidence = f"calibration where {where}: predicted over observed, relative to the other rows, is {measured}"
        worst.setdefault(column.name, Finding(check="segment", column=column.name, evidence=evidence))
    yield from list(worst.values())[:_COLUMNS_NAMED]


def _log_ratios(predictions: Predictions, name: str, segments: Segments) -> tuple[Floats, Floats]:
    """Log of predicted over observed with its standard error: overall, then each segment's less the rest's."""

    def sums(part: Predicted) -> Floats:
        shard = part.shard
        predicted = shard.weights * expit(part.scores[name])
        terms = np.array([shard.labels, predicted, predicted * predicted * (1 - 1 / shard.weights)])

        def rows_in(segment: Segment) -> np.ndarray:
            return np.asarray(shard.columns[segment.column.key].to_numpy() == segment.level)

        familiar = ~reduce(np.logical_or, map(rows_in, segments.new), np.zeros(len(shard), bool))
        masks = (np.ones_like(familiar), familiar, *(rows_in(segment) & familiar for segment in segments.large))
        return np.array([np.einsum("ij,j", terms, mask.astype(float)) for mask in masks])

    def log_ratio(totals: Floats) -> tuple[Floats, Floats]:
        observed, predicted, sampling = np.maximum(totals, 0).T
        observed, predicted = observed + 0.5, predicted + 0.5
        # The variance that the count would have halfway between the two, so that none observed still counts.
        return np.log(predicted / observed), 1 / np.sqrt(observed * predicted) + sampling / predicted**2

    totals = predictions.sum(sums)
    ratios, variances = log_ratio(np.delete(totals, 1, axis=0))
    rest, rest_variances = log_ratio(totals[1] - totals[2:])
    ratios[1:] -= rest
    variances[1:] += rest_variances
    return ratios, np.sqrt(variances)


def _margin(ratios: Floats, errors: Floats) -> float:
    """On the log scale. The spread is about the days' own mean, so a bias that they all share earns nothing."""
    informative = errors < 0.5
    ratios, errors = ratios[informative], errors[informative]
    spread = max(float(np.var(ratios, ddof=1) - np.mean(errors**2)), 0) ** 0.5 if len(ratios) > 1 else 0
    least = _MARGIN if len(ratios) >= _LEAST_PAST_DAYS else _MARGIN_WITHOUT_PAST
    return float(max(np.log(least), _USUAL_SIGMAS * spread))
