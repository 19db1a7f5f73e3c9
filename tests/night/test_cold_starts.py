"""Nights and updates on a world whose new campaigns start with twice the odds."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from adcore.errors import StoreError
from adcore.store.artifact import FOLDING
from tests.support.campaigns import LAUNCH_COLUMNS, Launches, write_world
from tests.support.project import Project

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cold starts")]

WORLD, NIGHT = Launches(seed=11, novelty=0.7), 7


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    project = write_world(Project(tmp_path_factory.mktemp("launches")), WORLD, NIGHT + 4, LAUNCH_COLUMNS)
    return project, project.night(NIGHT, report=True)


@pytest.fixture
def project(trained, tmp_path):
    return trained[0].copy(tmp_path)


def totals(project, rows):
    return np.array([project.scorer().score_batch(rows).sum(), rows.true_probability.sum()])


@pytest.mark.parametrize(
    ("past", "update", "low", "high"), [(True, False, 0.9, 1.1), (True, True, 0.9, 1.1), (False, False, 0.5, 0.75)]
)
def test_a_campaigns_first_day_is_calibrated_only_with_a_past(project, past, update, low, high):
    project.configure(selection={"past": past}, **{} if past else {"store": "plain"})
    new = old = 0
    for night in range(NIGHT + 1, NIGHT + 4):
        outcome, rows = project.night(night, update=update), WORLD.day(night + 1)
        assert (outcome.status, bool(outcome.parent), outcome.warnings) == ("published", update, [])
        assert ("campaign" in outcome.training.past) == past
        new, old = new + totals(project, rows[rows.age == 0]), old + totals(project, rows[rows.age > 2])
    assert low < new[0] / new[1] < high
    assert not past or old[0] / old[1] == pytest.approx(1, abs=0.04)


def test_bidders_send_nothing_new_and_explanations_add_up(trained):
    scorer, rows = trained[0].scorer(posterior=True), WORLD.day(NIGHT + 1)
    assert set(scorer.inputs) == {factor.name for factor in scorer.manifest.factors} == set(LAUNCH_COLUMNS)
    new, old = (rows[chosen].iloc[0][LAUNCH_COLUMNS].to_dict() for chosen in (rows.age == 0, rows.age > 4))
    for request in (new, old):
        assert sum(scorer.explain(request).values()) == pytest.approx(logit(scorer.score(request)))
    # The world's campaigns differ by 0.4, and their creatives by 0.15.
    assert scorer.uncertainty(new) == pytest.approx(np.hypot(0.4, 0.15), rel=0.2)
    assert scorer.uncertainty(old) < scorer.uncertainty(new)
    draws = [logit(scorer.rank({}, [new], explore=1, seed=seed)[0]) for seed in range(500)]
    assert np.mean(draws) == pytest.approx(logit(scorer.score(new)), abs=0.06)


def test_a_missing_campaign_gets_the_average_effect_and_not_that_of_a_new_one(trained):
    predicted, true = totals(trained[0], WORLD.day(NIGHT + 1).assign(campaign=None, creative=None))
    assert predicted / true == pytest.approx(1, abs=0.07)


def test_the_report_shows_what_new_levels_are_worth(trained):
    _, outcome = trained
    groups = [group for group in outcome.holdout.level_groups if group.levels == "new"]
    assert np.prod([group.odds for group in groups]) == pytest.approx(1.75, rel=0.2)
    assert groups[0].share == pytest.approx((WORLD.day(NIGHT).age == 0).mean(), abs=0.01)
    assert f"× {groups[0].odds:.2f}" in Path(outcome.report).read_text()


def test_a_damaged_folding_file_stops_an_update_but_no_bidder(project):
    path = project.folder / "models/ctr/versions" / project.scorer().version / FOLDING
    path.write_bytes(path.read_bytes()[:-1])
    assert project.scorer(posterior=True).uncertainty(dict.fromkeys(LAUNCH_COLUMNS)) > 0
    with pytest.raises(StoreError, match=f"{FOLDING}: corrupt"):
        project.update(NIGHT + 1)


def test_aggregated_logs_have_the_past_of_their_expanded_rows(project):
    predictions = []
    for counted in (False, True):
        for day in range(NIGHT + 1):
            rows = WORLD.day(day).assign(ts=lambda rows: rows.ts.dt.floor("12h"))
            groups = rows.groupby(["ts", "campaign", "device"], as_index=False).click.agg(["sum", "size"])
            project.write(day, groups.rename(columns={"sum": "click"}) if counted else rows)
        project.configure(store=f"counted-{counted}", features={"categorical": ["campaign", "device"]})
        assert project.configure(logs={"count": "size" if counted else None}).night(NIGHT).training.past
        predictions.append(project.scorer().score_batch(WORLD.day(NIGHT + 1)))
    np.testing.assert_allclose(*predictions, atol=1e-4)


def test_with_a_long_label_window_a_campaign_is_new_for_as_long_as_the_model_has_not_seen_it(tmp_path):
    project, last = Project(tmp_path), 13
    for day in range(last + 1):
        rows = WORLD.day(day).assign(id=lambda rows: f"{day}-" + rows.index.astype(str))  # noqa: B023
        project.write(day, rows.drop(columns="click")).write(day, rows[rows.click == 1][["id", "ts"]], log="events")
    label = {"column": None, "events": "events/date={date}/*", "window": "3d"}
    project.configure(logs={"key": "id"}, label=label, features={"categorical": LAUNCH_COLUMNS})
    unseen = 0
    for night in range(last - 2, last + 1):
        assert project.night(night, update=night == last).status == "published"
        unseen += totals(project, pd.DataFrame(WORLD.day(night + 1).query("age <= 3")))
    assert unseen[0] / unseen[1] == pytest.approx(1, abs=0.08)  # 1.36 if the window is ignored


@pytest.mark.parametrize("update", [False, True], ids=["nights", "updates"])
def test_campaigns_that_appear_after_an_outage_are_not_taken_for_launches(project, update):
    for day in range(NIGHT + 1, NIGHT + 4):
        shutil.rmtree(project.file(day).parent)
    for night in (NIGHT + 15, NIGHT + 16):
        assert project.write(night, WORLD.day(night)).night(night, update=update).status == "published"
        predicted, true = totals(project, WORLD.day(night + 1))
        assert predicted / true == pytest.approx(1, abs=0.07)


def test_campaigns_whose_ids_were_recoded_are_not_taken_for_launches(project):
    def recoded(day):
        return WORLD.day(day).assign(
            campaign=lambda rows: "x" + rows.campaign, creative=lambda rows: "x" + rows.creative
        )

    for night in range(NIGHT + 1, NIGHT + 4):
        project.write(night, recoded(night))
        outcome = project.accepted(night) if night == NIGHT + 1 else project.night(night, update=night == NIGHT + 3)
        predicted, true = totals(project, recoded(night + 1))
        assert (outcome.status, predicted / true) == ("published", pytest.approx(1, abs=0.1))


def test_a_crowded_table_has_no_past(project):
    training = project.configure(store="small", train={"bits": 9}).night(NIGHT).training
    assert (training.past, training.dropped["campaign/age"]) == ([], "too many levels share a slot")


def test_a_holdout_of_several_days_does_not_lose_to_an_incumbent_that_has_learned_some_of_them(project):
    project.configure(store="long", gate={"holdout_days": 3})
    assert [project.night(night).status for night in range(NIGHT - 3, NIGHT + 4)][3:] == ["published"] * 4
