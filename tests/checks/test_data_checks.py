"""Broken days hold the night that first sees them, and healthy ones never do."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from adcore.night.data import check_data
from adcore.night.tonight import Tonight
from tests.support.project import COLUMNS, WORLD, Project, frame

NEWEST = 4


def hours(rows, first, end):
    return rows.ts.dt.hour.between(first, end - 1)


def thinned_clicks(rows, share, where=True):
    return rows.assign(click=np.where(where & (np.random.default_rng(0).random(len(rows)) > share), 0, rows.click))


def extra_clicks(rows, where=True):
    return rows.assign(click=np.where(where & (np.random.default_rng(0).random(len(rows)) < 0.2), 1, rows.click))


BROKEN = {
    "ends at noon": (lambda rows: rows[hours(rows, 0, 12)], "partial day: 0 rows from 12:00 to 24:00"),
    "an hour is lost": (lambda rows: rows[~hours(rows, 7, 8)], "partial day: 0 rows from 07:00 to 08:00"),
    "half the rows": (lambda rows: rows[::2], "volume: 6,000 rows where 12,000 are usual"),
    "twice the rows": (lambda rows: pd.concat([rows, frame(9).assign(ts=rows.ts)]), "volume: 24,000 rows"),
    "a file delivered twice": (lambda rows: pd.concat([rows, rows[:4000]]), "of rows repeat another"),
    "labels stop": (lambda rows: rows.assign(click=0), "labels stop: 0 positives over the day"),
    "labels stop for three hours": (lambda rows: thinned_clicks(rows, 0, hours(rows, 9, 12)), "from 09:00 to 12:00"),
    "labels halve": (lambda rows: thinned_clicks(rows, 0.5), "labels fall"),
    "labels halve after noon": (lambda rows: thinned_clicks(rows, 0.5, hours(rows, 12, 24)), "labels fall"),
    "labels spike": (extra_clicks, "labels spike"),
    "labels spike for two hours": (lambda rows: extra_clicks(rows, hours(rows, 3, 5)), "from 03:00 to 05:00"),
    "labels shuffled": (lambda rows: rows.assign(click=np.roll(rows.click, 1)), "lift collapses"),
    "a column is empty": (lambda rows: rows.assign(publisher=""), "column gone empty: 'publisher'"),
    "a column is gone": (lambda rows: rows.drop(columns="publisher"), "the files lack 'publisher'"),
    "a column is re-coded": (lambda rows: rows.assign(position=rows.position.str.upper()), "values of 'position'"),
    "a column leaks": (lambda rows: rows.assign(ad_size=rows.ad_size.mask(rows.click == 1, "x")), "leak: 'ad_size'"),
}


def checked(project, day):
    return check_data(Tonight(project.config, WORLD.date(day)), project.extract(day))


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_day_holds_its_night_and_stays_out_of_the_next(project, case):
    damage, evidence = BROKEN[case]
    project.write_days(NEWEST + 2).write(NEWEST, damage(frame(NEWEST)))
    held = project.night(NEWEST)
    assert (held.status, held.version) == ("held", None)
    assert evidence in " ".join(held.reasons)
    assert all("--accept" in reason for reason in held.reasons)
    assert project.store.pointer() is None

    following = checked(project, NEWEST + 1)
    assert not following.holding
    assert [day.date for day in following.days] == [WORLD.date(day) for day in (0, 1, 2, 3, 5)]
    assert any(note.startswith(f"{WORLD.date(NEWEST)} is left out") for note in following.notes)


def test_a_missing_day_holds_its_night_only(project):
    project.write_days([0, 1, 2, 4])
    assert "missing day" in project.night(3).reasons[0]
    assert project.night(4).status == "published"


def test_a_jump_in_repeated_keys_holds(project):
    project.write_days(NEWEST + 1).configure(logs={"key": "request_id"}).write(NEWEST, frame(NEWEST), "again.parquet")
    assert "duplicates: 50% of rows" in project.night(NEWEST).reasons[0]


def test_a_number_gone_empty_or_rescaled_holds(project):
    world = replace(WORLD, numbers=True)
    project.write_days(NEWEST, world).configure(features={"numeric": ["floor_price", "viewability"]})
    project.write(
        NEWEST, frame(NEWEST, world).assign(floor_price=np.nan, viewability=lambda rows: 100 * rows.viewability)
    )
    assert [(each.check, each.column) for each in checked(project, NEWEST).holding] == [
        ("empty", "floor_price"),
        ("recoded", "viewability"),
    ]


def test_a_corrected_day_is_checked_afresh(project):
    project.write_days(NEWEST).write(NEWEST, frame(NEWEST).assign(click=0))
    assert project.night(NEWEST).status == "held"
    assert project.write_days([NEWEST]).night(NEWEST).status == "published"


def test_a_broken_day_stays_out_once_its_baseline_has_left_the_window(project):
    project.write_days(9).configure(train={"days": 5}).write(NEWEST, thinned_clicks(frame(NEWEST), 0.5))
    assert project.night(NEWEST).status == "held"
    shutil.rmtree(project.config.cache_folder)
    assert checked(project, 8).days[0].date == WORLD.date(5)


def test_a_rate_that_follows_from_the_traffic_mix_is_no_fault(project):
    def two_markets(rows, share):
        random = np.random.default_rng(len(rows) + rows.click.sum())
        premium = random.random(len(rows)) < share
        return rows.assign(market=premium, click=random.random(len(rows)) < np.where(premium, 0.3, 0.03))

    project.write_days(NEWEST, change=lambda rows: two_markets(rows, 0.1)).write(
        NEWEST, two_markets(frame(NEWEST), 0.6)
    )
    project.configure(features={"categorical": [*COLUMNS, "market"]})
    assert [project.night(day).status for day in (NEWEST - 1, NEWEST)] == ["published"] * 2


def test_a_lasting_change_takes_one_accept_and_the_model_follows_it(project):
    project.write_days(NEWEST).write_days(range(NEWEST, NEWEST + 6), change=lambda rows: thinned_clicks(rows, 0.5))
    assert project.night(NEWEST - 1).status == "published"
    assert project.night(NEWEST).status == "held"
    accepted = project.night(NEWEST, accept=True)
    assert accepted.status == "published"
    assert accepted.reasons[0].startswith("accepted: 2026-03-06: labels fall")
    assert project.store.verdict(accepted.version).verdict == "accepted"
    assert project.night(NEWEST).status == "unchanged"
    for day in range(NEWEST + 1, NEWEST + 5):
        predicted = project.scorer().score_batch(frame(day)).mean()
        assert predicted == pytest.approx(frame(day).true_probability.mean() / 2, rel=0.1)
        assert project.night(day).status == "published"


def test_a_broken_day_with_too_little_past_is_found_by_the_days_after_it(project):
    data = checked(project.write_days(7, change=lambda rows: rows.assign(click=rows.click * (rows.ts[0].day != 3))), 6)
    assert (data.holding, list(data.broken)) == ([], [WORLD.date(1)])


def test_stray_rows_from_before_logging_began_are_no_baseline(project):
    project.write_days(range(5, 10)).write(4, pd.concat([*(frame(day)[:3] for day in range(4)), frame(4)]))
    assert not checked(project, 9).broken


def test_an_accept_covers_only_the_rows_that_it_was_given_for(project):
    project.write_days(NEWEST).write(NEWEST, extra_clicks(frame(NEWEST)))
    assert project.night(NEWEST, accept=True).status == "published"
    project.write(NEWEST, frame(NEWEST).assign(click=0))
    assert "labels stop" in project.night(NEWEST).reasons[0]


def test_accepting_a_new_input_leaves_the_checks_on(project):
    project.write_days(6).write(5, frame(5).assign(click=0))
    project.night(3)
    assert project.configure(features={"categorical": [*COLUMNS, "os"]}).night(4, accept=True).status == "published"
    assert "labels stop" in project.night(5).reasons[0]


@pytest.mark.parametrize("case", ["half the rows", "a column is gone"])
def test_accepting_the_first_day_of_a_change_covers_the_rest_even_afterwards(project, case):
    project.write_days(NEWEST).write_days(range(NEWEST, NEWEST + 4), change=BROKEN[case][0])
    assert project.night(NEWEST).status == project.night(NEWEST + 1).status == "held"
    assert project.night(NEWEST, accept=True).status == "published"
    for day in range(NEWEST + 1, NEWEST + 4):
        assert project.night(day).status == "published"


def test_an_accepted_leak_outlasts_the_window(project):
    project.write_days(8, change=BROKEN["a column leaks"][0]).configure(train={"days": 3})
    assert project.night(2, accept=True).status == "published"
    assert [project.night(day).status for day in range(3, 8)] == ["published"] * 5


def test_checks_against_the_past_take_three_full_days(project):
    project.write_days(5).write(0, frame(0)[hours(frame(0), 20, 24)])
    assert "not checked" in " ".join(checked(project, 3).notes)
    assert not checked(project, 4).notes


def test_sixty_healthy_days_raise_no_alarm(tmp_path):
    world = replace(
        WORLD, seed=9, rows_per_day=5000, click_rate=0.02, seasons=True, numbers=True, tags=True, drift=0.05
    )
    features = {"categorical": [*COLUMNS, "campaign", "creative"], "numeric": ["floor_price"], "lists": {"tags": ","}}
    project = Project(tmp_path).write_days(60, world).configure(features=features, train={"days": 60})
    assert len(checked(project, 59).days) == 60


def test_long_lists_that_say_nothing_neither_hold_a_night_nor_spoil_its_model(project):
    def with_lists(rows):
        items = np.random.default_rng(rows.ts[0].day).integers(0, 3000, (len(rows), 40))
        return rows.assign(tags=list(items))

    project.write_days(5, change=with_lists)
    plain = project.true_loss(frame(5), project.night(4).version)
    outcome = project.configure(store="other", features={"lists": {"tags": ","}}).night(4)
    assert outcome.status == "published"
    assert project.true_loss(with_lists(frame(5))) < 1.001 * plain
