"""Metrics on real traffic: a negative that was kept at rate r counts 1/r times.

Ranking metrics come from a histogram of scores, which adds up over shards. Scores in one bin count as tied.

A `name` says which model's scores to take from the `Predictions`.
"""

from dataclasses import dataclass
from math import exp
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from adcore.compiled import Floats, Integers
from adcore.evaluation.predictions import PredictedRows, Predictions
from adcore.rows.shard import Shard

_MIN_SCORE = -24.0
"""The histogram's lowest score. Lower widens the bins; higher ties more of the lowest scores."""
_MAX_SCORE = 16.0
"""The histogram's highest score. Higher widens the bins; lower ties more of the highest scores."""
_BINS = 1 << 18
"""The histogram's number of bins. More cost memory; fewer tie more scores, which blurs the ranking metrics."""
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

    bins: Integers
    positives: Floats
    negatives: Floats

    @classmethod
    def of(cls, predictions: Predictions, name: str) -> "ScoreHistogram":
        """Build the histogram of the named model's scores."""
        return predictions.sum(lambda piece: cls.of_piece(piece, name))

    @classmethod
    def of_piece(cls, piece: PredictedRows, name: str) -> "ScoreHistogram":
        """Build the histogram of the named model's scores on one piece."""
        bins = np.clip((piece.scores[name] - _MIN_SCORE) / _BIN_WIDTH, 0, _BINS - 1).astype(np.int32)
        weights, labels = piece.shard.weights, piece.shard.labels
        return cls._summed_by_bin(bins, weights * labels, weights * (1 - labels))

    def __add__(self, other: "ScoreHistogram") -> "ScoreHistogram":
        return self._summed_by_bin(*map(np.append, vars(self).values(), vars(other).values()))

    @classmethod
    def _summed_by_bin(cls, bins: Integers, positives: Floats, negatives: Floats) -> "ScoreHistogram":
        """Build a histogram from amounts whose bins may be in any order, and may repeat."""
        occupied, places = np.unique(-bins, return_inverse=True)
        sums = (np.bincount(places, amounts, len(occupied)).astype(float) for amounts in (positives, negatives))
        return cls(-occupied, *sums)

    @property
    def floors(self) -> Floats:
        """Each bin's lower edge, in log odds."""
        return _MIN_SCORE + self.bins * _BIN_WIDTH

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


class Estimate(NamedTuple):
    """A figure that was measured on a sample of traffic, and its standard error."""

    mean: float
    standard_error: float

    def interval(self, z: float = 1.96) -> tuple[float, float]:
        """Return the confidence interval of `z` standard errors either side of the mean: 95% by default."""
        return self.mean - z * self.standard_error, self.mean + z * self.standard_error


class RatioSums(NamedTuple):
    """The sums that give Σx / Σy over real traffic, and its standard error. With y = 1 that is the mean of x."""

    x: float
    y: float
    xx: float
    xy: float
    yy: float

    @classmethod
    def of(cls, shard: Shard, x: Floats, y: np.ndarray | float = 1.0) -> "RatioSums":
        """Return the sums over a piece, given x and y for each stored row."""
        weights = shard.weights
        x, y = weights * x, weights * y
        x_each, y_each = x / shard.counts, y / shard.counts  # each expanded row is a draw of its own
        return cls(*(float(np.sum(term)) for term in (x, y, x * x_each, x * y_each, y * y_each)))

    def estimate(self) -> Estimate:
        """Return the ratio, with its standard error by the delta method."""
        ratio = self.x / self.y
        return Estimate(ratio, max(self.xx - 2 * ratio * self.xy + ratio * ratio * self.yy, 0) ** 0.5 / self.y)

    def log_interval(self) -> tuple[float, float]:
        """Return the 95% interval of a positive ratio, by way of its logarithm, which is nearer to normal."""
        ratio, error = self.estimate()
        low, high = Estimate(0, error / ratio).interval()
        return ratio * exp(low), ratio * exp(high)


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
