"""Each feature's drift, as hourly updates choose it."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit

from adcore.features.factors import Factor
from adcore.features.inputs import Input
from adcore.fitting.design import Design
from adcore.fitting.drift import (
    HOURLY_DRIFTS,
    USUAL_DRIFT,
    own_drifts,
    with_hour_effect,
    with_new_evidence,
    without_hour_effect,
)
from adcore.fitting.fit import fit
from adcore.fitting.updating import Updater
from adcore.rows.shard import Shard, rows_of
from tests.support.rows import artifact_of

FACTORS = [Factor(name, Input(name, "category")) for name in ("fast", "still")]
L2 = {("fast",): 4.0, ("still",): 5.0}


def test_only_the_feature_whose_effects_move_gets_a_high_drift():
    random, evidence = np.random.default_rng(0), {}
    effects, retained = random.normal(0, 0.5, (2, 100)), 0.1 ** (1 / 24)

    def hour():
        effects[0] = retained**0.5 * effects[0] + (1 - retained) ** 0.5 * random.normal(0, 0.5, 100)
        levels = random.integers(0, 100, (2, 20_000))
        labels = random.random(20_000) < expit(effects[0, levels[0]] + effects[1, levels[1]] - 1)
        columns = {f.input.encoded_name: pa.array(levels[i] + 100 * i, pa.uint32()) for i, f in enumerate(FACTORS)}
        return Design(rows_of([Shard.of(np.zeros(20_000), labels, np.ones(20_000), columns)]), FACTORS, "UTC", 16)

    posterior = fit(hour(), L2).posterior()
    for _ in range(12):
        updater = Updater(hour(), posterior, 1 / 24)
        update = updater.fit(USUAL_DRIFT, own_drifts(evidence, L2))
        evidence = with_new_evidence(evidence, 1 / 24, updater.evidence_by_feature(update, HOURLY_DRIFTS))
        posterior = update.posterior()
    assert own_drifts(evidence, L2) == {("fast",): 0.9}


def test_features_with_one_penalty_choose_together():
    evidence = {"fast": [0, 0, 1, 2, 5, 3], "still": [0, 0, 0, 0, -1, -9]}
    assert own_drifts(evidence, dict.fromkeys(L2, 4.0)) == dict.fromkeys(L2, 0.3)


def test_taking_an_hours_effect_out_gives_the_joint_posteriors_intercept():
    parent = artifact_of().posterior()
    prior, start, observed, information = with_hour_effect(parent, 1 / 24), parent.weights.intercept, 0.5, 200
    precision = prior.intercept_precision + information
    weights = replace(parent.weights, intercept=start + information * observed / precision)
    lasting = without_hour_effect(prior, replace(parent, weights=weights, intercept_precision=precision), 1 / 24)

    covariance = np.linalg.inv(np.diag([parent.intercept_precision, 0.1**-2]) + information)
    assert lasting.weights.intercept - start == pytest.approx(covariance[0].sum() * information * observed)
    assert 1 / lasting.intercept_precision == pytest.approx(covariance[0, 0])
