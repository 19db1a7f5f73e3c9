"""Outliers: new levels that are far more unusual than their column's λ allows, and the weights that they get instead.

A column's λ is learned from the levels that it has had. Where those were all alike, it is large, or the column is
dropped, and a new advertiser with three times the usual rate would be scored like the rest. So a new level's prior is a
mixture: nearly always that of its column, and otherwise a wide one. A level whose rows favour the wide prior gets it.

Arrays are by new level of one column. Sums are over the rows as they were sampled.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from adcore.checks.scope import Scope
from adcore.checks.segments import Segment
from adcore.compiled import Floats, Integers
from adcore.config.schema import Config
from adcore.days.contingency import ContingencyTable, add_tables
from adcore.evaluation.predictions import PredictedRows, predict
from adcore.features.factors import Factor
from adcore.features.inputs import Input
from adcore.features.levels import Feature, Levels, find_levels
from adcore.fitting.folding import Folding
from adcore.model.model import Model, build_model
from adcore.model.posterior import Posterior
from adcore.night.training_data import ProfilesBefore, SoundDays
from adcore.rows.shard import Shard, rows_of
from adcore.rows.slicing import filter_rows, systematic_sample
from adcore.store.findings import Finding

_WIDE_L2 = 1.0
"""The λ of the wide prior. Higher shrinks real outliers; lower needs more rows to favour it."""
_MIN_NATS = 4.6
"""The evidence that a level needs for the wide prior, which is right if one in a hundred is an outlier.

Less passes the luck of ordinary levels on to bids; more learns outliers later.
"""
_DROPPED_L2 = 300.0
"""The λ of a dropped column that an outlier brings back. Lower fits noise in its other levels; higher, nothing."""
_MIN_TESTED_L2 = 8.0
"""The λ under which a column learns any level quickly enough. Lower costs passes; higher leaves outliers shrunk."""
_MIN_POSITIVES = 15
"""The positives, observed or expected, from which a level is tested. Fewer cost time; more learn outliers later."""
_MAX_PAST_SHARE = 0.05
"""A level is new if its earlier share of the traffic was under this fraction of its present one.

Lower lets a trial run make a level old; higher weighs old levels by their latest days alone.
"""
_EARLIER_DAYS = 3
"""The days that show which levels are old. Fewer take a paused level for a new one; more take more reads."""
_SAMPLE_ROWS = 200_000
"""The most rows of new levels that are scored. More are slower; fewer miss small outliers among large levels."""
_MAX_ROUNDS = 3
"""The most columns that get outliers. Columns overlap, so each takes a pass; fewer miss unrelated launches."""
_NOTABLE_ODDS = 5.0
"""The factor on an outlier's odds from which people are told. Lower notifies of good ads; higher hides a broken tag."""
_NEWTON_STEPS = 12
"""The iterations that fit a level's weight under a prior. Fewer may stop short."""


class Outlier(NamedTuple):
    """A new level that has the wide prior, with the weight that is published for it and that weight's precision."""

    column: Input
    level: int
    text: str
    weight: float
    precision: float
    effect: float
    """The level's own part of that weight, without its past's."""

    def __str__(self) -> str:
        return str(Segment(self.column, self.level, self.text))

    @property
    def scope(self) -> Scope:
        return Scope(column=self.column.name, level=self.level)


