"""Hourly updates over sequences of runs: rows counted once, incidents undone, and one order with the nights."""

import shutil
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from adcore.errors import LogError, StoreError
from adcore.night import checked_days
from adcore.night.records import accept_incident
from adcore.night.schedule import live_day_trained_on
from adcore.store.backends.folder import FolderBackend
from adcore.store.pointer import resume, rollback
from adcore.store.pruning import prunable
from adcore.store.records import LogTime
from adcore.tasks import notifications
from benchmarks import faults
from tests.support.project import COLUMNS, WORLD, Project, frame

pytestmark = pytest.mark.slow

TODAY = 5


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("trained")).write_days(TODAY)
    assert project.night(TODAY - 1).status == "published"
    return project


@pytest.fixture
def project(trained, tmp_path):
    """A project with the night before `TODAY` live, and no logs of that day yet."""
    return trained.copy(tmp_path)


@pytest.fixture
def told(monkeypatch):
    """The subjects of the notifications and pings so far."""
    said = []
    monkeypatch.setattr(notifications, "notify", lambda _, subject, body: said.append(subject))
    monkeypatch.setattr(notifications, "ping", lambda _: said.append("ping"))
    return said


def between(rows, first, end):
    return rows[rows.ts.dt.hour.between(first, end - 1)]


def without_clicks(rows, first, end=24):
    return rows.assign(click=rows.click * ~rows.ts.dt.hour.between(first, end - 1))


def mean_bid(project, version=None):
    return project.scorer(version).score_batch(frame(TODAY + 1)).mean()


def information(project, version=None):
    """The intercept's precision is Σ p(1−p), so it counts rows."""
    return project.store.artifact(version, posterior=True).posterior().intercept_precision


def announcing(project):
    return {"notify": lambda outcome: notifications.announce(project.config, outcome)}


def test_each_update_learns_its_own_rows_once_and_again_is_unchanged(project):
    rows, night = frame(TODAY), project.scorer().version
    project.write(TODAY, rows)
    with patch("adcore.night.updating.USUAL_DRIFT", 1e-12), patch("adcore.fitting.drift._HOUR_EFFECT", 0):
        outcomes = [project.hourly(TODAY, hour) for hour in (6, 13.5, 24)]
    minutes = 60 * rows.ts.dt.hour + rows.ts.dt.minute
    assert [each.ledger.used for each in outcomes] == np.histogram(minutes, [0, 360, 810, 1440])[0].tolist()
    assert [each.parent for each in outcomes] == [night, *(each.version for each in outcomes[:-1])]
    assert [each.version[:15] for each in outcomes] == [f"2026-03-07-{clock}" for clock in ("0600", "1330", "2400")]
    assert information(project) == pytest.approx(6 / 5 * information(project, night), rel=0.02)
    assert project.true_loss(frame(TODAY + 1)) < project.true_loss(frame(TODAY + 1), night)
    stored = project.stored_files()
    assert (project.hourly(TODAY, 24).status, project.stored_files()) == ("unchanged", stored)
    assert project.hourly(TODAY, 10).status == "stored"


def test_it_reads_only_two_days_and_writes_no_report(project):
    project.write_days([TODAY])
    with patch.object(checked_days, "extract", wraps=checked_days.extract) as extract:
        outcome = project.hourly(TODAY, 9, report=True)
    assert [call.kwargs["days"] for call in extract.call_args_list] == [2]
    assert (outcome.status, outcome.report, project.store.backend.list("reports")) == ("published", None, {})


def test_late_rows_are_learned_by_the_next_update_or_else_by_the_night(project):
    rows = frame(TODAY)
    is_late = rows.index % 5 == 0
    recent, old = between(rows[is_late], 8, 9), between(rows[is_late], 0, 1)
    project.write(TODAY, rows.drop([*recent.index, *old.index]))
    versions = {hour: project.hourly(TODAY, hour).version for hour in (2, 8, 10)}

    outcome = project.write(TODAY, recent, "recent.parquet").hourly(TODAY, 11)
    assert (outcome.parent, outcome.ledger.used_late) == (versions[8], len(recent))
    assert outcome.ledger.used == len(between(rows, 8, 11))

    with patch("adcore.night.hourly_parents._MAX_STEPS_BACK", 1):
        outcomes = [project.write(TODAY, old, "old.parquet").hourly(TODAY, hour) for hour in (12, 13)]
    for each, hour in zip(outcomes, (12, 13), strict=True):
        assert (each.ledger.set_aside["left_for_night"], each.ledger.used) == (
            len(old),
            len(between(rows, hour - 1, hour)),
        )
        assert each.ledger.read == each.ledger.used + sum(each.ledger.set_aside.values())
    assert project.night(TODAY).training.days[-1].rows == len(rows)


