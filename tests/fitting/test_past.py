"""A level's past: its states against plain counting, and folding it into the weights."""

from collections import defaultdict
from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adcore.features.factors import Factor
from adcore.features.inputs import Input, Inputs
from adcore.fitting.folding import fold
from adcore.fitting.past import AGES, SHARES, History, level_hashes, past_factors
from adcore.model.model import Model, Weights
from adcore.rows.shard import Shard

AD, SITE = Input("ad", "category"), Input("site", "category")
EPOCH, BITS = date(1970, 1, 1).toordinal(), 16


def day_of(day, ads, rate=1.0, sites=None):
    columns = {AD: ads, SITE: np.ones(len(ads)) if sites is None else sites}
    encoded = {column.encoded_name: pa.array(np.asarray(values, np.uint32)) for column, values in columns.items()}
    times = day * 86_400_000_000 + np.arange(len(ads))
    return Shard.of(times, np.zeros(len(ads)), np.full(len(ads), rate), encoded)


def history_of(shards, lag=0):
    return History({"ad": ()}, BITS, "UTC", lag).extended(shards)


def named_states(history, shard):
    [marked] = history.marked([shard])
    names = [
        dict(zip(hashes, texts, strict=True)) for hashes, texts in zip(level_hashes("ad"), (AGES, SHARES), strict=True)
    ]
    columns = [marked.columns[factor.input.encoded_name].to_numpy() for factor in past_factors("ad")]
    return [(names[0][age], names[1][share]) for age, share in zip(*columns, strict=True)]


def counted_states(days, day, lag):
    """The same, a row at a time. `days` has each day's ads and sampling rate."""
    first, traffic = {}, defaultdict(float)
    for earlier, (ads, rate) in sorted(days.items()):
        for ad in ads:
            first.setdefault(ad, earlier)
            traffic[ad] += 0.85**-earlier / rate * (earlier < day - lag)
    total = sum(traffic.values())
    for ad in days[day][0]:
        age, is_unknown = day - lag - first[ad], first[ad] - 1 not in days
        if age < 1:
            yield ("restart" if is_unknown else "unseen",) * 2
        else:
            power = max(power for power in range(3, 17) if power == 3 or traffic[ad] / total < 4.0**-power)
            names = ("1 or more", "2 or more", "unknown") if is_unknown else ("1", "2", "3 or more")
            yield names[min(age, 3) - 1], f"4^-{power}"


@given(st.integers(0, 1000), st.sets(st.integers(0, 12), min_size=2, max_size=7), st.integers(0, 2))
def test_states_come_from_earlier_days_only_and_survive_compacting(seed, numbers, lag):
    random = np.random.default_rng(seed)
    days = {day: ((random.zipf(1.3, 701) % 3000).tolist(), random.uniform(0.7, 1)) for day in sorted(numbers)}
    shards = {day: day_of(day, *rows) for day, rows in days.items()}
    whole, stepwise = history_of(list(shards.values()), lag), History({"ad": ()}, BITS, "UTC", lag)
    for day, shard in shards.items():
        stepwise = stepwise.extended([shard.slice(0, 600)]).compacted().extended([shard.slice(600, 701)])
        assert named_states(whole, shard) == named_states(stepwise, shard) == list(counted_states(days, day, lag))
    assert len(stepwise.compacted().columns["ad"]) <= 1 + 2 * (1 + lag)


@pytest.mark.parametrize(
    "ads",
    [
        lambda day: np.arange(10 * day, 10 * day + (100 if day else 2)),
        lambda day: np.arange(100) + 10 * day + 500 * (day > 0),
    ],
    ids=["after a sliver", "re-coded"],
)
def test_a_day_on_which_most_levels_appear_gives_them_no_age(ads):
    shards = [day_of(day, ads(day)) for day in range(6)]
    ages = [{age for age, _ in named_states(history_of(shards), shard)} for shard in shards[1:4]]
    assert ages == [{"restart"}, {"1 or more", "unseen"}, {"2 or more", "unseen", "1"}]


@pytest.mark.parametrize(
    ("ads", "expected"),
    [
        (lambda day: np.arange(100) + 10 * day, 0.1),
        (lambda day: np.arange(100), 0),
        (lambda day: np.random.default_rng(day).integers(0, 2**32, 2000), 0),
        (lambda day: np.arange(3) + day, 0),
    ],
    ids=["campaigns", "fixed levels", "row ids", "too few launches"],
)
def test_only_a_column_with_turnover_gets_a_past(ads, expected):
    assert history_of([day_of(day, ads(day)) for day in range(6)]).turnover("ad") == pytest.approx(expected)


def fitted_model(slots):
    slots = np.unique(np.concatenate([slots, *level_hashes("ad")]) % 2**BITS).astype(np.uint32)
    weights = Weights(BITS, -2.0, slots, np.random.default_rng(0).normal(0, 0.5, len(slots)).astype(np.float32))
    factors = (Factor("ad", AD), Factor("site", SITE), *past_factors("ad"))
    return Model(Inputs((AD, SITE)), factors, tuple((factor.name,) for factor in factors), weights)


def scores(model, shard):
    return model.scores(shard.columns, shard.stored_rows)


def test_a_folded_model_scores_as_the_fitted_one_does_with_each_days_past():
    random = np.random.default_rng(1)
    *shards, tomorrow = [day_of(day, 10 + 40 * day + random.zipf(1.2, 3000) % 300) for day in range(7)]
    history, later = history_of(shards), history_of([*shards, tomorrow])
    known = history.states_on("ad", EPOCH + 6).levels
    fitted = fitted_model(np.append(known, 1))
    model, folding = fold(fitted, history, history.next_day, shards, lambda: shards)
    assert model.features == (("ad",), ("site",))

    is_new = ~np.isin(tomorrow.columns[AD.encoded_name], known)
    assert 0 < is_new.mean() < 1
    expected = scores(fitted, *later.marked([tomorrow])) + is_new * folding.unseen_weights["ad"]
    np.testing.assert_allclose(scores(model, tomorrow), expected, atol=1e-6)
    for shard, marked in zip(shards, history.marked(shards), strict=True):
        np.testing.assert_allclose(folding.as_logged(0).predictor(model)(shard), scores(fitted, marked), atol=1e-6)
        np.testing.assert_allclose(scores(folding.unfolded(model), marked), scores(fitted, marked), atol=1e-6)


def test_a_rare_level_that_shares_a_common_levels_slot_does_not_move_it():
    shards = [day_of(day, np.append(np.full(500, 7), 1 if day == 2 else 8)) for day in range(4)]  # every site is 1
    fitted = fitted_model(np.array([1, 7, 8]))
    model, _ = fold(fitted, history_of(shards), EPOCH + 4, shards, lambda: shards)
    moved = model.weights.table[[1, 7, 8]] != fitted.weights.table[[1, 7, 8]]
    assert moved.tolist() == [False, True, True]


def test_an_age_that_no_row_has_had_lies_between_its_neighbours():
    shards, fitted = [day_of(day, np.arange(10, 50) + day) for day in range(3)], fitted_model(np.arange(60))
    ages = level_hashes("ad")[0] % 2**BITS
    weights = replace(fitted.weights, values=fitted.weights.values * (fitted.weights.slots != ages[AGES.index("2")]))
    effects = fold(replace(fitted, weights=weights), history_of(shards), EPOCH + 3, shards, lambda: shards)[
        1
    ].state_effects["ad"]
    one, two, three = (effects[len(SHARES) * AGES.index(age) + 2] for age in ("1", "2", "3 or more"))
    assert two == pytest.approx((one + three) / 2, abs=1e-6)
