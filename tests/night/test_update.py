import shutil
from contextlib import suppress
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

from adcore.errors import StoreError
from adcore.night.plan import plan_run
from adcore.store.backends.folder import FolderBackend
from adcore.store.records import log_day
from tests.support.project import COLUMNS, WORLD, Project, frame

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("trained")).write_days(8)
    assert project.night(4).status == "published"
    return project


@pytest.fixture
def project(trained, tmp_path):
    return trained.copy(tmp_path)


def own_logs(project):
    """The project with its store alone."""
    for folder in ("logs", ".adcore"):
        shutil.rmtree(project.folder / folder)
    return project


def rows_learned(project, version):
    """The intercept's precision is Σ p(1−p), so it counts rows."""
    return project.store.artifact(version, posterior=True).posterior().intercept_precision


def test_an_update_needs_only_the_new_rows_and_twice_is_unchanged(project):
    parent = project.scorer().version
    first = own_logs(project).write_days([5]).update(5)
    assert (first.status, first.parent) == ("published", parent)
    assert [str(day.date) for day in first.training.days] == [str(WORLD.date(5))]
    assert first.holdout.against_incumbent.version == parent
    assert project.true_loss(frame(6)) < project.true_loss(frame(6), parent)
    stored = project.stored_files()
    assert (project.update(5).status, project.stored_files()) == ("unchanged", stored)


def test_it_catches_up_over_missed_days_and_counts_each_row_once(project):
    parent = project.scorer().version
    with patch("adcore.fitting.updating.DRIFTS", (1e-12,)):
        at_once = project.update(7)
        day_by_day = [project.update(day) for day in (5, 6, 7)][-1]
    assert len(at_once.training.days) == 3
    for outcome in (at_once, day_by_day):
        assert rows_learned(project, outcome.version) == pytest.approx(8 / 5 * rows_learned(project, parent), rel=0.02)


def test_killed_at_any_write_and_run_again_it_gives_the_same_model(project):
    class Killed(BaseException):
        pass

    def dying_after(writes):
        def write(real):
            return lambda *arguments: real(*arguments) if next(left, None) else throw()

        def throw():
            raise Killed

        left = iter([True] * writes)
        return patch.multiple(FolderBackend, put=write(FolderBackend.put), put_if=write(FolderBackend.put_if))

    models = project.folder / "models"
    before = shutil.copytree(models, project.folder / "before")
    version = project.update(5).version
    expected = project.scorer().score_batch(frame(6))
    for writes in (0, 1, 3, 6, 8, 10):
        shutil.rmtree(models)
        shutil.copytree(before, models)
        with suppress(Killed), dying_after(writes):
            project.update(5)
            pytest.fail("it should have been killed")
        assert (project.update(5).status, project.scorer().version) == ("published", version)
        np.testing.assert_array_equal(project.scorer().score_batch(frame(6)), expected)


def test_a_broken_day_holds_its_update_and_stays_out_of_the_next(project):
    own_logs(project).write_days(7).write(5, frame(5).assign(click=lambda rows: np.roll(rows.click, 7)))
    assert "lift collapses" in project.update(5).reasons[0]
    assert [str(day.date) for day in project.update(6).training.days] == [str(WORLD.date(6))]


def test_an_accepted_change_is_followed_at_once(project):
    def halved(rows):
        return rows.assign(click=rows.click * (np.arange(len(rows)) % 2))

    own_logs(project).write_days(5).write_days([5, 6], change=halved)
    assert project.accepted(5, update=True).status == "published"
    assert project.scorer().score_batch(frame(6)).mean() == pytest.approx(halved(frame(5)).click.mean(), rel=0.03)
    following = project.update(6)
    assert (following.status, log_day(following.parent)) == ("published", WORLD.date(5))


def test_accepting_a_few_rows_without_a_click_barely_moves_the_model(project):
    before = project.scorer().score_batch(frame(6)).mean()
    own_logs(project).write_days(5).write(5, frame(5).query("click == 0")[:12])
    assert project.accepted(5, update=True).status == "published"
    assert project.scorer().score_batch(frame(6)).mean() == pytest.approx(before, rel=0.1)


def test_it_knows_the_days_of_its_ancestors(project):
    own_logs(project).write_days(7).update(5)
    project.write(3, frame(3).assign(click=lambda rows: rows.click * (rows.index % 9 > 0)))
    assert "the logs of 2026-03-05 have changed" in " ".join(project.update(6).notes)
    with pytest.raises(StoreError, match="a day that is now under train"):
        project.configure(train={"exclude": [WORLD.date(3)]}).update(6)


def test_it_leaves_a_full_night_of_the_same_day_live(project):
    version = project.night(5).version
    outcome = project.update(5)
    assert (outcome.status, outcome.version) == ("unchanged", version)


@pytest.mark.parametrize(
    ("day", "change", "reason"),
    [
        (4, {}, "no version from before 2026-03-06"),
        (5, {"features": {"categorical": COLUMNS[1:]}}, "settings have changed"),
    ],
)
def test_with_nothing_to_build_on_it_is_refused_or_by_schedule_trains_in_full(project, day, change, reason):
    with pytest.raises(StoreError, match=f"can't update: .*{reason}.*run a full night"):
        project.configure(**change).update(day)
    assert not plan_run(project.config, WORLD.date(day), update=True, scheduled=True).is_update


@pytest.mark.parametrize("window", ["0h", "22h"], ids=["evening", "over midnight"])
def test_hours_that_always_click_more_do_not_hold_an_update(tmp_path, window):
    def lively_evenings(rows):
        chance = rows.true_probability * np.where((rows.ts.dt.hour >= 19) | (rows.ts.dt.hour < 2), 1.7, 1)
        return rows.assign(click=np.random.default_rng(rows.ts[0].day).random(len(rows)) < chance)

    project = Project(tmp_path).write_days(6, replace(WORLD, rows_per_day=40_000), lively_evenings)
    project.configure(label={"window": window}).night(4)
    outcome = project.update(5)
    assert outcome.holdout.predicted_over_observed < 0.77
    assert outcome.status == "published"


@pytest.mark.parametrize(("drift", "discounted"), [(0, False), (0.4, True)])
def test_a_full_night_weights_recent_days_only_where_that_helps(tmp_path, drift, discounted):
    project = Project(tmp_path).write_days(10, world := replace(WORLD, drift=drift))
    chosen = project.night(9)
    assert (chosen.training.discount < 1) == discounted
    if discounted:
        even = project.configure(train={"discount": 1}).night(9)
        assert project.true_loss(frame(10, world), chosen.version) < project.true_loss(frame(10, world), even.version)


def test_a_parent_that_hashed_a_list_as_plain_text_is_not_updated(tmp_path):
    project = Project(tmp_path).configure(features={"lists": {"tags": ","}})
    project.write_days(3, change=lambda rows: rows.assign(tags="['a', 'b']"))
    as_released = lambda inputs, _: replace(inputs, respell=tuple((name, frozenset()) for name in inputs.names))  # noqa: E731
    with patch("adcore.night.publishing.with_respellings", as_released):
        assert project.night(1).status == "published"
    outcome = project.update(2)
    assert (outcome.status, outcome.parent) == ("published", None)
    assert any("reads the values of 'tags' in another way" in note for note in outcome.notes)
