"""Simple rival models to compare the night's model with. None of them is ever published."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from adcore.compiled import Floats, Integers
from adcore.days.contingency import ContingencyTable
from adcore.evaluation.influence import pool_rare_levels, shannon
from adcore.evaluation.metrics import row_losses
from adcore.evaluation.predictions import Predictor
from adcore.features.levels import Feature, Levels
from adcore.insight.tables import Tabulator
from adcore.night.split import Split
from adcore.rows.shard import Shard, rows_of
from adcore.rows.slicing import RowCount

_TINY = 1e-9
"""Keeps rates off 0 and 1, and influences above 0."""
_FEEDBACK_PRIOR_POSITIVES = 4
"""The positives' worth of overall rate mixed into a level's rate. More blurs levels; fewer leaves rare ones noisy."""


class Equation2:
    """The model of Pepelyshev et al.: the mean rate of a request's levels, weighted by their factors' influence.

    An average pulls every request towards the overall rate. So it ranks requests, but isn't calibrated.
    """

    def __init__(
        self, tables: Mapping[str, ContingencyTable], totals: RowCount, levels: Callable[[Feature, Shard], Levels]
    ) -> None:
        self._levels, self._rates, self.influences = levels, {}, {}
        for name, table in tables.items():
            positives, negatives = pool_rare_levels(table, totals.positives, totals.traffic - totals.positives)
            rows = positives + negatives
            rates = np.divide(positives, rows, out=np.full(len(rows), totals.rate), where=rows > 0)
            self._rates[name] = table.without_rare(), rates  # an unseen level is a rare one
            self.influences[name] = shannon(positives, negatives) + _TINY

    def predictor(self, min_share: float = 0.0) -> Predictor:
        """Return a predictor that uses the factors with at least `min_share` of the largest influence."""
        floor = min_share * max(self.influences.values())
        used = {name: influence for name, influence in self.influences.items() if influence >= floor}

        def score(shard: Shard) -> Floats:
            total = sum(
                weight * _mean_over_levels(self._levels((name,), shard), *self._rates[name])
                for name, weight in used.items()
            )
            return np.asarray(logit(np.clip(total / sum(used.values()), _TINY, 1 - _TINY)))

        return score


def click_feedback(tabulator: Tabulator, features: Sequence[Feature], rows: Split) -> Predictor:
    """Fit a logistic regression on the smoothed past rate of each feature's level, and return its predictor.

    It is fitted on the reference rows with the fit rows' rates, and predicts with the rates of all rows before the
    holdout.
    """

    def past_rates(shards: Sequence[Shard]) -> Callable[[Shard], Floats]:
        prior, rate = _FEEDBACK_PRIOR_POSITIVES, np.clip(tabulator.totals(shards).rate, _TINY, 1 - _TINY)
        tables = {feature: tabulator.table(feature, shards) for feature in features}
        lifts = {
            feature: np.append(
                logit((table.positives + prior) / (table.positives + table.negatives + prior / rate)) - logit(rate), 0
            )
            for feature, table in tables.items()
        }
        return lambda shard: np.array(
            [
                np.ones(shard.stored_rows),
                *(_mean_over_levels(tabulator.levels(f, shard), tables[f], lifts[f]) for f in features),
            ]
        )

    earlier, latest = past_rates(rows.fit), past_rates(rows.before_holdout)
    design = rows_of(rows.reference).map(lambda shard: (earlier(shard), shard.labels, shard.offsets, shard.counts))

    def objective(weights: Floats) -> tuple[float, Floats]:
        def loss_and_gradient(arrays: tuple[Floats, np.ndarray, Floats, Integers]) -> tuple[float, Floats]:
            columns, labels, offsets, counts = arrays
            scores = weights @ columns + offsets
            return float(np.sum(counts * row_losses(scores, labels))), columns @ (counts * (expit(scores) - labels))

        loss, gradient = design.sum(loss_and_gradient)
        return loss + float(weights[1:] @ weights[1:]) / 2, gradient + np.append(0, weights[1:])

    weights = minimize(objective, np.zeros(len(features) + 1), jac=True, method="L-BFGS-B").x
    return lambda shard: weights @ latest(shard)


def _mean_over_levels(levels: Levels, table: ContingencyTable, values: Floats) -> Floats:
    """Return each row's mean of `values` over its levels.

    `values` has an element for each level of the table, and a last one for any level that the table lacks.
    """
    per_level = values[table.indices_of(levels.values)]
    return (
        per_level if levels.starts is None else np.add.reduceat(per_level, levels.starts[:-1]) / np.diff(levels.starts)
    )
