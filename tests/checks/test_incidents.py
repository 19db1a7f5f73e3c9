"""Faults and real changes over many nights in a row, and what bidders get meanwhile."""

import re
import shutil
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from adcore.checks.data.first_days import check_first_days
from adcore.errors import NoLogsError, StoreError
from adcore.store.records import log_day
from benchmarks import faults
from benchmarks.faults import Segment
from tests.support.conversions import write_conversions
from tests.support.project import COLUMNS, WORLD, Project, frame

pytestmark = pytest.mark.slow

START = 7
"""The first day after the healthy ones."""
PUBLISHER = faults.segment_near(frame(0), ["publisher"], 0.04)
SMALL_PUBLISHER = faults.segment_near(frame(0), ["publisher"], 0.003)
EXCHANGE = Segment("position", "pos-1")

in_both_modes = pytest.mark.parametrize("update", [False, True], ids=["nights", "updates"])


def lost(rows):
    return faults.lose_clicks(rows, "click", 0.7)


def stopped(rows, segment=PUBLISHER):
    return faults.stop_clicks(rows, "click", segment)


def scaled(factor, segment=None):
    return lambda rows: faults.scale_odds(rows, "click", "true_probability", factor, segment, rows.ts[0].day)


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("healthy")).write_days(START)
    project.configure(train={"days": 6}, selection={"max_conjunctions": 0})
    assert [project.night(day).status for day in (START - 2, START - 1)] == ["published"] * 2
    return project


@pytest.fixture
def project(healthy, tmp_path):
    return healthy.copy(tmp_path)


def live_ratio(project, segment=None, change=lambda rows: rows, day=START):
    """The live model's mean prediction over the truth."""
    rows = change(pd.concat(map(frame, range(day, day + 3)), ignore_index=True))
    rows = rows[faults.inside(rows, segment)]
    return project.scorer().score_batch(rows).sum() / rows.true_probability.sum()


def play(project, days, change=None, **options):
    return [project.write_days([day], change=change).night(day, **options) for day in days]


def statuses(outcomes):
    return [outcome.status for outcome in outcomes]


def days_of(outcome):
    return [(day.date - WORLD.date(0)).days for day in outcome.training.days]


@in_both_modes
def test_lost_clicks_are_held_for_longer_than_the_window_and_the_first_sound_night_publishes(project, update):
    held = play(project, range(START, START + 9), lost, update=update)
    assert set(statuses(held)) == {"held"}
    assert [len(outcome.new_incidents) for outcome in held] == [1] + [0] * 8
    assert re.search(r"Accepting would move bids by about -(6[6-9]|7[0-4])%", held[-1].reasons[0])
    [mended] = play(project, [START + 9], update=update)
    assert (mended.status, mended.incidents[0].is_open) == ("published", False)
    assert days_of(mended) == ([16] if update else [5, 6, 16])
    assert live_ratio(project) == pytest.approx(1, abs=0.05)


def test_after_a_month_without_logs_a_broken_day_is_held_and_the_sound_ones_are_not(project):
    shutil.rmtree(project.folder / "logs")
    with pytest.raises(NoLogsError):
        project.night(START + 20)
    assert statuses(play(project, [START + 30], lost)) == ["held"]
    assert statuses(play(project, range(START + 31, START + 34))) == ["published"] * 3
    assert live_ratio(project, day=START + 32) == pytest.approx(1, abs=0.05)


@in_both_modes
def test_a_slow_slide_is_stopped_and_named_and_what_was_learned_from_it_is_undone(project, update):
    outcomes = []
    for day in range(10):
        outcomes += play(project, [START + day], partial(faults.slide, label="click", days=day + 1), update=update)
        assert live_ratio(project) > 0.7
    held = outcomes[statuses(outcomes).index("held") :]
    assert all(outcome.status == "held" and "labels slide" in outcome.reasons[0] for outcome in held)
    assert statuses(play(project, [START + 10], update=update)) == ["published"]
    assert live_ratio(project) == pytest.approx(1, abs=0.06)


