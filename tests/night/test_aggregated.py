"""With logs.count, everything is as it is for the expanded rows, at the cost of the aggregated ones."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from adcore import memory
from adcore.errors import StoreError
from tests.support.aggregated import aggregated, both_forms, expanded, project_of
from tests.support.project import WORLD

pytestmark = pytest.mark.slow

REQUESTS = aggregated(99).assign(site=lambda rows: rows.site.where(rows.index % 10 > 0))
ONLY_ADS = {"categorical": ["ad"], "numeric": None, "lists": None, "time": None}


def leaves(value, path=""):
    """Nested JSON as one mapping."""
    if not isinstance(value, dict | list | tuple):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for name, each in items for key, leaf in leaves(each, f"{path}/{name}").items()}


def assert_close(ours, theirs, tolerance):
    def close_to(key, value):
        # Rounding decides whether two groups of rows tie in a bin of scores, which moves what goes by their order.
        by_order = key.endswith("auprc") or ("/curve/" in key and key.endswith("/rate"))
        return pytest.approx(value, rel=1e-2 if by_order else 2e-3, abs=tolerance)

    assert leaves(ours) == {k: close_to(k, v) if isinstance(v, float) else v for k, v in leaves(theirs).items()}


def assert_alike(forms, run, tolerance=1e-4):
    outcomes = [run(each) for each in forms]
    assert [each.status for each in outcomes] == ["published"] * 2
    np.testing.assert_allclose(*(each.scorer().score_batch(REQUESTS) for each in forms), atol=tolerance, rtol=0)

    ours, theirs = (
        each.store.artifact(o.version, posterior=True).posterior() for each, o in zip(forms, outcomes, strict=True)
    )
    np.testing.assert_array_equal(ours.weights.slots, theirs.weights.slots)
    np.testing.assert_allclose(ours.precision, theirs.precision, rtol=1e-2)

    shown = {"holdout", "conjunctions", "incidents", "warnings"}
    named = {"holdout": {"against_incumbent": {"version"}}}
    assert_close(*(each.model_dump(mode="json", include=shown, exclude=named) for each in outcomes), 1e-5)
    return outcomes[0]


def test_a_night_with_an_incident_and_an_update_are_those_of_the_expanded_rows(tmp_path):
    days = [aggregated(day) for day in range(5)]
    busiest = days[3].groupby("ad").click.sum().nlargest(2).index[-1]
    days[3].loc[days[3].ad == busiest, "click"] = 0
    forms = both_forms(tmp_path, days)
    night = assert_alike(forms, lambda each: each.night(3))
    assert (night.conjunctions, [each.check for each in night.incidents]) == ([["ad", "site"]], ["level"])
    assert assert_alike(forms, lambda each: each.update(4)).parent


@pytest.mark.parametrize("hourly", [True, False])
def test_a_first_day_of_several_pieces_is_split_as_the_expanded_rows_are_even_from_disk(tmp_path, monkeypatch, hourly):
    monkeypatch.setattr(memory, "_budget", memory._Budget())
    monkeypatch.setattr(memory, "_IN_MEMORY_SHARE", 0)
    rows = aggregated(0, 350_000 if hourly else 20_000, hourly)
    # On so few rows the λs matter most, and their estimate magnifies float32 rounding.
    outcome = assert_alike(both_forms(tmp_path, [rows]), lambda each: each.night(0), 1e-4 if hourly else 3e-4)
    assert outcome.holdout.rows == pytest.approx(rows.impressions.sum() / 5, rel=0.15)


def test_influence_and_compare_are_those_of_the_expanded_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("adcore.insight.comparison.find_spec", lambda _: None)  # LightGBM's limits count stored rows
    forms = both_forms(tmp_path, [aggregated(day) for day in range(2)])
    for command, *options in [("influence",), ("influence", "--by", "site"), ("compare", "--by", "site")]:
        assert_close(*(each.json(command, "--date", WORLD.date(1), *options) for each in forms), 1e-4)


def test_a_daily_log_with_one_row_for_each_ad_learns_every_ad_from_its_first_night(tmp_path):
    days = [
        aggregated(day, 10**7, hourly=False).groupby(["ts", "ad"], as_index=False)[["impressions", "click"]].sum()
        for day in range(2)
    ]
    project = project_of(tmp_path, days).configure(features=ONLY_ADS)
    assert project.night(0).status == "published"
    np.testing.assert_allclose(project.scorer().score_batch(days[0]), days[0].click / days[0].impressions, rtol=0.01)
    assert project.update(1).status == "published"


def test_trillions_of_impressions_give_the_true_rates_in_little_memory(tmp_path):
    days = [aggregated(day, 500 * 10**9) for day in range(4)]
    project = project_of(tmp_path, days)
    outcomes = [project.night(0)]  # which loads the kernels
    tracemalloc.start()
    outcomes.append(project.night(3))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [(each.status, each.incidents) for each in outcomes] == [("published", [])] * 2
    assert (outcomes[1].holdout.rows, outcomes[1].holdout.positives) == tuple(days[3][["impressions", "click"]].sum())
    assert peak < 400e6  # a byte for each impression would be 1e12
    rows = aggregated(5)
    assert np.mean(np.abs(project.scorer().score_batch(rows) / rows.true_probability - 1)) < 0.02


@pytest.mark.parametrize("hourly", [True, False])
def test_healthy_days_of_billions_have_no_finding_and_faults_have_theirs(tmp_path, hourly):
    days = [aggregated(day, 3 * 10**9, hourly) for day in range(7)]
    days[4]["click"] //= 2
    days[5]["site"] = None
    days[6] = pd.concat([days[6]] * 2)
    project = project_of(tmp_path, days)
    findings = [each.finding for each in project.checked(6).review.incident_history]
    assert sorted((each.start - findings[0].start, each.check) for each in findings) == [
        (day * 86_400e6, check) for day, check in [(0, "labels"), (1, "empty"), (2, "duplicates"), (2, "volume")]
    ]
    assert {each.stop - each.start for each in findings} == {86_400e6}


def test_a_level_may_swing_by_the_hour_as_its_column_does_but_not_stop(tmp_path):
    def swinging(day):
        hour, ad = np.divmod(np.arange(24 * 60), 60)
        rates = 0.01 * np.random.default_rng(day).lognormal(0, 0.4, len(ad))
        clicks = np.where((day == 5) & (ad == 7) & (hour >= 22), 0, 10**6 * rates).astype(int)
        times = pd.Timestamp(WORLD.date(day)) + pd.to_timedelta(hour, "h")
        return pd.DataFrame({"ts": times, "ad": ad, "impressions": 10**6, "click": clicks})

    project = project_of(tmp_path, map(swinging, range(6))).configure(features=ONLY_ADS)
    [incident] = project.checked(5).review.incidents
    assert "labels stop where ad = '7': 0 positives from 22:00" in incident.finding.evidence


@pytest.mark.parametrize("intercept", [-2.5, -6.5])
def test_counts_without_the_setting_hold_a_first_night_and_the_setting_mends_it(tmp_path, intercept):
    rows = aggregated(0, 150_000, intercept=intercept)
    project = project_of(tmp_path, [rows], None)
    held = project.night(0)
    assert held.status == "held"
    assert "labels look like counts" in held.reasons[0] and "set logs.count" in held.reasons[0]
    mended = project.configure(logs={"count": "impressions"}).night(0)
    assert (mended.status, mended.incidents) == ("published", [])
    predicted = project.scorer().score_batch(rows) @ rows.impressions
    assert predicted == pytest.approx(rows.click.sum(), rel=0.02)


def clicked_twice(day, share):
    rows = expanded(aggregated(day, 6000))
    return rows.assign(click=rows.click * (1 + (np.random.default_rng(day).random(len(rows)) < share)))


def test_one_accept_covers_double_clicks_for_good(tmp_path):
    project = project_of(
        tmp_path, [clicked_twice(day, share) for day, share in enumerate([0.2, 0.2, 0, 0.6, 0.6])], None
    )
    assert project.accepted(0).status == "published"
    later = [project.update(1), project.configure(train={"days": 2}).night(4)]
    assert [(each.status, each.incidents) for each in later] == [("published", [])] * 2
    assert later[0].parent


def test_the_odd_double_click_counts_once_and_a_day_near_the_limit_stays_out(tmp_path):
    project = project_of(tmp_path, [clicked_twice(day, share) for day, share in enumerate([0.04, 0.2, 0.08])], None)
    data = project.checked(2)
    assert [day.date for day in data.sound.days] == [WORLD.date(0)]
    assert data.sound.days[0].positives == clicked_twice(0, 0).click.sum()
    data.history.save()
    project.write(1, clicked_twice(1, 0))
    assert not project.checked(1).review.incident_history


def test_a_model_that_ignored_the_counts_is_not_updated(tmp_path):
    project = project_of(tmp_path, [aggregated(day) for day in range(2)], None)
    assert project.accepted(0).status == "published"
    with pytest.raises(StoreError, match="settings have changed"):
        project.configure(logs={"count": "impressions"}).update(1)


def test_rows_that_differ_only_in_their_counts_give_one_day_in_any_order(tmp_path):
    rows = aggregated(0).assign(price=1.0, tags="a")
    forwards, backwards = (project_of(tmp_path / str(step), [rows[::step]]).extract(0) for step in (1, -1))
    assert forwards.days[0].content == backwards.days[0].content
