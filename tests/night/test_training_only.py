"""Columns that are known only in training, on a world where better ads get better positions."""

import numpy as np
import pytest
from scipy.special import expit, logit

from adcore.errors import ConfigError
from tests.support.campaigns import AUCTION_COLUMNS, Auctions, ad_error, ad_order, write_world
from tests.support.project import Project

pytestmark = pytest.mark.slow

WORLD, NIGHT = Auctions(seed=7, rows_per_day=40_000), 4
WITH_POSITION = [*AUCTION_COLUMNS, "position"]


@pytest.fixture
def project(tmp_path):
    return write_world(Project(tmp_path), WORLD, NIGHT + 3, WITH_POSITION, training_only=["position"])


def ratio(project, rows):
    return project.scorer().score_batch(rows[AUCTION_COLUMNS]).sum() / rows.true_probability.sum()


@pytest.mark.parametrize("conjunctions", [[], [["ad", "position"]]], ids=["alone", "in a pair"])
def test_nights_and_updates_find_the_true_order_and_stay_calibrated(project, conjunctions):
    project.configure(features={"conjunctions": conjunctions})
    for night in range(NIGHT, NIGHT + 3):
        outcome = project.night(night, update=night == NIGHT + 1)
        assert (outcome.status, outcome.warnings, outcome.training.training_only) == ("published", [], ["position"])
        assert sorted(project.scorer().inputs) == sorted(AUCTION_COLUMNS)
        assert ad_order(project.scorer(), WORLD) > 0.95
        assert ratio(project, WORLD.day(night + 1)) == pytest.approx(1, abs=0.03)
    project.configure(
        store="biased", features={"categorical": AUCTION_COLUMNS, "training_only": [], "conjunctions": []}
    )
    project.night(night)
    assert ad_order(project.scorer(), WORLD) < 0.93


def test_a_pair_is_averaged_over_the_logged_mix_and_an_update_keeps_that_for_levels_it_lacks(tmp_path):
    """On one device, the top position has nine tenths of the rows and thrice the usual rate."""
    project, random = Project(tmp_path), np.random.default_rng(0)
    for day in range(NIGHT + 2):
        rows = WORLD.day(day).assign(position=np.where(random.random(WORLD.rows_per_day) < 0.9, "top", "side"))
        rates = np.where((rows.device == "d0") & (rows.position == "top"), 0.15, 0.05)
        rows = rows.assign(click=(random.random(len(rows)) < rates).astype(int))
        project.write(day, rows if day <= NIGHT else rows[rows.device != "d0"])
    project.configure(features={"categorical": ["device", "position"], "training_only": "position"})
    for night in (NIGHT, NIGHT + 1):
        assert project.night(night, update=night > NIGHT).status == "published"
        assert "device × position" in project.scorer().manifest.training.l2
        scores = project.scorer().score_batch({"device": ["d0", "d1"]})
        assert scores == pytest.approx([0.14, 0.05], rel=0.07)


@pytest.mark.parametrize("kind", ["numeric", "lists"])
def test_a_number_or_a_list_can_be_training_only(project, kind):
    for day in range(NIGHT + 2):
        project.write(day, WORLD.day(day).assign(position=lambda rows: rows.position.str[1:]))
    project.configure(
        features={"categorical": AUCTION_COLUMNS, kind: {"position": ","} if kind == "lists" else "position"}
    )
    for night in (NIGHT, NIGHT + 1):
        assert project.night(night, update=night > NIGHT).status == "published"
        assert ad_order(project.scorer(), WORLD) > 0.95
        assert ratio(project, WORLD.day(night + 1)) == pytest.approx(1, abs=0.03)


def test_sending_none_brings_the_bias_back_where_position_matters_more_to_some(tmp_path):
    world, errors = Auctions(seed=7, sensitivity=0.5), []
    project = write_world(Project(tmp_path), world, 7, WITH_POSITION)
    for training_only in ([], ["position"]):
        project.configure(store=f"models-{len(errors)}", features={"training_only": training_only}).night(6)
        errors.append(ad_error(project.scorer(), world))
    assert errors[1] < errors[0] / 2


def test_an_accepted_change_in_the_mix_is_followed_at_once(project):
    def at_the_top(day):
        rows = WORLD.day(day)
        truth = expit(logit(rows.true_probability) + 0.45 * rows.position.str[1:].astype(int))
        clicks = (np.random.default_rng(day).random(len(rows)) < truth).astype(int)
        return rows.assign(position="p0", click=clicks, true_probability=truth)

    project.night(NIGHT)
    assert project.write(NIGHT + 1, at_the_top(NIGHT + 1)).accepted(NIGHT + 1).status == "published"
    assert ratio(project, at_the_top(NIGHT + 2)) == pytest.approx(1, abs=0.05)


def test_it_is_still_fitted_on_the_night_after_its_values_were_renamed(project):
    project.night(NIGHT)
    for night in (NIGHT + 1, NIGHT + 2):
        project.write(night, WORLD.day(night).assign(position=lambda rows: "new " + rows.position))
    project.accepted(NIGHT + 1)
    assert project.night(NIGHT + 2).status == "published"
    assert ad_order(project.scorer(), WORLD) > 0.95


def test_an_error_in_averaging_holds_the_night(project, monkeypatch):
    project.night(NIGHT)
    monkeypatch.setattr("adcore.fitting.folding.average_effect", lambda *_: -1.0)
    assert any(reason.startswith("calibration:") for reason in project.night(NIGHT + 1).reasons)


def test_switching_it_on_is_no_new_input_and_does_not_lose_to_the_biased_model(project):
    settings = dict(project.settings["features"])
    project.configure(features={"categorical": AUCTION_COLUMNS, "training_only": []}).night(NIGHT)
    assert project.configure(features=settings).night(NIGHT + 1).status == "published"
    outcome = project.configure(features={"training_only": []}).night(NIGHT + 2)
    assert (outcome.status, "new input" in outcome.reasons[0]) == ("held", True)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"training_only": ["postion"]}, "'postion' is not under .features.*position"),
        ({"training_only": WITH_POSITION}, "every column"),
        ({"time": "hour_of_day", "training_only": "hour_of_day"}, "every bidder knows"),
        ({"conjunctions": [["ad", "device", "position"]]}, "can only be in a pair"),
    ],
)
def test_a_config_that_cannot_be_averaged_is_refused(tmp_path, features, message):
    project = Project(tmp_path).configure(
        features={"categorical": WITH_POSITION, "training_only": "position"} | features
    )
    with pytest.raises(ConfigError, match=message):
        _ = project.config
