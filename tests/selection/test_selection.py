import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss, mutual_info_score

from adcore.fitting.design import learn_factors
from adcore.fitting.fit import fit
from adcore.rows.shard import rows_of
from adcore.selection.candidates import SelectionRules, candidate_conjunctions
from adcore.selection.forward import select
from adcore.selection.rounds import confirm, select_winners
from adcore.selection.screening import screen
from adcore.selection.trial import FrozenScores, SelectionScorer
from adcore.synthetic.exchange import FACTORS, Exchange
from tests.support.rows import categories, design_of, shard_of

INPUTS = categories(*FACTORS, "request_id")


def selected(world, rules=SelectionRules(), days=5):  # noqa: B008
    shards = [shard_of(world.day(day), INPUTS) for day in range(days)]
    factors = learn_factors(INPUTS, (), rows_of(shards))
    return select(design_of(shards[:-1], INPUTS), design_of(shards[-1:], INPUTS).blocks, factors, rules)


def conjunctions(selection):
    return {feature for feature in selection.fit.l2 if len(feature) > 1}


def against_a_constant(shard, inputs):
    design = design_of([shard], inputs)
    return FrozenScores.of(fit(design, {}), design_of([shard], inputs).blocks)


def test_the_conditional_score_against_a_constant_is_mutual_information():
    table, inputs = Exchange(rows_per_day=20_000).day(0), categories("position", "connection")
    frozen = against_a_constant(shard_of(table, inputs), inputs)
    gain = frozen.trial(("connection", "position"), 1e-9, tolerance=1e-10).gain
    levels = [f"{a} {b}" for a, b in zip(*(table[name].to_pylist() for name in inputs.names), strict=True)]
    assert gain / len(table) == pytest.approx(mutual_info_score(levels, table["click"].to_numpy()), rel=1e-4)


def test_the_screen_does_not_overshoot_at_low_rates():
    inputs, row = categories("site"), np.arange(1_000_000)
    shard = shard_of({"site": row < 1000}, inputs, (row < 20) | (row % 1000 == 999))
    frozen = against_a_constant(shard, inputs)
    [estimate] = screen([("site",)], frozen, evidence_bonus=-np.inf)
    assert 20 < estimate.screening_score < frozen.trial(("site",), 1e-6, tolerance=1e-10).gain < 45


@pytest.mark.parametrize("levels", [(4, 6), (60, 500), (3, 5, 7), (2, 90_000)], ids=str)
def test_the_screen_matches_the_plain_formulas(levels):
    random, inputs = np.random.default_rng(0), categories(*"abc"[: len(levels)])
    effects, tables = random.normal(0, 0.3, levels), []
    for rows in (300_003, 50_001):
        codes = tuple(random.integers(0, size, rows) for size in levels)
        tables.append(
            dict(zip(inputs.names, codes, strict=True)) | {"click": random.random(rows) < expit(effects[codes] - 1)}
        )
    fitted, reference = (design_of([shard_of(table, inputs)], inputs, 28) for table in tables)
    frozen = FrozenScores.of(fit(fitted, {}), reference.blocks)
    [estimate] = screen([inputs.names], frozen, evidence_bonus=frozen.selection_scorer.slack)

    def sums(table):
        cells, p = np.ravel_multi_index([table[name] for name in inputs.names], levels), table["click"].mean()
        return np.bincount(cells, table["click"] - p, effects.size), p * (1 - p) * np.bincount(
            cells, None, effects.size
        )

    (g, h), (later_g, later_h), l2 = *map(sums, tables), estimate.l2
    w = g / (h + l2)
    gain, promise = w @ (later_g - w * (1 + w / 3) * later_h / 2), w * w @ later_h / 2
    credit = min(np.sum(g * w - np.log1p(h / l2)) / 2, promise * frozen.selection_scorer.ratio)
    close = 1e-3 if effects.size < 100_000 else 0.7  # a larger table is hashed, and cells meet
    assert (estimate.screening_score, estimate.expected_gain) == pytest.approx((gain + credit, promise), rel=close)


def test_a_trial_pays_only_for_what_its_members_have_not_explained():
    random, inputs = np.random.default_rng(0), categories("a", "b")
    table = {name: random.integers(0, 4, 8000) for name in inputs.names}
    shard = shard_of(table, inputs, random.random(8000) < expit(random.normal(0, 0.2, (4, 4))[table["a"], table["b"]]))
    model = fit(design_of([shard], inputs), {("a",): 0.1, ("b",): 0.1}, tolerance=1e-9)
    trial = FrozenScores.of(model, design_of([shard], inputs).blocks).trial(("a", "b"), 25.0, 1e-9)

    def marginal_likelihood(columns, l2):
        design = np.column_stack([np.ones(8000), *(np.eye(each.max() + 1)[each] for each in columns)])
        l2, w = np.array([1e-3, *l2]), np.zeros(design.shape[1])
        for _ in range(8):
            p = expit(design @ w)
            hessian = design.T * (p * (1 - p)) @ design + np.diag(l2)
            w -= np.linalg.solve(hessian, design.T @ (p - shard.labels) + l2 * w)
        return -log_loss(shard.labels, p, normalize=False) - (l2 @ w**2 + np.linalg.slogdet(hessian / l2)[1]) / 2

    both = marginal_likelihood([*table.values(), 4 * table["a"] + table["b"]], [0.1] * 8 + [25] * 16)
    assert trial.evidence == pytest.approx(both - marginal_likelihood(table.values(), [0.1] * 8), abs=0.3)


