"""Conversion models that don't wait out the window."""

import pytest

from adcore.errors import StoreError
from adcore.synthetic.exchange import Exchange
from tests.support.conversions import conversion_day, predicted_over_true, write_conversions
from tests.support.project import COLUMNS, Project

pytestmark = pytest.mark.slow

WORLD = Exchange(seed=3, rows_per_day=20_000, click_rate=0.15, pairs=0)
DAYS, LAUNCH = 11, 7
TOMORROW = conversion_day(WORLD, DAYS, LAUNCH)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    project = write_conversions(Project(tmp_path_factory.mktemp("open")), WORLD, DAYS, LAUNCH)
    return project.configure(features={"categorical": ["campaign", *COLUMNS]}, train={"days": 4, "discount": 1})


@pytest.fixture
def project(written, tmp_path):
    project = Project(tmp_path).configure(**written.settings).configure(label={"column": None, "use_open_rows": True})
    for log in ("logs", "events"):
        (tmp_path / log).symlink_to(written.folder / log)
    return project.configure(cache={"path": str(written.folder / "cache")})


def test_the_rate_is_right_and_a_new_campaign_is_learned_before_its_window_closes(project):
    assert project.night(DAYS - 2).status == "published"
    with pytest.raises(StoreError, match="use_open_rows"):
        project.update(DAYS - 1)
    outcome = project.night(DAYS - 1)
    assert outcome.status == "published"
    assert outcome.holdout.against_incumbent.rows
    others, launched = predicted_over_true(project, TOMORROW)
    assert others == pytest.approx(1, abs=0.03)
    assert launched == pytest.approx(1, abs=0.12)

    waiting = project.configure(label={"use_open_rows": False}).night(DAYS - 1)
    assert predicted_over_true(project, TOMORROW, waiting.version)[1] < 0.5


def test_a_night_is_the_same_whatever_events_have_come_since(project, tmp_path):
    def contents():
        return [day.content for day in project.extract(DAYS - 2).days]

    partitioned = contents()
    project.configure(label={"events": "events/*/*"}, cache={"path": "other"})
    assert contents() == partitioned


def test_with_no_closed_day_to_measure_delays_on_open_rows_wait(project):
    extraction = project.configure(label={"window": "9.99d"}).extract(DAYS - 1)
    assert extraction.days[-1].is_open
    assert not project.configure(label={"window": "10.5d"}).extract(DAYS - 1).days[-1].is_open


def test_an_earlier_night_leaves_the_closed_copy_of_a_day_in_the_cache(project):
    closed = project.extract(DAYS - 1).days[2]
    project.extract(closed.date.toordinal() - WORLD.date(0).toordinal() + 3)
    assert closed.folder.exists()