def test_a_drift_of_a_fifth_in_four_weeks_is_healthy(project):
    for day in range(35):
        project.write(START + day, faults.lose_clicks(frame(START + day), "click", 1 - 0.8 ** (day / 28), seed=day))
    assert not project.configure(train={"days": 42}).checked(START + 34).review.incidents


@in_both_modes
def test_a_publisher_without_clicks_keeps_its_last_sound_effect_for_longer_than_the_window(project, update):
    before = live_ratio(project, PUBLISHER)
    for day in range(START, START + 8):
        [outcome] = play(project, [day], stopped, update=update)
        [incident] = outcome.incidents
        assert (outcome.status, incident.is_open, bool(outcome.new_incidents)) == ("published", True, day == START)
        assert f"labels stop where publisher = '{PUBLISHER.level}'" in outcome.warnings[0]
        assert outcome.holdout.rows <= (~faults.inside(frame(day), PUBLISHER)).sum()
        assert live_ratio(project, PUBLISHER) == pytest.approx(before, rel=0.07)
    [mended] = play(project, [START + 8], update=update)
    assert (mended.status, mended.incidents[0].is_open) == ("published", False)


@pytest.mark.parametrize(
    "shares", [[0.125], [0.2], [0.5, 0.3]], ids=["an eighth", "a fifth", "less on a busier second day"]
)
def test_clicks_that_a_column_has_overwritten_are_a_leak_and_not_a_burst_to_leave_out(project, shares):
    def overwritten(rows, share, extra):
        more = np.random.default_rng(1).random(len(rows)) < extra * rows.true_probability
        return faults.overwrite_on_clicks(rows.assign(click=rows.click | more), "click", "ad_size", share)

    for day, share in enumerate(shares):
        [outcome] = play(project, [START + day], partial(overwritten, share=share, extra=0.35 * day))
        assert (outcome.status, [incident.check for incident in outcome.incidents]) == ("held", ["leak"])


def test_a_level_whose_traffic_has_ended_closes_its_incident_after_a_week(project):
    project.configure(train={"days": 14}).write_days([START], change=stopped)
    project.write_days(range(START + 1, START + 8), change=lambda rows: rows[~faults.inside(rows, PUBLISHER)])
    assert [bool(project.checked(START + days).review.open_ids) for days in (6, 7)] == [True, False]


def test_a_small_level_that_stops_is_found_over_several_days_and_an_update_goes_back_to_before_them(project):
    small = faults.segment_near(frame(0), ["publisher"], 0.011)
    outcomes = play(project, range(START, START + 6), partial(stopped, segment=small), update=True)
    found = next(outcome for outcome in outcomes if outcome.incidents)
    assert found is not outcomes[0]
    assert log_day(found.parent) < found.incidents[0].since.date() <= WORLD.date(START)
    assert set(statuses(outcomes)) == {"published"}


@in_both_modes
def test_bot_clicks_on_a_small_publisher_are_left_out_and_the_next_night_is_not_held(project, update):
    before = live_ratio(project, SMALL_PUBLISHER)
    [outcome] = play(
        project, [START], lambda rows: faults.add_bot_clicks(rows, "click", "ts", SMALL_PUBLISHER), update=update
    )
    assert (outcome.status, len(outcome.new_incidents)) == ("published", 1)
    assert f"labels spike where publisher = '{SMALL_PUBLISHER.level}'" in outcome.warnings[0]
    assert live_ratio(project, SMALL_PUBLISHER) == pytest.approx(before, rel=0.05)
    assert statuses(play(project, [START + 1], update=update)) == ["published"]


@pytest.mark.parametrize("factor", [0.5, 2])
def test_a_level_that_halves_or_doubles_is_what_ads_do(project, factor):
    [outcome] = play(project, [START], scaled(factor, PUBLISHER))
    assert (outcome.status, outcome.incidents) == ("published", [])


