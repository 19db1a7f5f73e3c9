"""Broken days hold the night that first sees them, and healthy ones never do."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.faults import change_unit, fill_after_click, overwrite_on_clicks, swap_columns
from benchmarks.odd_logs import odd_day
from tests.support.project import COLUMNS, WORLD, Project, frame

pytestmark = pytest.mark.slow

NEWEST = 4


def hours(rows, first, end):
    return rows.ts.dt.hour.between(first, end - 1)


def thinned_clicks(rows, share, where=True):
    return rows.assign(click=np.where(where & (np.random.default_rng(0).random(len(rows)) > share), 0, rows.click))


def extra_clicks(rows, where=True):
    return rows.assign(click=np.where(where & (np.random.default_rng(0).random(len(rows)) < 0.2), 1, rows.click))


BROKEN = {
    "ends at noon": (lambda rows: rows[hours(rows, 0, 12)], "partial day: 0 rows from 12:00 to 24:00"),
    "half the rows": (lambda rows: rows[::2], "volume: 6,000 rows where 12,000 are usual"),
    "twice the rows": (lambda rows: pd.concat([rows, frame(9).assign(ts=rows.ts)]), "volume: 24,000 rows"),
    "a file delivered twice": (lambda rows: pd.concat([rows, rows[:4000]]), "of rows repeat another"),
    "labels stop": (lambda rows: rows.assign(click=0), "labels stop: 0 positives over the day"),
    "labels halve": (lambda rows: thinned_clicks(rows, 0.5), "labels fall"),
    "labels halve from ten": (lambda rows: thinned_clicks(rows, 0.5, hours(rows, 10, 24)), "labels fall"),
    "labels spike": (extra_clicks, "labels spike"),
    "labels shuffled": (lambda rows: rows.assign(click=np.roll(rows.click, 1)), "lift collapses"),
    "a column is empty": (lambda rows: rows.assign(publisher=""), "column gone empty: 'publisher'"),
    "a column is stuck": (
        lambda rows: rows.assign(ad_size="ad_-0"),
        "'ad_size' differs from its commonest value in 0%",
    ),
    "a column is gone": (lambda rows: rows.drop(columns="publisher"), "the files lack 'publisher'"),
    "a column is re-coded": (lambda rows: rows.assign(position=rows.position.str.upper()), "values of 'position'"),
    "two columns are swapped": (lambda rows: swap_columns(rows, "position", "ad_size"), "values of 'position'"),
    "a column leaks": (lambda rows: rows.assign(ad_size=rows.ad_size.mask(rows.click == 1, "x")), "label leak"),
    "a column is overwritten on half of the clicks": (
        lambda rows: overwrite_on_clicks(rows, "click", "ad_size"),
        "leak",
    ),
    "the same with a common value": (
        lambda rows: rows.assign(position=rows.position.mask(thinned_clicks(rows, 0.5).click == 1, "pos-1")),
        "positives have moved between the values of 'position'",
    ),
}
BROKEN_FOR_SOME_HOURS = {
    "an hour is lost": (lambda rows: rows[~hours(rows, 7, 8)], 7, 8),
    "labels stop": (lambda rows: thinned_clicks(rows, 0, hours(rows, 9, 12)), 9, 12),
    "labels spike": (lambda rows: extra_clicks(rows, hours(rows, 3, 5)), 3, 5),
    "a column is empty": (lambda rows: rows.assign(publisher=rows.publisher.mask(hours(rows, 8, 14), "")), 8, 14),
    "a column is re-coded": (
        lambda rows: rows.assign(position=rows.position.mask(hours(rows, 2, 9), rows.ad_size)),
        2,
        9,
    ),
}


@pytest.fixture(scope="module")
def earlier_days(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("earlier")).write_days(NEWEST)
    project.extract(NEWEST - 1)
    return project


@pytest.fixture
def begun(earlier_days, tmp_path):
    """A project with healthy days before `NEWEST` in its logs and its cache, and an empty store."""
    return earlier_days.copy(tmp_path)


def days_of(data):
    return [(day.date - WORLD.date(0)).days for day in data.sound.days]


def subjects(incidents):
    return [(each.finding.check, each.finding.column) for each in incidents]


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_day_holds_its_night_and_stays_out_of_the_next(begun, case):
    damage, evidence = BROKEN[case]
    project = begun.write_days([NEWEST + 1]).write(NEWEST, damage(frame(NEWEST)))
    held = project.night(NEWEST)
    assert (held.status, held.version) == ("held", None)
    assert evidence in " ".join(held.reasons)
    assert all("ccepting" in reason for reason in held.reasons)
    assert "run this again with --accept" in "".join(held.summary())
    assert project.store.pointer() is None

    following = project.checked(NEWEST + 1)
    assert not following.blocking
    assert not following.review.open_ids
    assert days_of(following) == ([0, 1, 2, 3, 4, 5] if case.endswith((" noon", " ten")) else [0, 1, 2, 3, 5])


@pytest.mark.parametrize("case", BROKEN_FOR_SOME_HOURS)
def test_a_fault_of_a_few_hours_costs_only_their_rows(begun, case):
    damage, first, end = BROKEN_FOR_SOME_HOURS[case]
    project = begun.write(NEWEST, rows := damage(frame(NEWEST)))
    outcome = project.night(NEWEST)
    [incident] = outcome.incidents
    assert (outcome.status, outcome.new_incidents, incident.is_open) == ("published", [incident.id], False)
    assert (incident.since.hour, incident.until.hour) == (first, end)
    assert outcome.ledger.set_aside["incident"] == hours(rows, first, end).sum()
    assert outcome.holdout.rows == len(rows) - hours(rows, first, end).sum()
    assert incident.id in outcome.warnings[0]
    assert not project.night(NEWEST).new_incidents


@pytest.mark.parametrize(
    "case", ["two columns are swapped", "a column is overwritten on half of the clicks", "labels halve"]
)
def test_a_fault_that_starts_late_in_a_day_is_one_incident_for_as_long_as_it_lasts(begun, case):
    def from_late_evening(rows):
        late = rows.ts >= pd.Timestamp(WORLD.date(NEWEST)) + pd.Timedelta("23h")
        return pd.concat([rows[~late], BROKEN[case][0](rows[late].reset_index(drop=True))])

    project = begun.write_days(range(NEWEST, NEWEST + 8), change=from_late_evening).configure(train={"days": 3})
    project.night(NEWEST - 1), project.night(NEWEST)
    outcomes = [project.night(day) for day in range(NEWEST + 1, NEWEST + 8)]
    assert {outcome.status for outcome in outcomes} == {"held"}
    assert [outcome.new_incidents for outcome in outcomes[1:]] == [[]] * 6
    assert project.write_days([NEWEST + 8]).night(NEWEST + 8).status == "published"


def test_two_columns_of_small_ids_that_are_swapped_are_found_by_their_shares(project):
    def numbered(rows):
        return rows.assign(
            position=4 - rows.position.str[-1].astype(int), ad_size=rows.index % 9 // 4 % 5 + (rows.index % 50 == 0) * 2
        )

    project.write_days(NEWEST, change=numbered).write(
        NEWEST, swap_columns(numbered(frame(NEWEST)), "position", "ad_size")
    )
    assert "columns swapped" in " ".join(project.night(NEWEST).reasons)


def test_a_column_that_is_filled_after_the_click_holds_the_very_first_night(project):
    project.write_days(2, change=lambda rows: fill_after_click(rows, "click", "landing_page"))
    outcome = project.configure(features={"categorical": [*COLUMNS, "landing_page"]}).night(1)
    assert re.search("label leak: (69|70|71)% of the positives are on values of 'landing_page'", outcome.reasons[0])


@pytest.mark.parametrize("kind", ["categorical", "numeric"])
def test_another_outcome_is_a_leak_even_where_nearly_half_of_the_rows_are_positive(project, kind):
    def with_long_views(rows):
        draws = np.random.default_rng(rows.ts[0].day).random(len(rows))
        return rows.assign(click=draws < 0.44, long_view=((draws < 0.31) | (draws > 0.999)).astype(int))

    project.write_days(2, change=with_long_views).configure(
        features={"categorical": [], "numeric": []} | {kind: ["long_view"]}
    )
    assert subjects(project.checked(1).blocking) == [("leak", "long_view")]


def test_a_missing_day_holds_its_night_only(project):
    project.write_days([0, 1, 2, 4])
    assert "missing day" in project.night(3).reasons[0]
    assert project.night(4).status == "published"


def test_a_jump_in_repeated_keys_holds(project):
    project.write_days(NEWEST + 1).configure(logs={"key": "request_id"}).write(
        NEWEST, frame(NEWEST)[1:], "again.parquet"
    )
    assert "duplicates: 50% of rows" in project.night(NEWEST).reasons[0]


def test_a_number_gone_empty_or_in_another_unit_holds(project):
    world = replace(WORLD, numbers=True)
    project.write_days(NEWEST, world).configure(features={"numeric": ["floor_price", "viewability"]})
    project.write(NEWEST, change_unit(frame(NEWEST, world), "floor_price").assign(viewability=np.nan))
    assert subjects(project.checked(NEWEST).blocking) == [("rescaled", "floor_price"), ("empty", "viewability")]


def test_a_corrected_day_is_checked_afresh(project):
    project.write_days(NEWEST).write(NEWEST, frame(NEWEST).assign(click=0))
    assert project.night(NEWEST).status == "held"
    assert project.write_days([NEWEST]).night(NEWEST).status == "published"


def test_a_broken_day_stays_out_once_its_baseline_has_left_the_window(project):
    project.write_days(9).configure(train={"days": 5}).write(NEWEST, thinned_clicks(frame(NEWEST), 0.5))
    assert project.night(NEWEST).status == "held"
    shutil.rmtree(project.config.cache_folder)
    assert project.checked(8).sound.days[0].date == WORLD.date(5)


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


def test_a_broken_day_with_too_little_past_is_found_by_the_days_after_it(project):
    data = project.write_days(7, change=lambda rows: rows.assign(click=rows.click * (rows.ts[0].day != 3))).checked(6)
    assert (data.blocking, days_of(data)) == ([], [0, 2, 3, 4, 5, 6])


def test_a_column_that_older_files_lack_is_no_fault(project):
    project.write_days(NEWEST, change=lambda rows: rows.drop(columns="os")).write_days([NEWEST, NEWEST + 1])
    assert not project.configure(features={"categorical": [*COLUMNS, "os"]}).checked(NEWEST + 1).review.incidents


def test_stray_rows_from_before_logging_began_are_no_baseline(project):
    project.write_days(range(5, 10)).write(4, pd.concat([*(frame(day)[:3] for day in range(4)), frame(4)]))
    assert not project.checked(9).review.incidents


def test_checks_against_the_past_take_three_full_days(project):
    project.write_days(5).write(0, frame(0)[hours(frame(0), 20, 24)])
    assert "not checked" in " ".join(project.checked(3).notes)
    assert not project.checked(4).notes


def test_sixty_healthy_days_raise_no_alarm(tmp_path):
    world = replace(
        WORLD, seed=9, rows_per_day=5000, click_rate=0.02, seasons=True, numbers=True, tags=True, drift=0.05
    )
    features = {"categorical": [*COLUMNS, "campaign", "creative"], "numeric": ["floor_price"], "lists": {"tags": ","}}
    project = Project(tmp_path).write_days(60, world).configure(features=features, train={"days": 60})
    assert not project.checked(59).review.incidents


def test_levels_that_have_had_few_negatives_raise_no_alarm(tmp_path):
    project = Project(tmp_path).configure(features={"categorical": [f"c{index}" for index in range(14)]})
    for day in range(5):
        rows = odd_day(day, 20_000, (4000,) * 12).to_pandas()
        project.write(day, rows.assign(click=np.random.default_rng(day).random(len(rows)) < 0.93))
    assert not project.checked(4).review.incidents


def test_long_lists_that_say_nothing_neither_hold_a_night_nor_spoil_its_model(project):
    def with_lists(rows):
        items = np.random.default_rng(rows.ts[0].day).integers(0, 3000, (len(rows), 40))
        return rows.assign(tags=list(items))

    project.write_days(5, change=with_lists)
    plain = project.true_loss(frame(5), project.night(4).version)
    outcome = project.configure(store="other", features={"lists": {"tags": ","}}).night(4)
    assert outcome.status == "published"
    assert project.true_loss(with_lists(frame(5))) < 1.001 * plain


def test_a_noisy_leak_that_one_day_shows_stays_an_incident(project):
    for day, noise in enumerate([0.001, 0.008, 0.008, 0.008, 0.008]):
        chance = np.random.default_rng(day).random(len(frame(day)))
        project.write(day, frame(day).assign(landed=chance < np.where(frame(day).click, 0.5, noise)))
    outcome = project.configure(features={"categorical": [*COLUMNS, "landed"]}).night(4)
    assert (outcome.status, "label leak" in outcome.reasons[0]) == ("held", True)
