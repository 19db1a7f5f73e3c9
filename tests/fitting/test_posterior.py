import numpy as np
import pytest
from scipy.special import expit, softmax

from adcore.fitting.fit import fit
from adcore.fitting.updating import DRIFTS, Updater
from tests.fitting.test_fit import FEATURES, INPUTS, SHARDS, dense, matrix, plain_objective
from tests.support.rows import categories, design_of, shard_of

SITE = categories("site")


def sites(random, effects, rows):
    site = random.integers(0, len(effects), rows)
    return shard_of({"site": site}, SITE, random.random(rows) < expit(effects[site] - 2))


def fitted(shards):
    return fit(design_of(shards, SITE, 20), {("site",): 4.0}, tolerance=1e-9).posterior()


def test_the_diagonal_matches_finite_differences():
    posterior = fit(design_of(SHARDS, INPUTS, 20), dict.fromkeys(FEATURES, 3.0)).posterior()
    plain, point = plain_objective(matrix(20), 3), dense(posterior.weights)
    precisions = dict(zip(posterior.weights.slots.tolist(), posterior.precision, strict=True))
    chosen = {slot: precisions[slot] for slot in np.random.default_rng(0).choice(list(precisions), 12)}
    for slot, precision in (chosen | {-1: posterior.intercept_precision}).items():
        step = np.zeros(len(point))
        step[slot] = 1e-4
        assert precision == pytest.approx((plain(point + step)[1] - plain(point - step)[1])[slot] / 2e-4, rel=1e-4)


def test_for_a_single_factor_it_is_close_to_the_exact_posterior():
    random = np.random.default_rng(0)
    shard = sites(random, random.normal(0, 0.5, 150), 12_000)
    posterior, slots = fitted([shard]), shard.columns["category:site"].to_numpy() % 2**20
    # The intercept is integrated over too. Given it, the levels are independent.
    w, b = np.linspace(-3, 3, 601), posterior.weights.intercept + np.linspace(-0.3, 0.3, 41)[:, None]
    counts = [(shard.labels[slots == slot].sum(), np.sum(slots == slot)) for slot in posterior.weights.slots]
    joint = np.array([clicks * (w + b) - rows * np.logaddexp(0, w + b) - 4 * w * w / 2 for clicks, rows in counts])
    intercept = softmax(np.logaddexp.reduce(joint, axis=2).sum(axis=0))
    exact = np.einsum("b,lbw->lw", intercept, softmax(joint, axis=2))
    means, spreads = exact @ w, np.sqrt(exact @ w**2 - (exact @ w) ** 2)
    assert np.max(np.abs(posterior.weights.values - means) / spreads) < 0.15
    np.testing.assert_allclose(posterior.precision**-0.5, spreads, rtol=0.04)


def test_without_drift_an_update_comes_to_the_fit_on_all_rows():
    random = np.random.default_rng(1)
    effects = random.normal(0, 0.5, 300)
    first, second = sites(random, effects[:250], 60_000), sites(random, effects, 20_000)
    updated, whole = (
        Updater(design_of([second], SITE, 20), fitted([first]), 1).fit(0).posterior(),
        fitted([first, second]),
    )
    assert np.array_equal(updated.weights.slots, whole.weights.slots)
    errors = (updated.weights.values - whole.weights.values) * np.sqrt(whole.precision)
    assert np.max(np.abs(errors)) < 0.25
    np.testing.assert_allclose(updated.precision, whole.precision, rtol=0.25)


@pytest.mark.parametrize(("drift", "found"), [(0, DRIFTS[:2]), (0.06, DRIFTS[-1:])])
def test_the_drift_is_found_from_the_rows(drift, found):
    random = np.random.default_rng(2)
    effects, fresh = random.normal(0, 0.5, (2, 100))
    later = sites(random, np.sqrt(1 - drift) * effects + np.sqrt(drift) * fresh, 150_000)
    assert (
        Updater(design_of([later], SITE, 20), fitted([sites(random, effects, 300_000)]), 1).best_drift(0.01)[0] in found
    )


def test_with_age_a_posterior_returns_to_the_prior():
    posterior = fitted([sites(np.random.default_rng(3), np.array([-1.0, 1.0]), 5000)])
    twice, once = posterior.with_drift(0.05, 1).with_drift(0.05, 2), posterior.with_drift(0.05, 3)
    np.testing.assert_allclose(
        [twice.precision, twice.weights.values], [once.precision, once.weights.values], rtol=1e-5
    )
    forgotten = posterior.with_drift(0.05, 1000)
    np.testing.assert_allclose([forgotten.precision, forgotten.weights.values], [[4, 4], [0, 0]], atol=1e-5)