def test_events_that_come_late_are_learned_too(project):
    def write(day, events, name="part-0.parquet"):
        project.write(day, events[["request_id", "ts"]], name, "events")

    for day in range(TODAY + 1):
        clicks = frame(day).query("click == 1")
        late = between(clicks, 8, 9)[::4] if day == TODAY else clicks[:0]
        write(day, clicks.drop(late.index))
    label = {"column": None, "events": "events/date={date}/*", "window": "30m"}
    project.write_days([TODAY]).configure(name="events", logs={"key": "request_id"}, label=label).night(TODAY - 1)
    before = [project.hourly(TODAY, hour) for hour in (8.5, 10.5)]
    write(TODAY, late, "late.parquet")
    outcome = project.hourly(TODAY, 11.5)
    assert outcome.parent == before[0].version
    assert outcome.training.days[-1].positives == between(frame(TODAY), 8, 11).click.sum()


def test_tracking_that_dies_is_an_incident_that_is_undone_and_notifies_once(project, told):
    project.write(TODAY, without_clicks(frame(TODAY), 14, 18))
    sound = project.hourly(TODAY, 14).version
    # Too few rows to show the fault.
    tainted = project.hourly(TODAY, 14.1, **announcing(project))
    assert (tainted.status, told) == ("published", [])

    held = [project.hourly(TODAY, hour, report=True, **announcing(project)) for hour in (15, 16, 17)]
    assert [each.status for each in held] == ["held"] * 3
    assert "labels stop: 0 positives from 14:00 to 15:00" in held[0].reasons[0]
    assert f"{sound} is live again" in held[0].warnings[0]
    assert (project.scorer().version, project.store.live().rolled_back) == (sound, [tainted.version])
    assert list(project.store.backend.list("reports")) == ["reports/2026-03-07-hourly.html"]

    after = project.hourly(TODAY, 21, **announcing(project))
    assert (after.status, after.parent) == ("published", sound)
    assert after.ledger.used == len(between(frame(TODAY), 18, 21))
    assert told == ["2026-03-07 15:00: held"]


def test_a_second_stop_of_the_same_incident_is_undone_and_notifies_too(project):
    project.write(TODAY, without_clicks(without_clicks(frame(TODAY), 3, 6), 14))
    sound = project.hourly(TODAY, 14)
    assert len(sound.incidents) == 1
    assert project.hourly(TODAY, 14.1).status == "published"
    outcomes = [project.hourly(TODAY, hour) for hour in (16, 17)]
    assert [(each.status, each.has_news) for each in outcomes] == [("held", True), ("held", False)]
    assert project.scorer().version == sound.version


def test_a_fault_that_takes_many_rows_to_show_stays_open_over_midnight(project):
    project.write_days([TODAY, TODAY + 1], change=lambda rows: rows.assign(click=np.roll(rows.click, 7)))
    night = project.scorer().version
    outcomes = [project.hourly(TODAY, 24), project.hourly(TODAY + 1, 0.5)]
    assert [(each.status, len(each.new_incidents)) for each in outcomes] == [("held", 1), ("held", 0)]
    assert project.scorer().version == night


def test_labels_that_go_wrong_too_late_in_the_day_to_show_cost_bidders_little(project):
    rows, tomorrow = frame(TODAY), frame(TODAY + 1)
    project.write(TODAY, rows.assign(click=np.where(rows.ts.dt.hour < 14, rows.click, np.roll(rows.click, 7))))
    sound, rate = project.hourly(TODAY, 14).version, tomorrow.true_probability.mean()
    for hour in (16, 18, 20, 22, 24):
        project.hourly(TODAY, hour)
    gain = -rate * np.log(rate) - (1 - rate) * np.log1p(-rate) - project.true_loss(tomorrow, sound)
    assert project.true_loss(tomorrow) - project.true_loss(tomorrow, sound) < 0.1 * gain


