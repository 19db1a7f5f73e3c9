"""A synthetic world whose true metrics are known exactly, and how often `evaluate`'s intervals cover them."""

import numpy as np
import pandas as pd
from scipy.special import expit

from adcore.offline.evaluate import evaluate
from tests.support.project import WORLD, Project

FORMS = {
    "unsampled": {},
    "sampled upstream": {"logs": {"negative_rate": 0.2}},
    "sampled by adcore": {"train": {"negative_rate": 0.2}},
    "aggregated and sampled": {"logs": {"count": "impressions"}, "train": {"negative_rate": 0.5}},
}


def _cells():
    """Each is equally frequent. The rival knows the true log odds, with noise and a bias."""
    random = np.random.default_rng(0)
    ad, site = np.indices((12, 8)).reshape(2, -1)
    scores = -3 + random.normal(0, 0.7, 12)[ad] + random.normal(0, 0.5, 8)[site]
    rival = expit(scores + random.normal(0.1, 0.3, len(scores)))
    return pd.DataFrame({"ad": ad, "site": site, "truth": expit(scores), "rival": rival})


def _day(day, rows, samples, form, seed):
    """`sample` cuts the rows into independent samples of the traffic."""
    random, cells = np.random.default_rng([seed, day]), _cells()
    logged = cells.iloc[random.integers(0, len(cells), rows)].reset_index(drop=True)
    logged = logged.assign(sample=random.integers(0, samples, rows), click=random.random(rows) < logged.truth)
    if form == "sampled upstream":
        logged = logged[logged.click | (random.random(rows) < 0.2)]
    if form.startswith("aggregated"):
        grouped = logged.groupby(["ad", "site", "rival", "sample"], as_index=False)
        logged = grouped.agg(click=("click", "sum"), impressions=("click", "size"))
    times = pd.to_timedelta(random.integers(0, 86_400, len(logged)), "s")
    return logged.assign(ts=pd.Timestamp(WORLD.date(day), tz="UTC") + times)


def coverage(folder, form, samples, rows_each, seed=0):
    """The shares of samples whose intervals cover the true log loss, paired difference and calibration."""
    project = Project(folder).configure(features={"categorical": ["ad", "site"]}).configure(**FORMS[form])
    for day in range(3):
        project.write(day, _day(day, 12_000 if day < 2 else samples * rows_each, samples, form, seed))
    assert project.night(1).status == "published"
    day, cells = WORLD.date(2), _cells()
    groups = evaluate(project.config, day, day, against="rival", by="sample", max_groups=samples).groups
    assert len(groups) == samples

    ours = project.scorer().score_batch(cells)
    loss, rival = (-np.mean(cells.truth * np.log(p) + (1 - cells.truth) * np.log1p(-p)) for p in (ours, cells.rival))
    truths = np.array([loss, rival - loss, ours.sum() / cells.truth.sum()])
    low, high = np.array(
        [(g.log_loss_interval, g.against.log_loss_above_ours, g.predicted_over_observed_interval) for g in groups]
    ).transpose(2, 0, 1)
    return ((low <= truths) & (truths <= high)).mean(axis=0)
