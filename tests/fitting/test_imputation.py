"""Whole nights and updates on logs whose busiest levels click most, so that the weight 0 is far below the average."""

from dataclasses import replace
from itertools import count
from unittest.mock import patch

import mmh3
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from adcore.fitting.imputation import impute_missing
from adcore.store.folding import unpack_folding
from tests.support.low_rank import SMALL_FEED, feed_project
from tests.support.project import WORLD, Project, frame
from tests.support.rows import posterior_of, random_model

pytestmark = pytest.mark.slow

FEATURES = {
    "categorical": ["advertiser", "campaign", "position", "device"],
    "numeric": ["price"],
    "lists": {"tags": ","},
    "time": ["hour_of_day"],
    "conjunctions": [["device", "position"], ["device", "tags"]],
}
COLUMNS = ["advertiser", "campaign", "position", "device", "price", "tags", "ts"]
BITS = 16


def traffic(day, rows=12_000, missing=0, missing_effect=0.0):
    """Some rows lose their position after it has had its effect, and may get a further one."""
    random = np.random.default_rng(day)
    position, device = random.choice(4, rows, p=[0.7, 0.15, 0.1, 0.05]), random.choice(3, rows, p=[0.5, 0.3, 0.2])
    campaign = random.choice(12, rows, p=np.array([24, 8, 4, *[1] * 9]) / 45)
    price, hours = random.lognormal(size=rows), 24 * random.random(rows)
    tags = random.random((rows, 5)) < [1, 0.8, 0.3, 0.1, 0.1]
    lost = np.arange(rows) < missing
    scores = (
        np.array([1.2, 0, -0.6, -1])[position]
        + np.array([0.8, -0.8, 0])[device] * (position == 0)
        + np.array([0.8, 0, -0.3, -0.5])[campaign // 3]
        + 0.6 * (campaign == 0)
        + 0.7 * np.log(price)
        + np.sin(hours * np.pi / 12)
        + tags @ [0, 0.8, 0.4, -0.4, -0.4]
        + missing_effect * lost
    )
    truth = expit(scores - 5)
    return pd.DataFrame(
        {
            "ts": pd.Timestamp(WORLD.date(day)) + pd.to_timedelta((hours * 3600).astype(int), "s"),
            "advertiser": [f"a{each // 3}" for each in campaign],
            "campaign": [f"c{each}" for each in campaign],
            "position": np.where(lost, None, [f"p{each}" for each in position]),
            "device": [f"d{each}" for each in device],
            "price": price,
            "tags": [",".join(f"t{each}" for each in np.flatnonzero(row)) for row in tags],
            "click": (random.random(rows) < truth).astype(np.int8),
            "true_probability": truth,
        }
    )


REQUESTS = traffic(99)


def trained(folder, day=traffic, **train):
    project = Project(folder).configure(
        features=FEATURES, selection={"max_conjunctions": 0}, train={"bits": BITS, "negative_rate": 0.5} | train
    )
    for each in range(4):
        project.write(each, day(each))
    assert project.night(3).status == "published"
    return project


def trained_without_imputation(folder, day=traffic, **train):
    with patch("adcore.fitting.imputation._ENOUGH_INFORMATION", 0):
        return trained(folder, day, **train)


def calibration(project, *missing, rows=REQUESTS):
    """The mean prediction without these columns, over the true rate."""
    predicted = project.scorer().score_batch(rows.assign(**dict.fromkeys(missing)))
    return np.mean(predicted) / rows.true_probability.mean()


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("filled"))


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return trained_without_imputation(tmp_path_factory.mktemp("plain"))


@pytest.mark.parametrize("column", COLUMNS)
def test_a_column_that_was_always_filled_keeps_the_mean_probability_when_missing(filled, column):
    assert calibration(filled, column) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("columns", [("device", "position"), ("advertiser", "campaign"), ("device", "tags"), COLUMNS])
def test_several_columns_can_be_missing_at_once(filled, columns):
    assert calibration(filled, *columns) == pytest.approx(1, abs=0.15 if columns == COLUMNS else 0.07)


def test_the_effect_in_a_conjunction_depends_on_the_other_member(filled):
    for _, rows in REQUESTS.groupby("device"):
        assert calibration(filled, "position", rows=rows) == pytest.approx(1, abs=0.08)


