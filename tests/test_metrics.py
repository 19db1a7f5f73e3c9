import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics

from adcore.evaluation.metrics import ScoreHistogram
from adcore.evaluation.paired import PairedEvaluation, paired_difference
from adcore.evaluation.predictions import predict
from adcore.rows.shard import Shard, rows_of


def sampled(seed, rows=60_000, rate=0.2):
    """True scores and noisy ones, on rows whose negatives are subsampled."""
    random = np.random.default_rng(seed)
    scores = random.normal(-3, 1, rows)
    labels = random.random(rows) < expit(scores)
    kept = labels | (random.random(rows) < rate)
    both = {"true": scores[kept], "noisy": (scores + random.normal(0, 0.3, rows))[kept]}
    shard = Shard.of(np.arange(kept.sum()), labels[kept], np.full(kept.sum(), rate), both)
    halves = rows_of([shard.slice(0, 999), shard.slice(999, len(shard))])
    return shard, predict(halves, {name: lambda part, name=name: part.columns[name].to_numpy() for name in both})


def test_metrics_match_scikit_learn():
    shard, predictions = sampled(0)
    y, p, w = shard.labels, expit(shard.columns["noisy"].to_numpy()), shard.weights
    ours, rate = PairedEvaluation.of(predictions, "true", "noisy").metrics("noisy"), np.average(y, weights=w)
    assert ours.log_loss == pytest.approx(metrics.log_loss(y, p, sample_weight=w), rel=1e-12)
    assert ours.rmse == pytest.approx(metrics.root_mean_squared_error(y, p, sample_weight=w), rel=1e-12)
    assert ours.auroc == pytest.approx(metrics.roc_auc_score(y, p, sample_weight=w), abs=1e-5)
    assert ours.auprc == pytest.approx(metrics.average_precision_score(y, p, sample_weight=w), abs=1e-4)
    assert ours.predicted_over_observed == pytest.approx(np.average(p, weights=w) / rate)
    assert ours.constant["log_loss"] == pytest.approx(metrics.log_loss(y, np.full(len(y), rate), sample_weight=w))
    assert ours.gain["log_loss"] == pytest.approx(1 - ours.log_loss / ours.constant["log_loss"])


def test_a_threshold_wins_its_share_at_the_rate_on_the_curve():
    shard, predictions = sampled(1)
    for point in ScoreHistogram.of(predictions, "true").curve((0.05, 0.5, 1.0)):
        won = expit(shard.columns["true"].to_numpy()) >= point.threshold
        assert shard.weights[won].sum() / shard.weights.sum() == pytest.approx(point.share, abs=1e-3)
        assert np.average(shard.labels[won], weights=shard.weights[won]) == pytest.approx(point.rate, rel=0.01)


def test_the_standard_error_of_a_paired_difference_is_its_spread_over_samples():
    differences = [paired_difference(sampled(seed, 5000)[1], "noisy", "true") for seed in range(300)]
    means, errors = np.array(differences).T
    assert errors.mean() == pytest.approx(means.std(), rel=0.12)


def test_rows_without_positives_have_no_ranking_metrics():
    shard = Shard.of(np.arange(5), np.zeros(5), np.ones(5), {})
    ours = PairedEvaluation.of(predict(rows_of([shard]), {"": lambda part: np.full(5, -3.0)}), "").metrics("")
    assert (ours.auroc, ours.auprc, ours.predicted_over_observed, ours.gain["log_loss"]) == (None,) * 4