def free_outliers(
    config: Config, model: Model, folding: Folding, l2: Mapping[Feature, float], recent: SoundDays, past: ProfilesBefore
) -> tuple[Model, list[Outlier]]:
    """Return a folded model with new weights for the outliers that were launched in its `recent` days, and those.

    A λ that the config fixes holds for every level.
    """
    columns = [
        column
        for column in model.inputs.columns
        if column.kind == "category"
        and l2.get((column.name,), _DROPPED_L2) >= _MIN_TESTED_L2
        and (column.name,) not in config.selection.forbidden
    ]
    launched, recent = _launched([] if config.train.l2 else columns, recent, past)
    kept = [filter_rows(shard, partial(_has_any, launched)) for shard in recent.shards] if launched else []
    sample = [systematic_sample(shard, _SAMPLE_ROWS // len(kept)) for shard in kept if len(shard)]
    outliers = list[Outlier]()
    for _ in range(_MAX_ROUNDS if sample else 0):
        scored = predict(rows_of(sample), {"": folding.as_logged_predictor(model)})
        sums = dict(zip(launched, scored.sum(partial(_sums_by_level, launched)), strict=True))
        tested = [
            _test(model, folding, column, table, sums[column], l2.get((column.name,), _DROPPED_L2))
            for column, table in launched.items()
        ]
        if not (found := max(tested, key=lambda result: result[0])[1]):
            break
        model, outliers = _with_outliers(model, found), [*outliers, *found]
        launched = {column: table for column, table in launched.items() if column != found[0].column}
        if not launched:
            break
    return model, outliers


def with_wide_priors(posterior: Posterior, outliers: Sequence[Outlier]) -> Posterior:
    """Return the posterior with the outliers' weights, precisions and priors."""
    if not outliers:
        return posterior
    l2 = dict(posterior.l2)
    for outlier in outliers:
        l2.setdefault((outlier.column.name,), _DROPPED_L2)
    levels, values, precision = np.array([(each.level, each.weight, each.precision) for each in outliers]).T
    slots, first = np.unique(posterior.weights.slots_of(Levels(levels.astype(np.uint32))).values, return_index=True)
    weights = replace(posterior.weights, slots=slots, values=values[first].astype(np.float32))
    prior = np.full(len(slots), _WIDE_L2, np.float32)
    return posterior.updated_with(Posterior.of(weights, precision[first], prior, posterior.intercept_precision, l2))


def extreme_outliers(outliers: Sequence[Outlier]) -> Iterator[Finding]:
    """Yield a warning for each outlier that is so far out that it may be a fault, which no check can tell yet."""
    for outlier in outliers:
        if abs(outlier.effect) > np.log(_NOTABLE_ODDS):
            odds = float(np.exp(outlier.effect))
            evidence = f"the new level {outlier} has {odds:.2g} times the usual odds, and its bids follow that"
            yield Finding(
                check="segment", evidence=evidence, column=outlier.column.name, level=outlier.level, measured=odds
            )


def _launched(
    columns: Sequence[Input], recent: SoundDays, profiles_before: ProfilesBefore
) -> tuple[dict[Input, ContingencyTable], SoundDays]:
    """Return the table of each column's sizeable new levels, and those of the days that have a day before them."""
    days, shards = recent
    earlier = []
    while days and not (earlier := [*islice(profiles_before(days[0].date), _EARLIER_DAYS)]):
        days, shards = days[1:], shards[1:]
    launched, rows = {}, sum(day.rows for day in days)
    for column in columns if days else ():
        table = add_tables(day.tables[column.name].without_rare() for day in days)
        expected = table.rows * sum(day.positives for day in days) / rows
        table = table.filter(np.maximum(table.positives, expected) >= _MIN_POSITIVES)
        past = add_tables(profile.table(column) for profile in earlier)
        past_share = np.append(past.rows, 0)[past.indices_of(table.levels)] / sum(profile.rows for profile in earlier)
        if (is_new := past_share < _MAX_PAST_SHARE * table.rows / rows).any():
            launched[column] = table.filter(is_new)
    return launched, SoundDays(days, shards)


def _has_any(launched: Mapping[Input, ContingencyTable], shard: Shard) -> np.ndarray:
    """Return a mask of the rows that have any of the new levels."""
    mask = np.zeros(shard.stored_rows, bool)
    for column, table in launched.items():
        mask[find_levels(shard.columns[column.encoded_name].to_numpy(), table.levels)[0]] = True
    return mask


def _sums_by_level(launched: Mapping[Input, ContingencyTable], piece: PredictedRows) -> tuple[Floats, ...]:
    """Return, for each column, its new levels' rows, positives and predicted positives, with the shape (3, levels)."""
    shard = piece.shard
    terms = shard.counts * np.array([np.ones(shard.stored_rows), shard.labels, expit(piece.scores[""] + shard.offsets)])

    def by_level(column: Input, levels: Integers) -> Floats:
        rows, places = find_levels(shard.columns[column.encoded_name].to_numpy(), levels)
        return np.array([np.bincount(places, term[rows], len(levels)) for term in terms], float)

    return tuple(by_level(column, table.levels) for column, table in launched.items())


def _test(
    model: Model, folding: Folding, column: Input, table: ContingencyTable, sums: Floats, l2: float
) -> tuple[float, list[Outlier]]:
    """Return the total evidence for a column's outliers, and those outliers."""
    slots = model.weights.slots_of(Levels(table.levels)).values
    published, is_feature = model.weights.table[slots].astype(float), (column.name,) in model.features
    folded = folding.shifts.at(slots) + folding.averages.at(slots)
    own = (published - folded) * is_feature
    (*_, usual), (weights, precisions, wide) = (_fit_levels(sums, own, prior) for prior in (l2, _WIDE_L2))
    # A dropped column's level can't have a slot that another feature uses.
    chosen = np.flatnonzero((wide - usual > _MIN_NATS) & (is_feature | (published == 0)))
    return float(np.sum((wide - usual)[chosen])), [
        Outlier(
            column,
            int(table.levels[at]),
            table.texts[at].as_py() or "",
            weights[at] + folded[at],
            precisions[at],
            weights[at],
        )
        for at in chosen.tolist()
    ]


def _fit_levels(sums: Floats, own: Floats, l2: float) -> tuple[Floats, Floats, Floats]:
    """Return each level's weight under a prior, its precision, and its log marginal likelihood by Laplace's method.

    A level's rows count as if they all had its mean prediction, which was made with the weights `own`.
    """
    rows, positives, predicted = sums
    rest, weights = logit(np.clip(predicted / np.maximum(rows, 1), 1e-9, 1 - 1e-9)) - own, np.zeros_like(own)
    for _ in range(_NEWTON_STEPS):
        p = expit(rest + weights)
        precision = rows * p * (1 - p) + l2
        weights += np.clip((positives - rows * p - l2 * weights) / precision, -1, 1)
    likelihood = positives * (rest + weights) - rows * np.logaddexp(0, rest + weights)
    return weights, precision, likelihood - (l2 * weights**2 + np.log(precision / l2)) / 2


def _with_outliers(model: Model, outliers: Sequence[Outlier]) -> Model:
    """Return the model with the weights of one column's outliers, and with that column if it had been dropped."""
    column, weights = outliers[0].column, model.weights
    slots = weights.slots_of(Levels(np.array([outlier.level for outlier in outliers], np.uint32))).values
    values = np.array([outlier.weight for outlier in outliers], np.float32)
    factors = dict.fromkeys([*model.factors, Factor(column.name, column)])
    features = dict.fromkeys([*model.features, (column.name,)])
    return build_model(model.inputs, factors, features, weights.overlaid(slots, values), model.low_rank)