def test_other_scores_and_uncertainties_are_as_they_were(filled, plain):
    assert np.array_equal(filled.scorer().score_batch(REQUESTS), plain.scorer().score_batch(REQUESTS))
    request = REQUESTS.iloc[0].to_dict() | {"position": None}
    after, before = (project.scorer(posterior=True).uncertainty(request) for project in (filled, plain))
    assert after == pytest.approx(before)


@pytest.mark.parametrize(("column", "rows"), [("position", 2000), ("campaign", 2000), ("campaign", 1)])
def test_a_level_that_shares_the_missing_values_slot_keeps_its_score(tmp_path, column, rows):
    def slot(name, level):
        return mmh3.hash(level, mmh3.hash(name, signed=False), signed=False) % 2**BITS

    def day(number):
        log = traffic(number)
        log.loc[: rows - 1, column] = twin
        return log

    twin = next(f"x{each}" for each in count() if slot(column, f"x{each}") == slot("position", ""))
    projects = trained(tmp_path / "imputed", day), trained_without_imputation(tmp_path / "plain", day)
    assert np.array_equal(*(project.scorer().score_batch(day(9)) for project in projects))
    # The conjunction's slots make up for it.
    assert calibration(projects[0], "position") == pytest.approx(1, abs=0.15)


def test_a_missing_value_moves_from_the_average_to_its_own_effect_as_its_rows_grow(tmp_path):
    def day(missing):
        return lambda number: traffic(number, missing=missing, missing_effect=-1.5)

    projects = [trained(tmp_path / str(missing), day(missing)) for missing in (1, 10, 1500)]
    handful, some, many = (calibration(project, "position") for project in projects)
    assert handful == pytest.approx(1, abs=0.15)
    assert handful > some > many
    plain = trained_without_imputation(tmp_path / "plain", day(1500))
    assert many == pytest.approx(calibration(plain, "position"), rel=1e-3)


@pytest.mark.parametrize("missing", [0, 1])
def test_a_chain_of_updates_neither_drifts_nor_adds_up(tmp_path, missing):
    project = trained(tmp_path, lambda day: traffic(day, missing=missing))
    with patch("adcore.fitting.updating.DRIFTS", (0.05,)):
        for day in range(4, 16):
            project.write(day, traffic(day))
            assert project.update(day).status == "published"
            for column in ("position", "price"):
                assert calibration(project, column) == pytest.approx(calibration(project), rel=0.12)


def test_imputing_again_changes_nothing(filled):
    artifact = filled.store.artifact(filled.scorer().version, posterior=True, folding=True)
    once = artifact.posterior()
    shards = [day.shard for day in filled.extract(3).days]
    twice = impute_missing(artifact.model(), once, shards, unpack_folding(artifact)[0])
    assert np.array_equal(twice.weights.slots, once.weights.slots)
    assert np.array_equal(twice.precision, once.precision)
    assert twice.weights.values == pytest.approx(once.weights.values, abs=1e-6)


def test_setting_weights_keeps_known_precisions_and_gives_new_slots_the_prior():
    before = replace(posterior_of(random_model()).take(np.array([2, 5])), l2={("ad",): 7.0})
    after = before.with_weights(np.array([5, 3]), np.array([0.5, -1.0]), ("ad",))
    assert after.weights.slots.tolist() == [2, 3, 5]
    assert after.weights.values.tolist() == [before.weights.values[0], -1.0, 0.5]
    assert after.precision.tolist() == [before.precision[0], 7.0, before.precision[1]]
    assert after.prior.tolist() == [10.0, 7.0, 10.0]


def test_subsampling_does_not_lower_the_price_of_a_missing_value(tmp_path):
    """A conjunction with few rows in each cell scores the negatives that were kept lower than the others."""
    feed = replace(SMALL_FEED, rows_per_day=25_000, intercept=-3.5)
    settings = {"selection": {"low_rank": False}, "train": {"negative_rate": 0.2}}
    project, rows = feed_project(tmp_path, feed, **settings), frame(5, feed)
    assert project.night(4).conjunctions
    predicted = project.scorer().score_batch(rows.assign(user=None))
    assert predicted.mean() == pytest.approx(rows.true_probability.mean(), rel=0.04)
