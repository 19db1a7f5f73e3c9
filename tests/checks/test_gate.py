"""Faulty models are held, with an incumbent and over a thousand positives in the holdout."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from adcore.model.model import Weights
from adcore.night import publishing, training
from adcore.rows.shard import Shard
from benchmarks.faults import Segment, damaged_trainer, double_segment, lose_clicks, lose_correction
from tests.support.project import COLUMNS, WORLD, Project, frame

pytestmark = pytest.mark.slow

NIGHT = 5


@pytest.fixture(scope="module")
def with_incumbent(tmp_path_factory):
    project = (
        Project(tmp_path_factory.mktemp("incumbent")).write_days(NIGHT + 2).configure(train={"negative_rate": 0.5})
    )
    assert project.night(NIGHT - 1).status == "published"
    return project


@pytest.fixture
def project(with_incumbent, tmp_path):
    return with_incumbent.copy(tmp_path)


def held_reasons(project, **options):
    live = project.scorer().version
    outcome = project.night(NIGHT, **options)
    assert outcome.status == "held"
    assert project.scorer().version == live
    return " ".join(outcome.reasons)


def train_on(monkeypatch, damage):
    train = training._train
    monkeypatch.setattr(training, "_train", lambda config, shards, *rest: train(config, [*map(damage, shards)], *rest))


def test_a_healthy_night_is_compared_and_passes(project):
    incumbent, outcome = project.scorer().version, project.night(NIGHT)
    assert outcome.status == "published"
    assert outcome.holdout.positives > 1000
    assert outcome.holdout.against_incumbent.version == incumbent


def test_shuffled_labels(project, monkeypatch):
    train_on(monkeypatch, lambda shard: Shard.of(shard.times, np.roll(shard.labels, 7), shard.rates, shard.columns))
    assert "worse than the incumbent" in held_reasons(project)


def test_a_lost_subsampling_correction(project, monkeypatch):
    train_on(monkeypatch, lambda shard: Shard.of(shard.times, shard.labels, np.ones(len(shard)), shard.columns))
    reasons = held_reasons(project)
    assert re.search(r"calibration: predicted over observed odds are (1\.9|2\.0)", reasons)
    assert "worse than the constant" in reasons


def test_a_lost_strong_feature(project):
    project.configure(features={"categorical": [name for name in COLUMNS if name not in ("advertiser", "publisher")]})
    assert "worse than the incumbent" in held_reasons(project)


def test_one_large_segment_off_by_two(project):
    with damaged_trainer(partial(double_segment, segment=Segment("position", "pos-1"))):
        reasons = held_reasons(project)
    assert "calibration where position = 'pos-1'" in reasons
    assert "bids shift where position = 'pos-1'" in reasons
    assert re.search(r"Accepting would move its bids by about \+[6-9]\d%", reasons)


def test_an_update_that_moves_a_large_segment_away_from_its_rows(project):
    with damaged_trainer(partial(double_segment, segment=Segment("position", "pos-1"))):
        assert "the refit disagrees with its parent" in held_reasons(project, update=True)


def test_mending_a_segment_that_the_incumbent_misfitted_is_no_shift(tmp_path):
    project = Project(tmp_path).write_days(NIGHT + 1)
    with damaged_trainer(partial(double_segment, segment=Segment("position", "pos-1"))):
        assert project.night(NIGHT - 1).status == "published"
    assert project.night(NIGHT).status == "published"


@pytest.mark.parametrize("update", [False, True])
def test_a_weakness_that_the_incumbent_shares_is_a_warning_and_the_day_is_learned(project, update):
    project.write(NIGHT, lose_clicks(frame(NIGHT), "click", 0.5, Segment("position", "pos-1")))
    outcome = project.night(NIGHT, update=update)
    assert (outcome.status, outcome.incidents) == ("published", [])
    assert "calibration where position = 'pos-1'" in outcome.announcements[0]
    assert WORLD.date(NIGHT) in [day.date for day in project.night(NIGHT + 1).training.days]


def test_a_shift_in_bids_holds_even_if_the_data_checks_and_the_gate_miss_its_cause(project):
    """The sampling rate is misstated for all days alike, so they agree with each other, and the model with them."""
    project.configure(logs={"negative_rate": 0.5})
    reasons = held_reasons(project)
    assert re.fullmatch(
        r"bids shift: the mean prediction is 0\.5\d .* Accepting would move bids by about -4\d%.*", reasons
    )
    assert project.night(NIGHT, accept=True).status == project.night(NIGHT + 1).status == "published"


def test_another_label_under_the_same_name_is_held_until_accepted_once(project):
    project.write_days(NIGHT + 2, change=lambda rows: rows.assign(sale=rows.click * (rows.index % 10 == 0)))
    reasons = held_reasons(project.configure(label={"column": "sale"}))
    assert re.match("another label: .* 'sale', .* 'click'. Accepting would move the mean bid by about -[89]", reasons)
    assert project.night(NIGHT + 1).status == "held"
    assert project.night(NIGHT + 1, accept=True).status == "published"


def test_an_accept_overrules_only_what_the_gate_showed(project):
    held_reasons(project.configure(features={"categorical": [*COLUMNS, "os"]}))
    with damaged_trainer(lose_correction):
        assert "bids shift" in held_reasons(project.configure(train={"discount": 0.9}), accept=True)


def test_a_new_campaign_holds_nothing(project):
    rows = frame(NIGHT)
    launched = (rows.position == "pos-2") & (rows.index % 3 > 0)  # it takes over most of an old segment
    clicks = rows.click.mask(launched, (rows.index % 5 < 2).astype(int))
    project.write(NIGHT, rows.assign(advertiser=rows.advertiser.mask(launched, "new"), click=clicks))
    assert project.night(NIGHT).status == "published"


@pytest.mark.parametrize(("shift", "reason"), [(0.4, "refit"), (np.nan, "not finite")])
def test_a_refit_gone_wrong(project, monkeypatch, shift, reason):
    def fit(*arguments, tolerance, **options):
        fitted = real(*arguments, tolerance=tolerance, **options)
        fitted.objective.parameters[-1] += shift if tolerance == training.FINE_TOLERANCE else 0
        return fitted

    real = training.fit
    monkeypatch.setattr(training, "fit", fit)
    assert reason in held_reasons(project)


def test_an_artifact_that_does_not_read_back_cannot_even_be_accepted(project, monkeypatch):
    def pack(model, posterior, description, _vectors, more):
        weights = model.weights
        wrong = replace(model, weights=Weights(weights.bits, weights.intercept, weights.slots, weights.values * 1.01))
        return real(wrong, replace(posterior, weights=wrong.weights), description, publishing.make_vectors(wrong), more)

    real = publishing.pack
    monkeypatch.setattr(publishing, "pack", pack)
    assert "read back" in held_reasons(project)
    assert "read back" in held_reasons(project, accept=True)


def test_a_new_input_is_held_until_accepted_once(project):
    project.configure(features={"categorical": [*COLUMNS, "os"]})
    assert "new input: the model needs 'os'" in held_reasons(project)
    assert project.command("check", "--date", "2026-03-07").exit_code == 3
    again = project.night(NIGHT)
    assert (again.status, "select" in again.seconds) == ("held", False)
    assert project.scorer(again.version).version == again.version

    assert project.night(NIGHT, accept=True).status == "published"
    assert project.store.verdict(again.version).by
    assert project.night(NIGHT + 1).status == "published"


def test_a_version_that_passed_earlier_is_held_if_the_live_one_has_since_lost_an_input(project):
    assert project.night(NIGHT).status == "published"
    project.configure(features={"categorical": COLUMNS[:-1]}).night(NIGHT)
    assert project.night(NIGHT, accept=True).version == project.scorer().version
    assert "new input" in held_reasons(project.configure(features={"categorical": COLUMNS}))
    assert project.night(NIGHT, accept=True).status == "published"


def test_accepting_an_earlier_verdict_does_not_accept_an_input_that_bidders_have_dropped_since(project):
    with damaged_trainer(lose_correction):
        held_reasons(project.configure(train={"discount": 0.9}))
    shown = project.store.backend.get(f"nights/{WORLD.date(NIGHT)}.json").content
    project.configure(features={"categorical": COLUMNS[:-1]}).night(NIGHT)
    assert project.night(NIGHT, accept=True).version == project.scorer().version
    project.store.backend.put(f"nights/{WORLD.date(NIGHT)}.json", shown)
    assert "new input" in held_reasons(project.configure(features={"categorical": COLUMNS}), accept=True)


def test_an_incumbent_that_has_seen_the_holdout_is_not_compared(project):
    outcome = project.configure(train={"exclude": ["2026-03-07"]}).night(NIGHT)
    assert "trained on all of the holdout" in outcome.holdout.against_incumbent.not_compared
    assert "not compared" in "\n".join(outcome.summary())