def test_a_change_is_accepted_once_and_followed_from_then_on(project):
    def halved(rows, since=0):
        return rows.assign(click=rows.click * ((rows.index % 2 == 0) | (rows.ts.dt.hour < since)))

    project.write(TODAY, halved(frame(TODAY), 6)).write(TODAY + 1, halved(frame(TODAY + 1)))
    before = mean_bid(project)
    [incident] = project.hourly(TODAY, 20).incidents
    accept_incident(project.config, incident.id)
    outcomes = [project.hourly(day, hour) for day, hour in ((TODAY, 21), (TODAY, 22), (TODAY, 24), (TODAY + 1, 9))]
    assert [(each.status, each.parent is None, each.incidents) for each in outcomes] == [
        ("published", is_in_full, []) for is_in_full in (True, False, False, False)
    ]
    assert mean_bid(project) == pytest.approx(before / 2, rel=0.1)


def test_a_quiet_night_is_no_fault(tmp_path):
    project = Project(tmp_path).write_days(
        TODAY + 1, change=lambda rows: rows[(rows.ts.dt.hour > 3) & ((rows.ts.dt.hour > 6) | (rows.index % 200 == 0))]
    )
    project.night(TODAY - 1)
    project.file(TODAY).rename(later := tmp_path / "later")
    assert (project.hourly(TODAY, 2).status, project.hourly(TODAY, 2).incidents) == ("unchanged", [])
    later.rename(project.file(TODAY))
    assert [(each.status, each.incidents) for each in (project.hourly(TODAY, hour) for hour in (6, 7))] == [
        ("published", [])
    ] * 2


def test_hours_that_always_click_more_hold_nothing(tmp_path):
    def lively_evenings(rows):
        chance = rows.true_probability * np.where(rows.ts.dt.hour.between(18, 21), 1.8, 1)
        return rows.assign(click=np.random.default_rng(rows.ts[0].day).random(len(rows)) < chance)

    project = Project(tmp_path).write_days(TODAY + 1, replace(WORLD, rows_per_day=80_000), lively_evenings)
    project.configure(selection={"max_conjunctions": 0}).night(TODAY - 1)
    assert [project.hourly(TODAY, hour).reasons for hour in (18, 20, 22, 23)] == [[]] * 4


@pytest.mark.parametrize(
    "damage",
    [faults.shuffle_labels, lambda shard: faults.double_segment(shard, faults.Segment("position", "pos-1"))],
    ids=["labels shuffled", "one segment doubled"],
)
def test_a_broken_trainer_is_held_in_its_first_hour_and_notifies_once(project, told, damage):
    with faults.damaged_trainer(damage):
        outcomes = [project.write_days([TODAY]).hourly(TODAY, hour, **announcing(project)) for hour in (1, 2)]
    assert [each.status for each in outcomes] == ["held"] * 2
    assert "isn't the best fit to its rows" in outcomes[0].reasons[0]
    assert len(told) == 1


def test_bids_cannot_creep_away_in_small_steps(project):
    def nudged(parent, drift, days, own_drifts=None):
        return replace(parent, weights=replace(parent.weights, intercept=parent.weights.intercept + 0.07))

    before = mean_bid(project.write_days([TODAY]))
    with patch("adcore.model.posterior.Posterior.with_drift", nudged):
        outcomes = [project.hourly(TODAY, hour) for hour in range(12, 19)]
    assert [outcomes[0].status, outcomes[-1].status] == ["published", "held"]
    assert mean_bid(project) < 1.25 * before


def test_a_night_that_ends_late_goes_live_with_the_hours_since(project, told):
    project.write_days([TODAY, TODAY + 1]).hourly(TODAY, 24)
    before = project.hourly(TODAY + 1, 4)
    night = project.night(TODAY, **announcing(project))
    live = project.scorer().manifest
    assert (night.status, night.caught_up, live.parent, told) == ("published", live.version, night.version, ["ping"])
    assert (live.version != before.version, live.cutoff) == (True, before.training.cutoff)
    assert project.night(TODAY).status == "unchanged"
    assert project.hourly(TODAY + 1, 5).parent == live.version
    assert live_day_trained_on(project.config, WORLD.date(2)) == WORLD.date(TODAY)

    project.write(TODAY - 1, frame(TODAY - 1)[100:], "part-0.new").file(TODAY - 1).unlink()
    corrected = project.night(TODAY)
    assert project.hourly(TODAY + 1, 6).training.base == corrected.version != night.version


