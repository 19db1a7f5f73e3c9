from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import CensoredData, ecdf

from adcore.config.inputs import configured_inputs
from adcore.insight.freshness import loss_by_age, turnover
from tests.support.project import COLUMNS, WORLD, frame

pytestmark = pytest.mark.slow

DAYS = 9


def test_new_levels_lifetimes_and_the_cost_of_age_are_measured(project):
    random, world = np.random.default_rng(0), replace(WORLD, drift=0.2)
    launches, lives = random.integers(1, DAYS, 40), random.integers(1, 7, 40)

    def with_ads(rows):
        day = (rows.ts[0].date() - world.date(0)).days
        running = [-1, *np.flatnonzero((launches <= day) & (day < launches + lives))]
        return rows.assign(ad=np.resize(running, len(rows)))

    project.write_days(DAYS, world, with_ads).configure(features={"categorical": ["ad", *COLUMNS]})
    days = project.extract(DAYS - 1).days
    measured = turnover("ad", days)
    assert measured.new[world.date(5)] == pytest.approx(
        with_ads(frame(5, world)).ad.isin(np.flatnonzero(launches == 5)).mean()
    )
    ended = launches + lives < DAYS
    survival = ecdf(CensoredData(lives[ended], right=(DAYS - 1 - launches)[~ended])).sf
    np.testing.assert_allclose(measured.running, survival.evaluate(np.arange(1, len(measured.running) + 1)))

    versions = {DAYS - 1 - day: project.night(day).version for day in (3, 7)}
    rows = with_ads(frame(DAYS - 1, world)).assign(true_probability=lambda rows: rows.click)
    older, younger = (project.true_loss(rows, versions[age]) for age in (5, 1))
    losses = loss_by_age(project.store, configured_inputs(project.config), days[-1], days[-1].shard)
    assert {age: each.mean for age, each in losses.items()} == pytest.approx({1: 0, 5: older / younger - 1})

    page = Path(project.night(DAYS - 1, report=True).report).read_text()
    assert all(title in page for title in ("What age costs", "Traffic on new levels", "Lifetimes of new levels"))