@pytest.mark.parametrize(("rate", "is_a_fault"), [(0, True), (0.03, False), (0.45, False), (0.9, True)])
def test_a_new_level_may_have_any_rate_but_none_or_a_vast_one(project, rate, is_a_fault):
    def launched(rows):
        new = rows.assign(publisher="new", click=(np.random.default_rng(0).random(len(rows)) < rate).astype("int8"))
        return faults.double_volume(new[::12], "ts").pipe(lambda added: pd.concat([rows, added]))

    [outcome] = play(project, [START], launched)
    assert (outcome.status, [each.check for each in outcome.incidents]) == ("published", ["level"] * is_a_fault)


@pytest.mark.parametrize("budgets", ["a launch", "a pause"])
def test_a_change_in_volume_that_is_in_a_few_levels_is_no_fault(project, budgets):
    def changed(rows):
        if budgets == "a launch":
            return pd.concat([rows, frame(20).assign(ts=rows.ts, advertiser="new")])
        return rows[rows.position != "pos-0"][lambda rest: rest.position != "pos-3"]

    [outcome] = play(project, [START], changed)
    assert (outcome.status, outcome.incidents) == ("published", [])


def test_a_fault_in_a_level_with_most_of_the_rows_holds(project):
    def with_a_large_level(rows):
        return rows.assign(ad_size=rows.ad_size.mask(rows.index % 5 < 3, "large"))

    project.write_days(START, change=with_a_large_level).configure(store="other")
    [outcome] = play(project, [START], lambda rows: stopped(with_a_large_level(rows), Segment("ad_size", "large")))
    assert (outcome.status, "ad_size = 'large'" in outcome.reasons[0]) == ("held", True)


@in_both_modes
def test_three_broken_first_days_are_outvoted_by_the_second_sound_one(tmp_path, update):
    project = Project(tmp_path)
    assert statuses(play(project, range(3), lost)) == ["published"] * 3
    outcomes = play(project, range(3, 6), update=update)
    assert statuses(outcomes) == ["held", "published", "published"]
    assert (days_of(outcomes[1]), [each.check for each in outcomes[1].incidents]) == ([3, 4], ["start"])
    assert live_ratio(project) == pytest.approx(1, abs=0.05)


def test_sound_first_days_are_not_outvoted_by_a_rise_that_was_accepted(tmp_path):
    project = Project(tmp_path)
    assert statuses([*play(project, range(3)), *play(project, [3], scaled(2.5))]) == ["published"] * 3 + ["held"]
    assert project.night(3, accept=True).status == "published"
    [outcome] = play(project, [4], scaled(2.5))
    assert (outcome.status, outcome.incidents, days_of(outcome)) == ("published", [], [0, 1, 2, 3, 4])
    assert live_ratio(project, change=scaled(2.5)) == pytest.approx(1, abs=0.05)


def test_days_still_vote_on_the_start_after_a_few_hours_were_accepted(tmp_path):
    def with_a_burst(rows):
        return rows.assign(click=rows.click | (rows.ts.dt.hour == 9))

    project = Project(tmp_path)
    [burst] = play(project.write_days(3), [3], with_a_burst)[0].incidents
    assert not burst.is_open
    project.command("accept", burst.id)
    with patch("adcore.checks.review.check_first_days", wraps=check_first_days) as check:
        play(project, [4])
    assert check.call_args.args[1] == np.inf


def test_three_sound_first_days_are_not_outvoted_by_lost_clicks(tmp_path):
    project = Project(tmp_path)
    assert statuses([*play(project, range(3)), *play(project, range(3, 9), lost)]) == ["published"] * 3 + ["held"] * 6


