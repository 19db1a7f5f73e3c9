"""Paired evaluation: several models' metrics on the same rows, and how far each one's loss is from a baseline's.

The gate, `compare`, `evaluate` and `backtest` all judge by it. A difference that is taken row by row is free of the
labels' luck that both models share. Rows count as independent draws from the traffic.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import entr, expit

from adcore.evaluation.metrics import SHARES, Estimate, RatioSums, ScoreHistogram, VolumePoint, row_losses
from adcore.evaluation.predictions import PredictedRows, Predictions
from adcore.rows.map_reduce import add

POSITIVES_TO_COMPARE = 5
"""The fewest positives on which losses are compared.

With fewer, an interval looks narrow only because the rows that would widen it are missing; more would leave small logs
ungated.
"""


@dataclass(frozen=True)
class Metrics:
    """One model's accuracy on some rows, beside that of the best constant prediction."""

    rows: int
    positives: int
    log_loss: float
    rmse: float
    auroc: float | None
    auprc: float | None
    predicted_over_observed: float | None
    constant: dict[str, float]
    """The log loss, RMSE, auROC and auPRC of the best constant, which is these rows' own rate."""
    gain: dict[str, float | None]
    """The share by which each of those four metrics is better than the constant's."""


class _ModelSums(NamedTuple):
    """All that one model's metrics are computed from."""

    loss: RatioSums
    above_baseline: RatioSums
    calibration: RatioSums
    """The predicted positives over the observed."""
    squared_error: float
    histogram: ScoreHistogram

    @classmethod
    def of(cls, piece: PredictedRows, name: str, baseline: str) -> "_ModelSums":
        """Return the named model's sums on one piece."""
        shard, scores = piece.shard, piece.scores[name]
        predicted = expit(scores)
        return cls(
            loss=RatioSums.of(shard, row_losses(scores, shard.labels)),
            above_baseline=_loss_difference(piece, name, baseline),
            calibration=RatioSums.of(shard, predicted, shard.labels),
            squared_error=float(np.sum(shard.weights * np.square(predicted - shard.labels))),
            histogram=ScoreHistogram.of_piece(piece, name),
        )


@dataclass(frozen=True)
class PairedEvaluation:
    """Several models' results on the same rows, by name. Evaluations of different rows add up."""

    rows: int
    """The number of expanded rows that subsampling kept."""
    sums: dict[str, _ModelSums]

    @classmethod
    def of(cls, predictions: Predictions, *names: str) -> "PairedEvaluation":
        """Evaluate the named models, of which the first is the baseline."""
        return predictions.sum(lambda piece: cls.of_piece(piece, names))

    @classmethod
    def of_piece(cls, piece: PredictedRows, names: Sequence[str]) -> "PairedEvaluation":
        """Evaluate the named models on one piece, which may be empty."""
        return cls(len(piece.shard), {name: _ModelSums.of(piece, name, names[0]) for name in names})

    def __add__(self, other: "PairedEvaluation") -> "PairedEvaluation":
        sums = {name: add(own, other.sums[name]) for name, own in self.sums.items()}
        return PairedEvaluation(self.rows + other.rows, sums)

    def log_loss(self, name: str) -> Estimate:
        """Return a model's mean log loss per row of traffic."""
        return self.sums[name].loss.estimate()

    def loss_above_baseline(self, name: str) -> Estimate:
        """Return a model's mean log loss less the baseline's, with the paired standard error."""
        return self.sums[name].above_baseline.estimate()

    def calibration_interval(self, name: str) -> tuple[float, float]:
        """Return the 95% interval of a model's predicted over observed positives. There must be some positives."""
        return self.sums[name].calibration.log_interval()

    def curve(self, name: str, shares: tuple[float, ...] = SHARES) -> list[VolumePoint]:
        """Return a model's threshold and observed and predicted rates, for each share of top-scoring requests."""
        return self.sums[name].histogram.curve(shares)

    def metrics(self, name: str) -> Metrics:
        """Return a model's log loss, RMSE, ranking metrics and calibration."""
        sums = self.sums[name]
        traffic, (predicted, positives, *_) = sums.loss.y, sums.calibration
        rate = positives / traffic
        metrics = {
            "log_loss": sums.loss.x / traffic,
            "rmse": (sums.squared_error / traffic) ** 0.5,
            "auroc": sums.histogram.auroc(),
            "auprc": sums.histogram.auprc(),
        }
        constant = {
            "log_loss": float(entr(rate) + entr(1 - rate)),
            "rmse": (rate * (1 - rate)) ** 0.5,
            "auroc": 0.5,
            "auprc": rate,
        }
        gain = {
            key: (metrics[key] / base - 1) * (1 if key.startswith("au") else -1)
            if base and metrics[key] is not None
            else None
            for key, base in constant.items()
        }
        ratio = predicted / positives if positives else None
        return Metrics(
            self.rows, round(positives), **metrics, predicted_over_observed=ratio, constant=constant, gain=gain
        )


def paired_difference(predictions: Predictions, name: str, baseline: str) -> Estimate:
    """Return what `loss_above_baseline` would, without the cost of the other metrics."""
    return predictions.sum(lambda piece: _loss_difference(piece, name, baseline)).estimate()


def _loss_difference(piece: PredictedRows, name: str, baseline: str) -> RatioSums:
    """Return the sums of one model's log loss less another's, row by row."""
    ours, theirs = (row_losses(piece.scores[each], piece.shard.labels) for each in (name, baseline))
    return RatioSums.of(piece.shard, ours - theirs)
