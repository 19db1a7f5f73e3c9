import json
from dataclasses import replace
from math import log2

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import mutual_info_score

from adcore.evaluation.influence import dispersion, renyi, shannon
from adcore.insight.baselines import Equation2
from adcore.insight.tables import Tabulator
from tests.support.project import COLUMNS, WORLD, frame

pytestmark = pytest.mark.slow

NIGHT = ("--date", WORLD.date(3))


def test_a_worked_example():
    # Two levels of 10 rows, with 4 positives and none. The overall rate is 0.2.
    counts = np.array([4.0, 0.0]), np.array([6.0, 10.0])
    assert dispersion(*counts) == pytest.approx(0.5 * 0.2**2 + 0.5 * 0.2**2)
    assert shannon(*counts) == pytest.approx(0.2 * log2(2) + 0.3 * log2(0.75) + 0.5 * log2(1.25))
    assert renyi(*counts, 2) == pytest.approx(log2(0.2**2 / 0.1 + 0.3**2 / 0.4 + 0.5**2 / 0.4))
    assert renyi(*counts, 0.5) == pytest.approx(log2(0.02**0.5 + 0.12**0.5 + 0.2**0.5))


def test_influence_pools_rare_levels_and_sees_through_a_row_id(project, monkeypatch):
    monkeypatch.setattr("adcore.days.contingency.MAX_LEVELS", 5000)
    project.write_days(4).configure(
        features={"categorical": ["site", "position", "request_id"]}, train={"negative_rate": 0.2}
    )
    ranked = {each["feature"]: each for each in project.json("influence", *NIGHT)["groups"]["all rows"]}
    rows = pd.concat(map(frame, range(4)))
    pooled = rows.site.mask(rows.groupby("site").click.transform("size") <= 9, "rare")
    assert ranked["site"]["shannon"] == pytest.approx(mutual_info_score(pooled, rows.click) / np.log(2))
    assert ranked["site"]["standard_mi"] == pytest.approx(mutual_info_score(rows.site, rows.click) / np.log(2))
    assert ranked["request_id"]["standard_mi"] == pytest.approx(mutual_info_score(rows.click, rows.click) / np.log(2))
    assert ranked["request_id"]["shannon"] == pytest.approx(0, abs=1e-12)
    assert ranked["request_id"]["reference_mi"] == 0 < ranked["position"]["reference_mi"]
    assert "position × site" in ranked


def test_influence_by_a_column_that_is_no_feature(project):
    world = replace(WORLD, numbers=True, tags=True)
    features = {"numeric": ["floor_price"], "lists": {"tags": ","}, "time": ["hour_of_day"]}
    project.write_days(4, world, lambda rows: rows.assign(gender=rows.gender + " $x^{$")).configure(features=features)
    groups = project.json("influence", *NIGHT, "--by", "gender", "--top", 2, "--plot", project.folder / "plot.svg")[
        "groups"
    ]
    rows = pd.concat(frame(day, world) for day in range(4)).query("gender == 'gen-1'")
    [position] = [each for each in groups["gen-1 $x^{$"] if each["feature"] == "position"]
    assert len(groups) == 2
    assert position["shannon"] == pytest.approx(mutual_info_score(rows.position, rows.click) / np.log(2))
    assert (project.folder / "plot.svg").stat().st_size > 10_000


def test_equation_2_is_the_weighted_mean_of_level_rates_from_daily_tables(project):
    names = ["device_type", "position"]
    days = project.write_days(3).configure(features={"categorical": names}).extract(2).days
    shards = [day.shard for day in days]
    tabulator = Tabulator.of(project.config, days, shards)
    tables = {name: tabulator.table((name,), shards[:2]) for name in names}
    equation = Equation2(tables, tabulator.totals(shards[:2]), tabulator.levels)

    past, rows = pd.concat(map(frame, range(2))), frame(2)
    influences = [mutual_info_score(past[name], past.click) for name in names]
    rates = [rows[name].map(past.groupby(name).click.mean()) for name in names]
    for share, expected in [(0, np.average(rates, 0, influences)), (1, rates[np.argmax(influences)])]:
        np.testing.assert_allclose(np.sort(expit(equation.predictor(share)(shards[2]))), np.sort(expected), 1e-6)


def test_compare_ranks_the_models_and_leaves_the_store_alone(project):
    world = replace(WORLD, numbers=True, tags=True)
    project.write_days(4, world).configure(features={"numeric": ["floor_price"], "lists": {"tags": ","}})
    result = project.json("compare", *NIGHT, "--without", "publisher,advertiser", "--plot", project.folder / "plot.png")
    entries = {entry["model"]: entry for entry in result["groups"]["all rows"]}
    assert not (project.folder / "models").exists()
    assert entries["adcore"]["metrics"]["log_loss"] == project.night(3).holdout.log_loss
    for name in ("constant", "equation 2", "equation 2, sparse", "without publisher, advertiser"):
        assert entries[name]["log_loss_above_ours"][0] > 0
    for name in ("click feedback", "LightGBM", "equation 2"):
        assert entries[name]["metrics"]["auroc"] > 0.65
    assert entries["adcore"]["curve"][-1]["rate"] == pytest.approx(frame(3, world).click.mean())


def test_compare_gives_each_group_its_threshold(project):
    groups = project.write_days(4).json("compare", *NIGHT, "--by", "position", "--share", 0.25)["groups"]
    sizes = {name: entries[0]["metrics"]["rows"] for name, entries in groups.items()}
    assert sizes == frame(3).position.value_counts().to_dict()
    assert len({entries[0]["curve"][0]["threshold"] for entries in groups.values()}) == len(sizes)


def test_explain_adds_up(project):
    project.write_days(3).night(2)
    request = frame(3)[COLUMNS].iloc[0].to_dict()
    explained = project.json("explain", json.dumps(request))
    assert expit(sum(explained["contributions"].values())) == pytest.approx(project.scorer().score(request), rel=1e-12)
    assert request["position"] in project.command("explain", "-", input=json.dumps(request)).stdout
