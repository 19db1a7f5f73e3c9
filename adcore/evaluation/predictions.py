"""Rows together with the scores that some models give them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from adcore.compiled import Floats
from adcore.memory import spill_if_needed
from adcore.model.model import Model
from adcore.rows.map_reduce import Shards
from adcore.rows.shard import Rows, Shard

_LEVELLING_ROUNDS = 3

Predictor = Callable[[Shard], Floats]
"""Gives log odds on real traffic."""


@dataclass(frozen=True)
class PredictedRows:
    shard: Shard
    scores: Mapping[str, Floats]


Predictions = Shards[PredictedRows]


def predict(rows: Rows, predictors: Mapping[str, Predictor]) -> Predictions:
    return rows.map(
        lambda shard: PredictedRows(shard, {name: spill_if_needed(score(shard)) for name, score in predictors.items()})
    )


def recalibrated(predictions: Predictions) -> Predictions:
    """With each model's scores moved so that they add up to the positives. That leaves only how they rank."""

    def sums(part: PredictedRows) -> Floats:
        each = (part.shard.labels, *(expit(part.scores[name]) for name in names))
        return np.array([(np.sum(part.shard.weights * p), np.sum(part.shard.weights * (1 - p))) for p in each])

    names = predictions.sum(lambda part: [list(part.scores)])[0]
    for _ in range(_LEVELLING_ROUNDS):
        observed, *predicted = np.log(np.divide(*(predictions.sum(sums) + 0.5).T))
        predictions = _shifted(
            predictions, {name: observed - odds for name, odds in zip(names, predicted, strict=True)}
        )
    return predictions


def _shifted(predictions: Predictions, shifts: Mapping[str, float]) -> Predictions:
    return predictions.map(
        lambda p: PredictedRows(p.shard, {name: spill_if_needed(p.scores[name] + by) for name, by in shifts.items()})
    )


def model_predictor(model: Model) -> Predictor:
    return lambda shard: model.scores(shard.columns, shard.stored_rows)


def constant_predictor(rate: float) -> Predictor:
    score = logit(np.clip(rate, 1e-12, 1 - 1e-12))
    return lambda shard: np.full(shard.stored_rows, score)
