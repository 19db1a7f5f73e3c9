"""New levels that are unlike any that their column has had."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import expit
from scipy.stats import norm

from adcore.night.outliers import _fit_levels
from tests.support.campaigns import Newcomer


def error(project, world, day):
    """Return the newcomer's mean prediction over its true rate, and the others'."""
    rows = world.day(day).assign(predicted=lambda rows: project.scorer().score_batch(rows))
    sums = rows.groupby(rows.campaign != "new")[["predicted", "true_probability"]].sum()
    return (sums.predicted / sums.true_probability).tolist()


@pytest.mark.parametrize(("rows", "positives", "l2"), [(1000, 90, 1.0), (1000, 90, 300.0), (500, 2, 1.0)])
def test_a_levels_evidence_is_its_likelihood_integrated_over_the_prior(rows, positives, l2):
    def likelihood(weight):
        p = expit(-3.4 + weight)
        return np.exp(positives * np.log(p) + (rows - positives) * np.log1p(-p) - evidence[0])

    *_, evidence = _fit_levels(np.array([[rows], [positives], [rows * expit(-3.0)]]), np.array([0.4]), l2)
    integral = quad(lambda weight: likelihood(weight) * norm.pdf(weight, 0, l2**-0.5), -5, 5, points=[0, 1])[0]
    assert integral == pytest.approx(1, rel=0.03)


@pytest.mark.slow
def test_a_new_level_is_learned_in_a_dropped_column_and_the_nights_keep_it(project):
    world = Newcomer(seed=1)
    day = world.launch_day
    assert "campaign" in world.write(project, days_after=3).night(day - 1).training.dropped
    assert error(project, world, day)[0] == pytest.approx(1 / 3, abs=0.05)

    outcomes = [project.hourly(day, hour) for hour in (12, 15, 18, 24)]
    assert outcomes[-1].training.outliers == ["campaign = 'new'"]
    assert error(project, world, day + 1) == pytest.approx([1, 1], abs=0.2)
    for night in range(day, day + 3):
        outcomes.append(project.night(night))
        assert error(project, world, night + 1) == pytest.approx([1, 1], abs=0.2)
    assert {outcome.status for outcome in outcomes} == {"published"}


@pytest.mark.slow
def test_a_forbidden_column_stays_out(project):
    world = Newcomer(seed=1)
    world.write(project).configure(selection={"forbidden": [["campaign"]]}).night(world.launch_day - 1)
    assert project.hourly(world.launch_day, 24).training.outliers == []


@pytest.mark.slow
def test_people_are_told_once_of_a_new_level_that_is_far_out(project):
    world = Newcomer(seed=1)
    day, rows = world.launch_day, world.day(world.launch_day)
    world.write(project).night(day - 1)
    project.write(day, rows.assign(click=rows.click | ((rows.campaign == "new") & (rows.index % 4 == 0))))
    first, second = (project.hourly(day, hour).announcements for hour in (12, 13))
    assert (["the new level campaign = 'new' has" in each for each in first], second) == ([True], [])
