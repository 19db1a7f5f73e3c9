import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from adcore.features.factors import factor_levels
from adcore.features.inputs import Input, Inputs
from adcore.features.levels import conjoin
from adcore.fitting.design import learn_factors
from adcore.fitting.fit import fit, initial_l2
from adcore.fitting.hierarchies import child_parent_pairs
from adcore.fitting.l2_estimation import estimate_effective_parameters
from adcore.fitting.layout import ParameterLayout
from adcore.fitting.objective import Objective, ScoredBlock, total_loss
from adcore.fitting.preconditioner import Preconditioner
from adcore.rows.shard import rows_of
from adcore.synthetic.exchange import Exchange
from tests.support.rows import categories, design_of, shard_of

NAMES = ("campaign", "advertiser", "industry", "position", "os")
INPUTS = Inputs((*categories(*NAMES).columns, Input("tags", "list", ",")))
FEATURES = [*((name,) for name in INPUTS.names), ("advertiser", "position"), ("os", "tags")]
WORLD = Exchange(seed=2, rows_per_day=2500, tags=True)
SHARDS = [shard_of(WORLD.day(day), INPUTS, rates=rate) for day, rate in enumerate((1.0, 0.25))]
LABELS = np.concatenate([shard.labels for shard in SHARDS])


def matrix(bits, shards=SHARDS):
    """The design as the paper describes it: one column a slot."""
    blocks = []
    for shard in shards:
        factors = factor_levels(learn_factors(INPUTS, (), rows_of([shard])), shard.columns, "UTC")
        levels = [conjoin(factors, feature) for feature in FEATURES]
        rows = np.concatenate([each.repeat_per_value(np.arange(len(shard))) for each in levels])
        slots = np.concatenate([each.values for each in levels]) % 2**bits
        blocks.append(scipy.sparse.csr_array((np.ones(len(rows)), (rows, slots)), (len(shard), 2**bits)))
    return scipy.sparse.vstack(blocks).tocsr()


def plain_objective(design, l2):
    offsets = np.concatenate([shard.offsets for shard in SHARDS])

    def value_and_gradient(w):
        scores = design @ w[:-1] + w[-1] + offsets
        residuals = expit(scores) - LABELS
        value = np.sum(np.logaddexp(0, scores) - LABELS * scores) + l2 * w[:-1] @ w[:-1] / 2
        return value, np.append(design.T @ residuals + l2 * w[:-1], residuals.sum())

    return value_and_gradient


def dense(weights):
    return np.append(weights.table.astype(float), weights.intercept)


@pytest.mark.parametrize("bits", [8, 16], ids=["crowded", "roomy"])
def test_the_gradient_matches_finite_differences(bits):
    layout = ParameterLayout(design_of(SHARDS, INPUTS, bits), FEATURES)
    random = np.random.default_rng(0)
    parameters = layout.without_copies(random.normal(0, 0.05, layout.size)).astype(np.float32)
    objective = Objective(layout, parameters)
    objective.precision[:-1] = 3
    gradient, point = dense(layout.weights(objective.gradient())), dense(layout.weights(parameters))
    plain = plain_objective(matrix(bits), 3)
    for slot in [*random.choice(layout.slots, 25), len(point) - 1]:
        step = np.zeros(len(point))
        step[slot] = 1e-5
        difference = (plain(point + step)[0] - plain(point - step)[0]) / 2e-5
        assert gradient[slot] == pytest.approx(difference, rel=1e-4, abs=1e-3)


@pytest.mark.parametrize(("bits", "l2"), [(8, 1.0), (14, 0.3), (14, 30.0)])
def test_the_optimum_matches_scipy(bits, l2):
    plain = plain_objective(matrix(bits), l2)
    options = {"ftol": 1e-14, "gtol": 1e-7, "maxiter": 5000}
    best = scipy.optimize.minimize(plain, np.zeros(2**bits + 1), jac=True, method="L-BFGS-B", options=options)
    ours = fit(design_of(SHARDS, INPUTS, bits), dict.fromkeys(FEATURES, l2)).weights
    assert plain(dense(ours))[0] == pytest.approx(best.fun, rel=1e-5)


def test_the_optimum_matches_scikit_learn():
    design = matrix(14, SHARDS[:1])
    theirs = LogisticRegression(C=1 / 5, solver="newton-cg", tol=1e-9).fit(design, SHARDS[0].labels)
    ours = fit(design_of(SHARDS[:1], INPUTS, 14), dict.fromkeys(FEATURES, 5.0), tolerance=1e-9).weights
    np.testing.assert_allclose(ours.table, theirs.coef_[0], atol=2e-3)
    assert ours.intercept == pytest.approx(theirs.intercept_[0], abs=2e-3)


