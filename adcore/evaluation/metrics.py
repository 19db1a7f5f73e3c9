"""Metrics on real traffic: a negative that was kept at rate r counts 1/r times.

Ranking metrics come from a histogram of scores, which adds up over shards. Scores in one bin count as tied.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import entr, expit

from adcore.compiled import Floats
from adcore.evaluation.predictions import PredictedRows, Predictions

_LOWEST, _HIGHEST, _BINS = -24.0, 16.0, 1 << 18
_WIDTH = (_HIGHEST - _LOWEST) / _BINS

SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)


class VolumePoint(NamedTuple):
    """What bidding on just the best requests buys."""

    share: float
    threshold: float
    """Requests with at least this probability make up the share, or more where scores tie."""
    rate: float
    predicted: float


@dataclass(frozen=True)
class ScoreHistogram:
    """The occupied bins, best first."""

    floors: Floats
    positives: Floats
    negatives: Floats

    @classmethod
    def of(cls, predictions: Predictions, name: str) -> "ScoreHistogram":
        def add(part: PredictedRows, histogram: Floats) -> None:
            bins = np.clip((part.scores[name] - _LOWEST) / _WIDTH, 0, _BINS - 1).astype(np.intp)
            np.add.at(histogram, 2 * bins + part.shard.labels, part.shard.weights)

        negatives, positives = predictions.accumulate(add, lambda: np.zeros(2 * _BINS)).reshape(-1, 2).T
        occupied = np.flatnonzero(negatives + positives)[::-1]
        return cls(_LOWEST + occupied * _WIDTH, positives[occupied], negatives[occupied])

    def auroc(self) -> float | None:
        pairs = self.positives.sum() * self.negatives.sum()
        return float(self.negatives @ (np.cumsum(self.positives) - self.positives / 2) / pairs) if pairs else None

    def auprc(self) -> float | None:
        """Average precision."""
        precision = np.cumsum(self.positives) / np.cumsum(self.positives + self.negatives)
        return float(precision @ self.positives / self.positives.sum()) if self.positives.any() else None

    def curve(self, shares: tuple[float, ...] = SHARES) -> list[VolumePoint]:
        traffic = self.positives + self.negatives
        bought, won, expected = (
            np.concatenate([[0], np.cumsum(each)])
            for each in (traffic, self.positives, traffic * expit(self.floors + _WIDTH / 2))
        )
        volumes = np.array(shares) * bought[-1]
        thresholds = expit(self.floors[np.searchsorted(bought[1:], volumes * (1 - 1e-12))])
        rates, predicted = (np.interp(volumes, bought, each) / volumes for each in (won, expected))
        return [VolumePoint(*map(float, point)) for point in zip(shares, thresholds, rates, predicted, strict=True)]


@dataclass(frozen=True)
class Metrics:
    rows: int
    positives: int
    log_loss: float
    rmse: float
    auroc: float | None
    auprc: float | None
    predicted_over_observed: float | None
    constant: dict[str, float]
    """The same four for the best constant, which is these rows' own rate."""
    gain: dict[str, float | None]
    """By what share each is better than the constant's."""


def compute_metrics(predictions: Predictions, name: str) -> Metrics:
    def sums(part: PredictedRows) -> Floats:
        scores, labels = part.scores[name], part.shard.labels
        p = expit(scores)
        terms = (np.ones_like(p), labels, p, row_losses(scores, labels), np.square(p - labels))
        return np.array([np.sum(term * part.shard.weights) for term in terms])

    traffic, positives, predicted, loss, squares = predictions.sum(sums).tolist()
    rate, ranking = positives / traffic, ScoreHistogram.of(predictions, name)
    own = {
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
        key: (own[key] / base - 1) * (1 if key.startswith("au") else -1) if base and own[key] is not None else None
        for key, base in constant.items()
    }
    ratio = predicted / positives if positives else None
    return Metrics(
        len(predictions), round(positives), **own, predicted_over_observed=ratio, constant=constant, gain=gain
    )


class LossDifference(NamedTuple):
    """One model's mean log loss less another's, on the same rows."""

    mean: float
    standard_error: float

    def interval(self, z: float = 1.96) -> tuple[float, float]:
        return self.mean - z * self.standard_error, self.mean + z * self.standard_error


def paired_difference(predictions: Predictions, name: str, other: str) -> LossDifference:
    def sums(part: PredictedRows) -> Floats:
        labels, w = part.shard.labels, part.shard.weights
        d = row_losses(part.scores[name], labels) - row_losses(part.scores[other], labels)
        ww = w * w / part.shard.counts  # each expanded row is a draw of its own
        return np.array([np.sum(term) for term in (w, w * d, ww, ww * d, ww * d * d)])

    traffic, total, squares, cross, moment = predictions.sum(sums).tolist()
    mean = total / traffic
    return LossDifference(mean, max(moment - 2 * mean * cross + mean * mean * squares, 0) ** 0.5 / traffic)


def row_losses(scores: Floats, labels: np.ndarray) -> Floats:
    return np.asarray(np.log1p(np.exp(-np.abs(scores))) + np.maximum(scores, 0) - labels * scores)


def log_loss(predictions: Predictions, name: str) -> float:
    def sums(part: PredictedRows) -> tuple[float, float]:
        weights = part.shard.weights
        return float(np.sum(weights * row_losses(part.scores[name], part.shard.labels))), float(weights.sum())

    loss, traffic = predictions.sum(sums)
    return loss / traffic