def test_planted_conjunctions_are_found_and_the_row_id_is_not():
    world = Exchange(seed=7, rows_per_day=40_000, interaction=0.5)
    selection = selected(world)
    assert conjunctions(selection) == set(world.planted)
    assert selection.dropped["request_id"] == "its values never recur"
    assert selection.dropped.keys() & {"carrier", "data_centre", "test_group", "referrer"}
    assert all(each.gain > each.needed for each in selection.rounds)
    assert len(selection.rounds[0].runners_up) == 3


def test_a_finer_conjunction_does_not_win_by_a_higher_cap_on_its_evidence(monkeypatch):
    monkeypatch.setattr(FrozenScores, "selection_scorer", SelectionScorer(ratio=0.5, slack=0))
    random, inputs, shards = np.random.default_rng(0), categories("browser", "version", "site"), []
    effects = random.normal(0, 1, (5, 6))
    for rows in (60_000, 4000):
        version, site = random.integers(0, 25, rows), random.integers(0, 6, rows)
        clicks = random.random(rows) < expit(effects[version // 5, site])
        shards.append(shard_of({"browser": version // 5, "version": version, "site": site}, inputs, clicks))
    fitted, reference = (design_of([shard], inputs) for shard in shards)
    frozen = FrozenScores.of(fit(fitted, {(name,): 1.0 for name in inputs.names}), reference.blocks)
    coarse, fine = sorted(screen([("browser", "site"), ("site", "version")], frozen))
    fine = fine._replace(expected_gain=1.2 * coarse.expected_gain)
    assert confirm(frozen, fine).selection_score > confirm(frozen, coarse).selection_score
    [(first, _)] = select_winners(frozen, {each.feature: each for each in (coarse, fine)}, 1)
    assert first.winner == coarse.feature


def test_effects_too_weak_for_one_day_are_found_from_all_days():
    world = Exchange(seed=9, rows_per_day=3000, pairs=5, interaction=0.25)
    found = conjunctions(selected(world, days=20))
    assert len(found & set(world.planted)) >= 4
    assert len(found) <= 6


def test_an_interaction_that_is_new_each_day_is_not_selected():
    random, inputs = np.random.default_rng(0), categories("a", "b")

    def day():
        a, b = random.integers(0, 30, (2, 20_000))
        return shard_of({"a": a, "b": b}, inputs, random.random(len(a)) < expit(random.normal(-1, 1, (30, 30))[a, b]))

    factors = learn_factors(inputs, (), rows_of([day()]))
    fitted, reference = design_of([day(), day(), day()], inputs), design_of([day()], inputs).blocks
    assert FrozenScores.of(fit(fitted, {}), reference).trial(("a", "b"), 4.0).evidence > 500
    assert not conjunctions(select(fitted, reference, factors, SelectionRules()))


def test_a_pair_grows_into_the_planted_triple_which_then_replaces_it():
    world = Exchange(seed=4, rows_per_day=40_000, pairs=0, triples=1, interaction=0.6)
    assert conjunctions(selected(world)) == set(world.planted)


@pytest.mark.parametrize("settings", [{}, {"drift": 0.3}, {"click_rate": 0.002}])
def test_nothing_is_selected_from_noise(settings):
    assert not conjunctions(selected(Exchange(seed=8, rows_per_day=20_000, pairs=0, **settings)))


def test_the_rules_are_honoured():
    world = Exchange(seed=7, rows_per_day=15_000, interaction=0.7)
    kept, forbidden = (("carrier",), ("carrier", "test_group")), world.planted[0]
    selection = selected(world, SelectionRules(kept, (forbidden,), max_conjunctions=2))
    assert selection.fit.l2.keys() >= set(kept)
    assert len(selection.rounds) == 2
    assert not any(set(forbidden) <= set(feature) for feature in selection.fit.l2)


def test_a_pair_is_found_when_neither_member_matters_alone():
    random, inputs = np.random.default_rng(0), categories("a", "b", "c")

    def shard():
        table = {name: random.integers(0, 2, 5000) for name in inputs.names}
        return shard_of(table, inputs, random.random(5000) < expit((table["a"] ^ table["b"]) - 2.0))

    factors = learn_factors(inputs, (), rows_of([shard()]))
    selection = select(design_of([shard()], inputs), design_of([shard()], inputs).blocks, factors, SelectionRules())
    assert conjunctions(selection) == {("a", "b")}


def test_reference_rows_that_are_all_positive_select_nothing():
    inputs, row = categories("a", "b"), np.arange(600)
    shard = shard_of({"a": row % 3, "b": row % 5}, inputs, (row % 7 == 0) | (row >= 570))
    fitted, reference = design_of([shard.slice(0, 570)], inputs), design_of([shard.slice(570, 600)], inputs).blocks
    assert not conjunctions(select(fitted, reference, learn_factors(inputs, (), rows_of([shard])), SelectionRules()))


def test_two_long_lists_are_not_crossed():
    assert candidate_conjunctions({"a": 1, "long": 500, "short": 3}, [], SelectionRules()) == [
        ("a", "long"),
        ("a", "short"),
    ]