class TestAccepting:
    @in_both_modes
    def test_a_lasting_change_takes_one_accept_however_late_and_is_followed_at_once(self, project, update):
        assert statuses(play(project, range(START, START + 8), scaled(0.45), update=update)) == ["held"] * 8
        accepted = project.night(START + 7, accept=True, update=update)
        assert (accepted.status, accepted.reasons[0][:21]) == ("published", "accepted: labels fall")
        assert project.store.verdict(accepted.version).by
        assert project.night(START + 7, update=update).status == "unchanged"
        for day in range(START + 8, START + 11):
            assert live_ratio(project, change=scaled(0.45)) == pytest.approx(1, abs=0.06)
            [outcome] = play(project, [day], scaled(0.45), update=update)
            assert (outcome.status, outcome.incidents) == ("published", [])

    @in_both_modes
    def test_a_change_in_a_segment_takes_one_accept_by_its_id_and_needs_none_to_end(self, project, update):
        change = scaled(6, PUBLISHER)
        [incident] = play(project, [START], change, update=update)[0].incidents
        assert project.json("accept", incident.id)["accepted"]["id"] == incident.id
        for day, now in enumerate([change] * 3 + [scaled(1)] * 2, START + 1):
            [outcome] = play(project, [day], now, update=update)
            assert (outcome.status, outcome.incidents) == ("published", [])
            assert live_ratio(project, PUBLISHER, now) == pytest.approx(1, abs=0.15)
            assert live_ratio(project, change=now) == pytest.approx(1, abs=0.05)

    @in_both_modes
    def test_a_sale_needs_no_accept_to_end_but_the_next_one_needs_its_own(self, project, update):
        project.write_days([START], change=scaled(2.2)).accepted(START, update=update)
        assert statuses(play(project, [START + 1, START + 2], scaled(2.2), update=update)) == ["published"] * 2
        [ended] = play(project, [START + 3], update=update)
        assert (ended.status, "is back at its earlier baseline" in ended.announcements[0]) == ("published", True)
        assert live_ratio(project) == pytest.approx(1, abs=0.06)
        assert statuses(play(project, [START + 4], scaled(2.2), update=update)) == ["held"]

    def test_a_fall_to_below_the_earlier_rate_is_no_return_to_it(self, project):
        project.write_days([START], change=scaled(2.2)).accepted(START)
        assert statuses(play(project, [START + 1], scaled(0.7))) == ["held"]

    def test_clicks_that_are_lost_again_weeks_after_a_mend_was_accepted_are_a_fault(self, tmp_path):
        project = Project(tmp_path).write_days(6, change=lost).write_days(range(6, 37)).configure(train={"days": 40})
        project.accepted(6)
        assert project.write_days([37], change=lost).checked(37).blocking

    def test_a_change_in_the_same_hours_of_every_day_takes_one_accept(self, project):
        def mornings(rows):
            return rows.assign(click=rows.click.mask(rows.ts.dt.hour.between(8, 10), scaled(3)(rows).click))

        project.command("accept", play(project, [START], mornings)[0].incidents[0].id)
        assert not project.write_days(range(START + 1, START + 6), change=mornings).checked(START + 5).review.incidents

    def test_a_missing_day_leaves_an_update_nothing_to_do(self, project):
        assert project.accepted(START, update=True).status == "unchanged"

    def test_weekends_that_differ_take_one_accept_in_all(self, project):
        def weekends(rows):
            return scaled(2)(rows)[::2] if rows.ts[0].weekday() < 2 else rows

        assert project.write_days([START], change=weekends).accepted(START).status == "published"
        project.write_days(range(START + 1, START + 23), change=weekends).configure(train={"days": 30})
        assert not project.checked(START + 22).review.incidents

    def test_a_change_that_starts_in_the_afternoon_takes_one_accept_too(self, project):
        def from_two(rows):
            return pd.concat([rows[rows.ts.dt.hour < 14], lost(rows)[rows.ts.dt.hour >= 14]])

        [outcome] = play(project, [START], from_two)
        assert (outcome.status, outcome.incidents[0].is_open) == ("published", True)
        project.command("accept", outcome.incidents[0].id)
        assert statuses(play(project, range(START + 1, START + 4), lost)) == ["published"] * 3
        assert live_ratio(project) == pytest.approx(0.3, abs=0.03)

    @pytest.mark.parametrize(
        "change",
        [
            lambda rows: rows[::2],
            lambda rows: rows.drop(columns="publisher"),
            lambda rows: rows.assign(position=rows.position.str.upper()),
        ],
        ids=["half the rows", "a column is gone", "a column is re-coded"],
    )
    def test_accepting_the_first_day_covers_the_rest_even_afterwards_and_going_back_needs_none(self, project, change):
        assert statuses(play(project, [START, START + 1], change)) == ["held"] * 2
        assert project.night(START, accept=True).status == "published"
        assert (
            statuses([*play(project, range(START + 1, START + 4), change), *play(project, [START + 4])])
            == ["published"] * 4
        )

    def test_a_backfill_across_an_accept_gives_each_night_the_rate_of_its_own_day(self, project):
        play(project, [START], scaled(0.45))
        play(project, [START + 1], scaled(0.45))
        live = project.night(START + 1, accept=True).version
        for day, factor in ((START - 1, 1), (START, 0.45), (START + 1, 0.45)):
            predicted = project.scorer(project.night(day).version).score_batch(frame(0)).mean()
            assert predicted == pytest.approx(scaled(factor)(frame(0)).true_probability.mean(), rel=0.07)
        assert project.scorer().version == live

    def test_only_what_was_shown_is_accepted(self, project):
        doubled = faults.double_volume(frame(START), "ts")
        project.write(START, doubled)
        assert "volume" in project.night(START).reasons[0]
        project.write(START, stopped(doubled, EXCHANGE))
        outcome = project.night(START, accept=True)
        assert (outcome.status, [(each.check, each.is_open) for each in outcome.incidents]) == (
            "published",
            [("level", True)],
        )
        assert live_ratio(project, EXCHANGE) == pytest.approx(1, abs=0.07)

    def test_an_incident_that_held_nothing_is_not_accepted_with_one_that_did(self, project):
        project.write(START, stopped(faults.double_volume(frame(START), "ts"), EXCHANGE))
        assert [each.check for each in project.accepted(START).incidents] == ["level"]

    def test_on_a_first_run_nothing_has_been_shown(self, project):
        [outcome] = play(project, [START], lost, accept=True)
        assert (outcome.status, "nothing has been shown" in outcome.notes[0]) == ("held", True)

    def test_it_does_not_cover_rows_that_are_replaced_by_worse_ones(self, project):
        assert project.write_days([START], change=scaled(0.45)).accepted(START).status == "published"
        assert "labels stop" in play(project, [START], lambda rows: rows.assign(click=0))[0].reasons[0]

    def test_correcting_the_logs_after_a_mistaken_accept_needs_no_other(self, project):
        project.write_days([START], change=lost).accepted(START)
        assert statuses(play(project, [START, START + 1])) == ["published"] * 2
        assert live_ratio(project) == pytest.approx(1, abs=0.05)

    def test_accepting_a_new_input_leaves_the_checks_on(self, project):
        project.write_days([START]).configure(features={"categorical": [*COLUMNS, "os"]})
        assert project.accepted(START).status == "published"
        assert "labels fall" in play(project, [START + 1], lost)[0].reasons[0]

    def test_an_accepted_leak_outlasts_the_window(self, tmp_path):
        project = Project(tmp_path).write_days(
            8, change=lambda rows: faults.overwrite_on_clicks(rows, "click", "ad_size")
        )
        assert project.configure(train={"days": 3}).accepted(2).status == "published"
        assert [project.night(day).status for day in range(3, 8)] == ["published"] * 5

    def test_a_run_that_is_retried_records_it_once(self, project, monkeypatch):
        [held] = play(project, [START], lost)
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr("adcore.night.publishing.promote", lambda *_: 1 / 0)
            project.night(START, accept=True)
        assert project.night(START, accept=True).status == "published"
        project.command("accept", held.incidents[0].id)
        assert project.store.backend.get("accepts.json").content.count(b'"by"') == 1

    def test_an_unknown_id_is_refused_with_the_ones_that_there_are(self, project):
        [incident] = play(project, [START], stopped)[0].incidents
        result = project.command("accept", "nonsense")
        assert (result.exit_code, incident.id in result.stderr) == (1, True)