def test_a_night_with_an_accepted_new_input_takes_the_updates_with_it(project):
    project.write_days([TODAY, TODAY + 1]).hourly(TODAY + 1, 3)
    project.configure(features={"categorical": [*COLUMNS, "os"]})
    with pytest.raises(StoreError, match=r"can't update: .*settings have changed"):
        project.hourly(TODAY + 1, 4)
    assert project.accepted(TODAY).status == "published"
    assert project.hourly(TODAY + 1, 4).status == "published"
    assert "os" in project.scorer().inputs


def test_an_update_that_wins_a_race_with_a_night_is_followed_by_one_from_the_night(project):
    project.write_days([TODAY, TODAY + 1]).hourly(TODAY + 1, 3)
    nights, real = [], checked_days.check_data

    def night_meanwhile(plan, window):
        data = real(plan, window)
        if plan.time == LogTime(WORLD.date(TODAY + 1), 240):
            nights.append(project.night(TODAY))
        return data

    with patch.object(checked_days, "check_data", night_meanwhile):
        racing = project.hourly(TODAY + 1, 4)
    assert (racing.status, project.scorer().version) == ("published", racing.version)
    following = project.hourly(TODAY + 1, 5)
    assert (following.training.base, following.parent) == (nights[0].version, nights[0].caught_up)


def test_a_rollback_takes_back_the_night_that_the_live_hours_stem_from(project):
    old_line = project.write_days([TODAY, TODAY + 1]).hourly(TODAY + 1, 4).version
    night = project.night(TODAY)
    assert rollback(project.store).version == old_line
    assert project.store.live().rolled_back == [night.version, night.caught_up]
    pinned = project.hourly(TODAY + 1, 5)
    assert (pinned.status, pinned.parent) == ("stored", old_line)
    resume(project.store)
    assert project.hourly(TODAY + 1, 6).status == "published"

    assert rollback(project.store).version == old_line
    resume(project.store)
    after = project.hourly(TODAY + 1, 8)
    assert (after.parent, after.ledger.used) == (old_line, len(between(frame(TODAY + 1), 6, 8)))


@pytest.mark.parametrize("run", ["update", "night"])
def test_killed_at_any_write_it_leaves_a_whole_model_and_a_rerun_finishes(project, run):
    class Killed(BaseException):
        pass

    def dying_after(writes):
        def put(*arguments):
            if not next(left, None):
                raise Killed
            real(*arguments)

        left, real = iter([True] * writes), FolderBackend.put
        return patch.object(FolderBackend, "put", put)

    def work():
        return project.night(TODAY) if run == "night" else project.hourly(TODAY + 1, 3)

    project.write_days([TODAY, TODAY + 1]).hourly(TODAY + 1, 2)
    models, until = project.folder / "models", project.scorer().manifest.trained_until
    before = shutil.copytree(models, project.folder / "before")
    with patch.object(FolderBackend, "put", autospec=True, side_effect=FolderBackend.put) as put:
        work()
    expected = project.scorer().version
    for writes in range(put.call_count - 1, 0, -5 if run == "night" else -2):
        shutil.rmtree(models)
        shutil.copytree(before, models)
        with suppress(Killed), dying_after(writes):
            work()
            pytest.fail("it should have been killed")
        assert project.scorer().manifest.trained_until >= until
        assert (work().status in ("published", "unchanged"), project.scorer().version) == (True, expected)


def test_a_day_on_which_the_clocks_go_back_has_25_hours(tmp_path):
    project = Project(tmp_path).configure(logs={"path": "logs/*/*", "timezone": "Europe/Berlin"})
    shift = pd.Timestamp("2026-10-25") - pd.Timestamp(WORLD.date(3))
    project.write_days(5, change=lambda rows: rows.assign(ts=(rows.ts + shift).dt.tz_localize("UTC")))
    day = WORLD.date(3) + shift.to_pytimedelta()
    project.night(day - timedelta(1))
    outcomes = [project.hourly(day, hour) for hour in (2, 3, 25)]
    assert [f"{each.until:%d %H:%M%z}" for each in outcomes] == ["25 02:00+0200", "25 02:00+0100", "26 00:00+0100"]
    assert sum(each.ledger.used for each in outcomes) == project.night(day).training.days[-1].rows


