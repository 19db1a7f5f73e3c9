"""Metrics on real traffic: a negative that was kept at rate r counts 1/r times.

Ranking metrics come from a histogram of scores, which adds up over shards. Scores in one bin count as tied.

A `name` says which model's scores to take from the `Predictions`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import entr, expit

from adcore.compiled import Floats
from adcore.evaluation.predictions import PredictedRows, Predictions

_MIN_SCORE = -24.0
"""The histogram's lowest score. Lower widens the bins; higher ties more of the lowest scores."""
_MAX_SCORE = 16.0
"""The histogram's highest score. Higher widens the bins; lower ties more of the highest scores."""
_BINS = 1 << 18
"""The histogram's number of bins. More cost memory and time; fewer tie more scores, which blurs the ranking metrics."""
_BIN_WIDTH = (_MAX_SCORE - _MIN_SCORE) / _BINS

SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
"""The shares of requests at which the volume curve is reported by default."""


class VolumePoint(NamedTuple):
    """What a bidder would get by buying only the given share of requests, those with the highest scores."""

    share: float
    threshold: float
    """Requests with at least this probability make up the share, or more where scores tie."""
    rate: float
    """The observed positive rate of those requests."""
    predicted: float
    """The mean predicted probability of those requests."""


@dataclass(frozen=True)
class ScoreHistogram:
    """The positive and negative traffic in each occupied bin of scores, highest scores first."""

    floors: Floats
    """Each bin's lower edge, in log odds."""
    positives: Floats
    negatives: Floats

    @classmethod
    def of(cls, predictions: Predictions, name: str) -> "ScoreHistogram":
        """Build the histogram of the named model's scores."""

        def add(piece: PredictedRows, histogram: Floats) -> None:
            bins = np.clip((piece.scores[name] - _MIN_SCORE) / _BIN_WIDTH, 0, _BINS - 1).astype(np.intp)
            np.add.at(histogram, 2 * bins + piece.shard.labels, piece.shard.weights)

        negatives, positives = predictions.accumulate(add, lambda: np.zeros(2 * _BINS)).reshape(-1, 2).T
        occupied = np.flatnonzero(negatives + positives)[::-1]
        return cls(_MIN_SCORE + occupied * _BIN_WIDTH, positives[occupied], negatives[occupied])

    def auroc(self) -> float | None:
        """Return the area under the ROC curve, or None unless there are both positives and negatives."""
        pairs = self.positives.sum() * self.negatives.sum()
        return float(self.negatives @ (np.cumsum(self.positives) - self.positives / 2) / pairs) if pairs else None

    def auprc(self) -> float | None:
        """Return the area under the precision-recall curve, as average precision, or None without positives."""
        precision = np.cumsum(self.positives) / np.cumsum(self.positives + self.negatives)
        return float(precision @ self.positives / self.positives.sum()) if self.positives.any() else None

    def curve(self, shares: tuple[float, ...] = SHARES) -> list[VolumePoint]:
        """Return the threshold and the observed and predicted rates for each share of top-scoring requests."""
        traffic = self.positives + self.negatives
        bought, won, expected = (
            np.concatenate([[0], np.cumsum(amounts)])
            for amounts in (traffic, self.positives, traffic * expit(self.floors + _BIN_WIDTH / 2))
        )
        volumes = np.array(shares) * bought[-1]
        thresholds = expit(self.floors[np.searchsorted(bought[1:], volumes * (1 - 1e-12))])
        rates, predicted = (np.interp(volumes, bought, amounts) / volumes for amounts in (won, expected))
        return [VolumePoint(*map(float, point)) for point in zip(shares, thresholds, rates, predicted, strict=True)]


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


def compute_metrics(predictions: Predictions, name: str) -> Metrics:
    """Return the named model's log loss, RMSE, ranking metrics and calibration on the rows."""

    def sums(piece: PredictedRows) -> Floats:
        scores, labels = piece.scores[name], piece.shard.labels
        p = expit(scores)
        terms = (np.ones_like(p), labels, p, row_losses(scores, labels), np.square(p - labels))
        return np.array([np.sum(term * piece.shard.weights) for term in terms])

    traffic, positives, predicted, loss, squares = predictions.sum(sums).tolist()
    rate, ranking = positives / traffic, ScoreHistogram.of(predictions, name)
    metrics = {
        "log_loss": loss / traffic,
        "rmse": (squares / traffic) ** 0.5,
        "auroc": ranking.auroc(),
        "auprc": ranking.auprc(),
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
        len(predictions), round(positives), **metrics, predicted_over_observed=ratio, constant=constant, gain=gain
    )


class LossDifference(NamedTuple):
    """One model's mean log loss less another's, on the same rows."""

    mean: float
    standard_error: float

    def interval(self, z: float = 1.96) -> tuple[float, float]:
        """Return the confidence interval of `z` standard errors either side of the mean: 95% by default."""
        return self.mean - z * self.standard_error, self.mean + z * self.standard_error


def paired_difference(predictions: Predictions, name: str, other: str) -> LossDifference:
    """Return the mean log loss of the model `name` less that of `other`, with its paired standard error."""

    def sums(piece: PredictedRows) -> Floats:
        labels, w = piece.shard.labels, piece.shard.weights
        d = row_losses(piece.scores[name], labels) - row_losses(piece.scores[other], labels)
        ww = w * w / piece.shard.counts  # each expanded row is a draw of its own
        return np.array([np.sum(term) for term in (w, w * d, ww, ww * d, ww * d * d)])

    traffic, total, squares, cross, moment = predictions.sum(sums).tolist()
    mean = total / traffic
    return LossDifference(mean, max(moment - 2 * mean * cross + mean * mean * squares, 0) ** 0.5 / traffic)


def row_losses(scores: Floats, labels: np.ndarray) -> Floats:
    """Return each row's unweighted log loss, given its log odds and its label."""
    return np.asarray(np.log1p(np.exp(-np.abs(scores))) + np.maximum(scores, 0) - labels * scores)


def log_loss(predictions: Predictions, name: str) -> float:
    """Return the named model's mean log loss per row of traffic."""

    def sums(piece: PredictedRows) -> tuple[float, float]:
        weights = piece.shard.weights
        return float(np.sum(weights * row_losses(piece.scores[name], piece.shard.labels))), float(weights.sum())

    loss, traffic = predictions.sum(sums)
    return loss / traffic
