"""Scoring labelled days with one model or two, a day at a time, and adding up the results by day and by group."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from adcore.compiled import Floats, Integers
from adcore.days.contingency import add_tables
from adcore.days.day import Day
from adcore.errors import LogError
from adcore.evaluation.paired import PairedEvaluation
from adcore.evaluation.predictions import PredictedRows, Predictor, predict
from adcore.features.inputs import Input
from adcore.features.levels import find_levels
from adcore.night.timeline import Timeline
from adcore.offline.results import OURS, THEIRS, DayResult, Evaluation, GroupResult, result_fields
from adcore.progress import track
from adcore.rows.map_reduce import add
from adcore.rows.shard import rows_of
from adcore.store.provenance import CurvePoint

_MAX_FAIR_MISCALIBRATION = 1.25
"""The factor by which a model's predictions may be off, before readers are told that this weighs on its log loss."""


class EvaluatedModel(NamedTuple):
    """A model to evaluate."""

    name: str
    predictor: Callable[[Day], Predictor]
    """Returns its predictor for a day, which gives NaN for a row that it can't score."""
    why_unscored: str
    """What to tell people of such rows."""


@dataclass(frozen=True)
class Grouping:
    """A column's most frequent levels, each of which is a group of rows. The other rows are one more."""

    column: str | None
    levels: Integers
    """Their hashes, sorted."""
    texts: list[str]

    @classmethod
    def of(cls, column: str | None, days: Sequence[Day], max_groups: int) -> "Grouping":
        """Choose the groups from the days' contingency tables. Without a column, all the rows are in the last."""
        if not column:
            return cls(None, np.empty(0, np.uint32), [])
        table = add_tables(day.tables[column] for day in days)
        table = table.filter(table.texts.is_valid().to_numpy(zero_copy_only=False))
        table = table.filter(np.argsort(np.argsort(-table.rows, kind="stable")) < max_groups)
        return cls(column, table.levels, table.texts.to_pylist())

    def groups_of(self, piece: PredictedRows) -> Integers:
        """Return the index of each stored row's group."""
        groups = np.full(piece.shard.stored_rows, len(self.levels))
        if self.column and len(self.levels):
            hashes = piece.shard.columns[Input(self.column, "category").encoded_name].to_numpy()
            rows, places = find_levels(hashes, self.levels)
            groups[rows] = places
        return groups


class _Sums(NamedTuple):
    """The evaluation of each group, the traffic, and how much of that each model couldn't score."""

    groups: tuple[PairedEvaluation, ...]
    traffic: float
    unscored: Floats

    @classmethod
    def of(cls, grouping: Grouping, piece: PredictedRows) -> "_Sums":
        """Return the sums on a piece, leaving out the rows that any model can't score."""
        unscored, weights = np.isnan(list(piece.scores.values())), piece.shard.weights
        groups = np.where(unscored.any(axis=0), -1, grouping.groups_of(piece))
        members = (np.flatnonzero(groups == group) for group in range(len(grouping.levels) + 1))
        evaluations = tuple(PairedEvaluation.of_piece(piece.take(rows), list(piece.scores)) for rows in members)
        return cls(evaluations, float(weights.sum()), unscored @ weights)

    @property
    def overall(self) -> PairedEvaluation:
        return reduce(PairedEvaluation.__add__, self.groups)


def evaluate_days(
    days: Sequence[Day], models: Sequence[EvaluatedModel], timeline: Timeline, grouping: Grouping
) -> Evaluation:
    """Score the days with our model and any rival, and return the results on the rows that both can score.

    `timeline` has our model's versions. If no row can be scored, it raises `LogError`.
    """
    named, total, results = dict(zip((OURS, THEIRS), models, strict=False)), None, []
    for day in track(days, "Scoring days"):
        predictors = {name: model.predictor(day) for name, model in named.items()}
        sums = predict(rows_of([day.shard]), predictors).sum(partial(_Sums.of, grouping))
        total = add(total, sums) if total else sums
        if (paired := sums.overall).rows:
            versions = timeline.versions(day.start, day.stop)
            results.append(DayResult(**result_fields(paired), date=day.date, versions=versions))
    assert total, "there is at least one day"

    shares = zip(models, total.unscored / total.traffic, strict=True)
    unscored = [f"{100 * share:.3g}% of the rows {model.why_unscored}" for model, share in shares if share]
    if not results:
        raise LogError(f"nothing can be scored from {days[0].date} to {days[-1].date}: {'; '.join(unscored)}")
    groups = [
        GroupResult(**result_fields(paired), level=level)
        for level, paired in zip([*grouping.texts, None], total.groups, strict=True)
        if grouping.column and paired.rows
    ]
    overall = total.overall
    evaluation = Evaluation(
        **result_fields(overall),
        models_compared=[model.name for model in models],
        curves=[[CurvePoint(**point._asdict()) for point in overall.curve(name)] for name in named],
        days=results,
        by=grouping.column,
        groups=sorted(groups, key=lambda group: (group.level is None, -group.rows)),
    )
    warnings = [*(f"{why}, so they are left out" for why in unscored), *_calibration_warnings(evaluation)]
    return evaluation.model_copy(update={"warnings": warnings})


def _calibration_warnings(evaluation: Evaluation) -> Iterator[str]:
    """Yield a warning for each of two models whose predictions are so far off that this may decide the comparison."""
    for name, scores in zip(evaluation.models_compared, evaluation.models, strict=True):
        low, high = scores.predicted_over_observed_interval or (1, 1)
        if evaluation.against and (low > _MAX_FAIR_MISCALIBRATION or high < 1 / _MAX_FAIR_MISCALIBRATION):
            yield (
                f"{name} predicts {scores.predicted_over_observed:.3g} times the positives, which raises its log loss. "
                "Check that it and logs.negative_rate allow for the same sampling; auROC compares the ranking alone"
            )