class TestRollingBack:
    @in_both_modes
    def test_what_was_rolled_back_is_not_learned_again_until_it_is_accepted(self, project, update):
        parent = project.scorer().version
        play(project, [START], update=update)
        [incident] = project.json("rollback")["incidents"]
        assert f"adcore accept CONFIG {incident}" in project.command("resume").stdout
        assert "rolled back" in project.night(START, update=update).reasons[0]
        [outcome] = play(project, [START + 1], update=update)
        assert (outcome.status, outcome.parent, START in days_of(outcome)) == (
            "published",
            parent if update else None,
            False,
        )
        project.command("accept", incident)
        assert START in days_of(play(project, [START + 2], update=update)[0])

    def test_it_undoes_the_accept_that_put_a_bad_day_live(self, project):
        project.write_days([START], change=lost).accepted(START)
        project.command("rollback"), project.command("resume")
        assert statuses([*play(project, [START + 1], lost), *play(project, [START + 2])]) == ["held", "published"]
        assert live_ratio(project) == pytest.approx(1, abs=0.05)

    def test_it_undoes_an_accept_whose_first_day_has_left_the_window_even_after_a_prune(self, project):
        sound = project.scorer().version
        play(project, range(START, START + 7), lost)
        project.night(START + 6, accept=True)
        play(project, [START + 7], lost)
        project.command("rollback", "--to", sound), project.command("resume")
        project.command("prune", "--keep-days", 0, "--yes")
        assert statuses([*play(project, [START + 8], lost), *play(project, [START + 9])]) == ["held", "published"]
        assert live_ratio(project) == pytest.approx(1, abs=0.05)

    @pytest.mark.parametrize("day", [START, START + 1], ids=["the same day", "the next day"])
    def test_a_mistaken_accept_of_a_level_stays_withdrawn_when_the_rows_are_taken_back_in(self, project, day):
        before = live_ratio(project, PUBLISHER)
        project.command("accept", play(project, [START], stopped)[0].incidents[0].id)
        play(project, [day], stopped)
        assert live_ratio(project, PUBLISHER) < 0.1
        for incident in project.json("rollback")["incidents"]:
            project.command("accept", incident)
        project.command("resume")
        assert statuses(play(project, [day + 1], stopped)) == ["published"]
        assert live_ratio(project, PUBLISHER) == pytest.approx(before, rel=0.07)

    def test_earlier_days_fill_up_a_window_that_it_has_emptied(self, project):
        sound = project.scorer().version
        play(project, range(START, START + 5))
        project.command("rollback", "--to", sound), project.command("resume")
        assert days_of(play(project, [START + 5])[0]) == [5, 6, START + 5]

    def test_going_forward_again_ends_its_incident(self, project):
        [outcome] = play(project, [START])
        project.command("rollback")
        assert project.json("rollback", "--to", outcome.version)["incidents"] == []
        assert not project.checked(START).review.incidents

    def test_deleting_the_pointer_does_not_bring_the_version_back(self, project):
        play(project, [START])
        target = project.json("rollback")["version"]
        project.store.backend.delete("latest.json")
        assert (project.night(START).status, project.scorer().version) == ("held", target)