def test_each_l2_settles_near_the_precision_of_its_effects():
    random, inputs = np.random.default_rng(1), categories("strong", "weak", "useless")
    table = {name: random.integers(0, 300, 150_000) for name in inputs.names}
    scores = random.normal(0, 1, 300)[table["strong"]] + random.normal(0, 0.25, 300)[table["weak"]]
    shard = shard_of(table, inputs, random.random(len(scores)) < expit(scores))
    l2 = fit(design_of([shard], inputs), {(name,): 10.0 for name in inputs.names}, l2_rounds=4).l2
    assert l2["strong",] == pytest.approx(1, rel=0.25)
    assert l2["weak",] == pytest.approx(16, rel=0.3)
    assert l2["useless",] > 10 * l2["weak",]


def test_many_weak_features_teach_each_other_how_weak_they_are():
    random, inputs = np.random.default_rng(1), categories(*(f"c{index}" for index in range(60)))
    table = {name: random.integers(0, 4, 10_000) for name in inputs.names}
    scores = sum(random.normal(0, 0.05, 4)[codes] for codes in table.values())
    design = design_of([shard_of(table, inputs, random.random(len(scores)) < expit(scores))], inputs)
    l2 = fit(design, initial_l2(design, [(name,) for name in table]), l2_rounds=5).l2
    assert np.median(list(l2.values())) == pytest.approx(400, rel=0.5)


def test_probing_counts_the_weights_that_the_rows_decide_where_the_diagonal_does_not():
    random, inputs = np.random.default_rng(1), categories("site", "slot")
    site = random.integers(0, 400, 30_000)
    table = {"site": site, "slot": np.where(random.random(len(site)) < 0.8, site, random.integers(0, 400, len(site)))}
    shard = shard_of(table, inputs, random.random(len(site)) < expit(random.normal(0, 1, 400)[site]))
    objective = fit(design_of([shard], inputs), {("site",): 1.0, ("slot",): 4.0}).objective
    preconditioner = Preconditioner(objective.layout, objective.information(), objective.precision)
    ours = {
        feature: each.effective_parameters
        for feature, each in estimate_effective_parameters(objective, preconditioner).items()
    }

    [h] = objective.rows.sum(lambda rows: [rows.probabilities() * (1 - rows.probabilities())])
    design = scipy.sparse.hstack(
        [*(scipy.sparse.eye(400, format="csr")[each] for each in table.values()), h[:, None] ** 0]
    )
    information, l2 = (design.T @ design.multiply(h[:, None])).toarray(), np.repeat([1, 4, 0], [400, 400, 1])
    exact = np.diag(np.linalg.solve(information + np.diag(l2), information))
    assert [*ours.values()] == pytest.approx([exact[:400].sum(), exact[400:800].sum()], rel=0.05)
    assert np.sum(1 / (1 + 4 / np.diag(information)[400:800])) > 1.25 * ours["slot",]


def test_the_noise_of_a_single_probe_leaves_features_of_few_levels_alone(monkeypatch):
    monkeypatch.setattr("adcore.fitting.l2_estimation._MAX_PROBES", 1)
    random, inputs = np.random.default_rng(1), categories(*"abcdefghijkl")
    table = {name: random.integers(0, 2 + index % 3, 50_000) for index, name in enumerate(inputs.names)}
    scores = sum(random.normal(0, 0.3, 4)[codes] for codes in table.values())
    design = design_of([shard_of(table, inputs, random.random(len(scores)) < expit(scores))], inputs)
    plain, probing = (
        fit(design, {(name,): 10.0 for name in table}, l2_rounds=3, probing=each).l2 for each in (False, True)
    )
    assert probing == pytest.approx(plain, rel=0.4)


def test_a_mostly_empty_column_is_no_hierarchy():
    random, inputs = np.random.default_rng(0), categories("deal", "campaign", "advertiser")
    campaign = random.integers(0, 60, 4000)
    deal = np.where(random.random(4000) < 0.9, -1, campaign * 3 + random.integers(0, 3, 4000))
    shard = shard_of({"deal": deal, "campaign": campaign, "advertiser": campaign // 6}, inputs, campaign % 2)
    features = [(name,) for name in inputs.names]
    assert list(child_parent_pairs(design_of([shard], inputs), features)) == [(("campaign",), ("advertiser",))]


def test_probabilities_are_exact_to_single_precision_at_any_score():
    scores = np.concatenate([np.linspace(-70, 70, 20_001), [-1e30, 1e30]]).astype(np.float32)
    ours = ScoredBlock(None, scores, np.zeros_like(scores)).probabilities()
    np.testing.assert_allclose(ours, expit(scores.astype(float)), rtol=5e-6, atol=1e-34)


def test_a_level_that_always_clicks_in_a_log_that_rarely_does_is_fitted_without_overshooting():
    labels, inputs = np.arange(200_000) < 60, categories("site")
    design = design_of([shard_of({"site": np.arange(200_000) // 50}, inputs, labels)], inputs)
    assert total_loss(fit(design, {("site",): 0.1}).rows) < 60
