"""Rows together with the scores that some models give them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from adcore.compiled import Floats
from adcore.model.model import Model
from adcore.rows.shard import Shard
from adcore.rows.sums import Rows, Shards

Predictor = Callable[[Shard], Floats]
"""Gives log odds on real traffic."""


@dataclass(frozen=True)
class Predicted:
    shard: Shard
    scores: Mapping[str, Floats]


Predictions = Shards[Predicted]


def predict(rows: Rows, predictors: Mapping[str, Predictor]) -> Predictions:
    return rows.map(lambda shard: Predicted(shard, {name: score(shard) for name, score in predictors.items()}))


def by_model(model: Model) -> Predictor:
    _ = model.weights.table  # built once, before the threads want it
    return lambda shard: model.scores(shard.columns, len(shard))


def by_constant(rate: float) -> Predictor:
    return lambda shard: np.full(len(shard), np.log(rate / (1 - rate)))
