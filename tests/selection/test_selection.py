import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import mutual_info_score

from adcore.model.factoring import learn_factors
from adcore.model.fit import fit
from adcore.rows.sums import rows_of
from adcore.selection.candidates import Rules, candidates
from adcore.selection.forward import select
from adcore.selection.screen import screen
from adcore.selection.trial import Frozen
from adcore.synthetic.exchange import FACTORS, Exchange
from tests.support.rows import categories, design_of, shard_of

INPUTS = categories(*FACTORS, "request_id")


def selected(world, rules=Rules(), days=5):  # noqa: B008
    shards = [shard_of(world.day(day), INPUTS) for day in range(days)]
    factors = learn_factors(INPUTS, (), rows_of(shards))
    return select(design_of(shards[:-1], INPUTS), design_of(shards[-1:], INPUTS).blocks, factors, rules)


def conjunctions(selection):
    return {feature for feature in selection.fit.l2 if len(feature) > 1}


def against_a_constant(shard, inputs):
    design = design_of([shard], inputs)
    rows = fit(design, {}).rows
    return Frozen(design, rows, rows)


def test_the_conditional_score_against_a_constant_is_mutual_information():
    table, inputs = Exchange(rows_per_day=20_000).day(0), categories("position", "connection")
    frozen = against_a_constant(shard_of(table, inputs), inputs)
    gain = frozen.with_feature(("connection", "position"), 1e-9, tolerance=1e-10).gain_over(frozen)
    levels = [f"{a} {b}" for a, b in zip(*(table[name].to_pylist() for name in inputs.names), strict=True)]
    assert gain / len(table) == pytest.approx(mutual_info_score(levels, table["click"].to_numpy()), rel=1e-4)


def test_the_screen_does_not_overshoot_at_low_rates():
    inputs, row = categories("site"), np.arange(1_000_000)
    shard = shard_of({"site": row < 1000}, inputs, (row < 20) | (row % 1000 == 999))
    frozen = against_a_constant(shard, inputs)
    [estimate] = screen([("site",)], frozen)
    assert 20 < estimate.gain < frozen.with_feature(("site",), 1e-6, tolerance=1e-10).gain_over(frozen) < 45


def test_planted_conjunctions_are_found_and_the_row_id_is_not():
    world = Exchange(seed=7, rows_per_day=40_000, interaction=0.5)
    selection = selected(world)
    assert conjunctions(selection) == set(world.planted)
    assert selection.dropped["request_id"] == "its values never recur"
    assert selection.dropped.keys() & {"carrier", "data_centre", "test_group", "referrer"}
    assert all(each.gain > each.needed for each in selection.rounds)
    assert len(selection.rounds[0].runners_up) == 3


def test_a_pair_grows_into_the_planted_triple_which_then_replaces_it():
    world = Exchange(seed=4, rows_per_day=40_000, pairs=0, triples=1, interaction=0.6)
    assert conjunctions(selected(world)) == set(world.planted)


@pytest.mark.parametrize("settings", [{}, {"drift": 0.3}, {"click_rate": 0.002}])
def test_nothing_is_selected_from_noise(settings):
    assert not conjunctions(selected(Exchange(seed=8, rows_per_day=20_000, pairs=0, **settings)))


def test_the_rules_are_honoured():
    world = Exchange(seed=7, rows_per_day=15_000, interaction=0.7)
    kept, forbidden = (("carrier",), ("carrier", "test_group")), world.planted[0]
    selection = selected(world, Rules(kept, (forbidden,), max_conjunctions=2))
    assert selection.fit.l2.keys() >= set(kept)
    assert len(selection.rounds) == 2
    assert not any(set(forbidden) <= set(feature) for feature in selection.fit.l2)


def test_a_pair_is_found_when_neither_member_matters_alone():
    random, inputs = np.random.default_rng(0), categories("a", "b", "c")

    def shard():
        table = {name: random.integers(0, 2, 5000) for name in inputs.names}
        return shard_of(table, inputs, random.random(5000) < expit((table["a"] ^ table["b"]) - 2.0))

    factors = learn_factors(inputs, (), rows_of([shard()]))
    selection = select(design_of([shard()], inputs), design_of([shard()], inputs).blocks, factors, Rules())
    assert conjunctions(selection) == {("a", "b")}


def test_two_long_lists_are_not_crossed():
    assert candidates({"a": 1, "long": 500, "short": 3}, [], Rules()) == [("a", "long"), ("a", "short")]