def test_an_update_that_raced_a_rollback_does_not_bring_its_night_back(project):
    old_line = project.write_days([TODAY, TODAY + 1]).hourly(TODAY + 1, 4)
    project.night(TODAY)
    real = checked_days.check_data
    with patch.object(checked_days, "check_data", lambda *each: (real(*each), rollback(project.store))[0]):
        assert "which was rolled back" in project.hourly(TODAY + 1, 5).reasons[0]
    resume(project.store)
    assert project.hourly(TODAY + 1, 6).parent == old_line.version


def test_a_nights_second_run_is_built_on_though_its_catch_up_failed_until_it_is_rolled_back(project):
    first = project.write_days([TODAY, TODAY + 1]).night(TODAY)
    project.hourly(TODAY + 1, 3)
    assert project.update(TODAY).status == "unchanged"
    with patch("adcore.night.updating.fit_new_hours", side_effect=LogError("unreadable")):
        second = project.write(TODAY, frame(TODAY)[100:]).night(TODAY)
    assert (second.status, "unreadable" in second.warnings[-1]) == ("stored", True)
    assert project.hourly(TODAY + 1, 4).parent == second.version
    assert second.version not in prunable(project.store, keep_days=0)

    rollback(project.store, first.version)
    resume(project.store)
    assert (project.night(TODAY).status, project.scorer().version) == ("stored", first.version)


def test_a_fault_that_shows_only_when_the_same_update_runs_again_is_undone(project):
    sound = project.write_days([TODAY]).hourly(TODAY, 12).version
    project.hourly(TODAY, 15)
    outcome = project.write(TODAY, without_clicks(frame(TODAY), 12)).hourly(TODAY, 15)
    assert (outcome.status, project.scorer().version) == ("held", sound)


def test_accepting_one_of_a_days_two_stops_takes_only_its_rows_back_in(project):
    project.write(TODAY, without_clicks(without_clicks(frame(TODAY), 3, 5), 14, 17))
    accept_incident(project.config, project.hourly(TODAY, 10).incidents[0].id)
    first, second = (project.hourly(TODAY, hour) for hour in (20, 21))
    assert (first.ledger.set_aside["incident"], second.parent) == (len(between(frame(TODAY), 14, 17)), first.version)


def test_aggregated_logs_have_no_late_rows_that_are_not_there(tmp_path):
    def aggregated(rows):
        groups = rows.groupby([rows.ts.dt.floor("h"), "position", "device_type"]).click
        counts = groups.agg(click="sum", shown="size").reset_index()
        return counts.assign(shown=counts.shown * (1 + counts.ts.dt.hour // 8))

    project = Project(tmp_path).write_days(TODAY + 1, change=aggregated)
    project.configure(logs={"count": "shown"}, features={"categorical": ["position", "device_type"]}).night(TODAY - 1)
    outcomes = [project.hourly(TODAY, hour) for hour in (7, 12, 20)]
    assert [each.parent for each in outcomes[1:]] == [each.version for each in outcomes[:-1]]
    assert {each.ledger.set_aside["left_for_night"] for each in outcomes} == {0}


def test_a_stop_of_all_clicks_in_quiet_hours_is_not_blamed_on_the_largest_level(tmp_path):
    def mostly_mobile(rows):
        return rows.assign(device_type=np.where(rows.index % 4, "mobile", "desktop"))

    project = Project(tmp_path).write_days(TODAY, change=mostly_mobile)
    project.night(TODAY - 1)
    rows = without_clicks(mostly_mobile(frame(TODAY)), 22)
    project.write(TODAY, rows[(rows.ts.dt.hour < 22) | (rows.device_type == "mobile") | (rows.index % 40 == 0)])
    assert [(each.check, each.all_rows) for each in project.hourly(TODAY, 24).incidents] == [("labels", True)]


def test_logs_that_stop_are_news_though_a_late_file_was_announced_that_day(project):
    rows = frame(TODAY)
    assert project.write(TODAY, between(rows, 0, 8)).hourly(TODAY, 9).has_news
    assert not project.write(TODAY, between(rows, 8, 12), "late.parquet").hourly(TODAY, 12).incidents
    assert [project.hourly(TODAY, hour).has_news for hour in (14, 15)] == [True, False]
