"""A store and a cache that release 0.1.0 wrote keep working.

They come from days 0 to 8 of `STORED_WORLD`, whose logs have all expired:

    0 to 4  healthy; the night of day 4 was published
    5       no clicks; held, and left out since
    6       healthy; published
    7       half of the clicks from here on; held, then accepted and published
    8       an update, which is live

In each day.json the project's folder was cut from the front of `location`, and the day's folder was given the name
that the release gives to that record. A location matters only while its file exists.
"""

import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.project import WORLD, frame

STORED = Path(__file__).parent / "stored/release-0.1.0"
STORED_WORLD = replace(WORLD, rows_per_day=8000)
LIVE = "2026-03-10-e73d68dd71ead407"


def halved(rows):
    return rows.assign(click=rows.click * (rows.index % 2))


def days_trained_on(outcome):
    return [day["date"] for day in outcome.model_dump(mode="json")["training"]["days"]]


def dates(*days):
    return [str(WORLD.date(day)) for day in days]


@pytest.fixture
def project(project):
    shutil.copytree(STORED, project.folder, dirs_exist_ok=True)
    project.settings = tomllib.loads(project.path.read_text("utf-8"))
    return project.write_days([9], STORED_WORLD, halved)


def test_a_night_trains_on_the_expired_days_and_the_accepted_change_but_not_the_held_day(project):
    outcome = project.night(9)
    assert (outcome.status, outcome.parent) == ("published", None)
    assert days_trained_on(outcome) == dates(0, 1, 2, 3, 4, 6, 7, 8, 9)


def test_an_update_builds_on_the_stored_parent(project):
    outcome = project.update(9)
    assert (outcome.status, outcome.parent) == ("published", LIVE)
    assert days_trained_on(outcome) == dates(9)


def test_the_cached_days_are_a_baseline_that_has_followed_the_accept(project):
    project.write_days([9], STORED_WORLD, lambda rows: rows.assign(click=rows.click * (rows.index % 6 == 0)))
    assert "labels fall" in project.update(9).reasons[0]
    assert project.write_days([9], STORED_WORLD).update(9).status == "published"
    rows = frame(10, STORED_WORLD)
    assert project.scorer().score_batch(rows).mean() == pytest.approx(rows.true_probability.mean(), rel=0.06)


def test_a_held_day_stays_out_when_the_days_that_it_was_compared_with_are_gone(project):
    for day in dates(0, 1, 2, 3, 4):
        shutil.rmtree(project.config.cache_folder / "days" / day)
    outcome = project.night(9)
    assert (outcome.status, dates(5)[0] in days_trained_on(outcome)) == ("published", False)
    assert any(each.evidence.startswith(f"{WORLD.date(5)}: labels stop") for each in outcome.incidents)


def test_days_from_before_the_window_are_the_baseline_after_a_long_gap(project):
    shutil.rmtree(project.folder / "logs")
    project.write_days([50], STORED_WORLD, lambda rows: rows.assign(click=rows.click * (rows.index % 8 == 0)))
    assert "labels fall" in project.night(50).reasons[0]