def test_two_outages_in_a_day_are_both_left_out(project):
    def is_dead(rows):
        return rows.ts.dt.hour.isin([*range(2, 7), *range(14, 18)])

    [outcome] = play(project, [START], lambda rows: rows.assign(click=rows.click * ~is_dead(rows)), update=True)
    assert (outcome.status, outcome.ledger.set_aside["incident"]) == ("published", is_dead(frame(START)).sum())
    assert live_ratio(project) == pytest.approx(1, abs=0.05)


def test_a_fault_on_the_day_after_another_has_ended_is_a_new_incident(project):
    def burst(rows):
        return rows.assign(click=rows.click.mask(faults.inside(rows, EXCHANGE) & rows.ts.dt.hour.between(3, 4), 1))

    outcomes = [*play(project, [START], burst), *play(project, [START + 1], partial(stopped, segment=EXCHANGE))]
    assert [len(outcome.announcements) for outcome in outcomes] == [1, 1]


def test_a_run_that_fails_before_telling_anyone_leaves_that_to_the_next(project, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("adcore.night.publishing.promote", lambda *_: 1 / 0)
        play(project, [START], stopped)
    assert [len(project.night(START).announcements) for _ in range(2)] == [1, 0]


def test_a_night_that_finds_most_of_its_window_broken_is_the_same_when_run_again(project):
    play(project, range(START, START + 3))
    outcome = project.write_days(range(START - 2, START + 2), change=lost).write_days([START + 3]).night(START + 3)
    assert (outcome.status, days_of(outcome)) == ("published", [4, START + 2, START + 3])
    assert project.night(START + 3).status == "unchanged"


def test_a_small_incident_that_every_version_has_learned_leaves_the_check_on_bids_on(tmp_path):
    project = Project(tmp_path).write_days(7)
    project.night(5)
    project.write(4, frame(4).assign(click=lambda rows: rows.click * (rows.ts.dt.hour // 4 != 2)))
    assert "bids shift" in project.configure(logs={"negative_rate": 0.5}).night(6).reasons[0]


def test_other_events_are_another_label_but_events_that_have_moved_are_not(tmp_path):
    project = write_conversions(Project(tmp_path), WORLD, 9, 99).configure(label={"window": "2d"})
    assert project.night(6).status == "published"
    (tmp_path / "events").rename(tmp_path / "moved")
    assert project.configure(label={"events": "moved/date={date}/*"}).night(7).status == "published"
    for day in range(9):
        project.write(
            day, pd.read_parquet(project.file(day, log="moved")).sample(frac=0.8, random_state=0), log="other"
        )
    assert "another label" in project.configure(label={"events": "other/date={date}/*"}).night(8).reasons[0]


def test_events_that_stop_cost_the_rows_of_a_whole_window_before(tmp_path):
    project = write_conversions(Project(tmp_path), WORLD, 16, 99).configure(label={"window": "2d"})
    for day in range(12, 16):
        project.write(day, pd.DataFrame({"request_id": ["none"], "converted_at": frame(day).ts[:1]}), log="events")
    data = project.checked(14)
    assert (len(data.blocking), data.sound.days[-1].date < WORLD.date(10)) == (1, True)


@pytest.mark.parametrize("folder", ["days", "nights", "verdicts", "latest.json"])
def test_a_damaged_record_names_its_remedy_and_that_works(project, folder):
    root = project.folder / "models/ctr"
    path = root / folder if "." in folder else max((root / folder).rglob("*.json"))
    path.write_bytes(path.read_bytes()[:40] + bytes(40))
    with pytest.raises(StoreError, match=f"{path.name}: corrupt: .*; delete the file"):
        play(project, [START])
    path.unlink()
    assert statuses(play(project, [START])) == ["published"]


def test_the_rows_of_a_level_are_left_out_across_the_pieces_of_a_large_day(project):
    def large(rows):
        many = rows.sample(300_000, replace=True, random_state=rows.ts[0].day)
        times = many.ts + pd.to_timedelta(np.arange(len(many)), "us")
        return many.assign(
            ts=times, click=np.random.default_rng(rows.ts[0].day).random(len(many)) < many.true_probability
        )

    project.write_days(3, change=large).write(3, rows := stopped(large(frame(3)), EXCHANGE))
    shard = project.configure(store="other").checked(3).sound.shards[-1]
    expected = rows[~faults.inside(rows, EXCHANGE)].ts.sort_values()
    assert np.array_equal(
        np.concatenate([piece.times for piece in shard.pieces()]), expected.astype("datetime64[us]").astype(int)
    )
