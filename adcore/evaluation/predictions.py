"""Scoring rows with several named models at once, so that they can be compared on the same rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from adcore.compiled import Floats, Integers
from adcore.memory import spill_if_needed
from adcore.model.model import Model
from adcore.rows.map_reduce import Shards
from adcore.rows.shard import Rows, Shard

_RECALIBRATION_ROUNDS = 3
"""The iterations of recalibration. Each costs a pass; fewer leave the predicted rate further from the observed."""

Predictor = Callable[[Shard], Floats]
"""A function that returns the log odds, on real traffic, of each stored row of a shard."""


@dataclass(frozen=True)
class PredictedRows:
    """A piece of a shard, with each model's log odds for its stored rows, by the model's name."""

    shard: Shard
    scores: Mapping[str, Floats]

    def take(self, rows: Integers) -> "PredictedRows":
        """Return the stored rows at these indices with their scores, but without their inputs."""
        return PredictedRows(self.shard.take(rows, ()), {name: scores[rows] for name, scores in self.scores.items()})


Predictions = Shards[PredictedRows]


def predict(rows: Rows, predictors: Mapping[str, Predictor]) -> Predictions:
    """Score the rows with each of the named predictors."""
    return rows.map(
        lambda shard: PredictedRows(shard, {name: spill_if_needed(score(shard)) for name, score in predictors.items()})
    )


def with_effects(predictions: Predictions, effects: Mapping[str, Predictor]) -> Predictions:
    """Return the predictions with a term for each row added to the scores of the models that `effects` names."""

    def add(piece: PredictedRows) -> PredictedRows:
        names = effects.keys() & piece.scores.keys()
        moved = {name: spill_if_needed(piece.scores[name] + effects[name](piece.shard)) for name in names}
        return PredictedRows(piece.shard, {**piece.scores, **moved})

    return predictions.map(add)


def recalibrated(predictions: Predictions) -> Predictions:
    """Return the predictions with each model's scores shifted by a constant, to match the observed positive rate.

    A comparison then shows only how the models rank rows, and not their overall bias.
    """

    def sums(piece: PredictedRows) -> Floats:
        outcomes = (piece.shard.labels, *(expit(piece.scores[name]) for name in names))
        return np.array([(np.sum(piece.shard.weights * p), np.sum(piece.shard.weights * (1 - p))) for p in outcomes])

    names = predictions.sum(lambda piece: [list(piece.scores)])[0]
    for _ in range(_RECALIBRATION_ROUNDS):
        observed, *predicted = np.log(np.divide(*(predictions.sum(sums) + 0.5).T))
        predictions = _shift_scores(
            predictions, {name: observed - log_odds for name, log_odds in zip(names, predicted, strict=True)}
        )
    return predictions


def _shift_scores(predictions: Predictions, shifts: Mapping[str, float]) -> Predictions:
    """Return the predictions with a constant added to each named model's scores."""
    return predictions.map(
        lambda piece: PredictedRows(
            piece.shard, {name: spill_if_needed(piece.scores[name] + shift) for name, shift in shifts.items()}
        )
    )


def model_predictor(model: Model) -> Predictor:
    """Return a predictor that scores rows with a model."""
    return lambda shard: model.scores(shard.columns, shard.stored_rows)


def constant_predictor(rate: float) -> Predictor:
    """Return a predictor that gives every row the log odds of this rate."""
    score = logit(np.clip(rate, 1e-12, 1 - 1e-12))
    return lambda shard: np.full(shard.stored_rows, score)
