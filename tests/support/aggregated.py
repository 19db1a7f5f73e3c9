"""Logs of counts, and the same logs with a row for each impression."""

import numpy as np
import pandas as pd
from scipy.special import expit

from tests.support.project import WORLD, Project

FEATURES = {"categorical": ["ad", "site"], "numeric": ["price"], "lists": {"tags": ","}, "time": ["hour_of_day"]}
_TAGS = np.array(["a", "a,b", "b,c,d", "c", "d,e"])


def aggregated(day, impressions=20_000, hourly=True, intercept=-2.5, cells=1500):
    """About this many impressions. A few ads have most of them, and each ad does better on some sites."""
    world, random = np.random.default_rng(0), np.random.default_rng([1, day])
    sizes, pairs = world.lognormal(0, 1, 12), world.normal(0, 0.5, (12, 5))
    effects = world.normal(0, 0.4, (12, 1)) + world.normal(0, 0.3, 5) + pairs
    hour, ad, site, tags = (world.integers(0, levels, cells) for levels in (24 if hourly else 1, 12, 5, 5))
    price = random.lognormal(size=cells).round(2)
    truth = expit(intercept + effects[ad, site] + 0.3 * np.log(price + 0.1) + 0.2 * (tags - 2) + 0.2 * np.sin(hour / 4))
    shares = sizes[ad] * random.lognormal(0, 0.3, cells)
    counts = 1 + random.poisson((impressions - cells) * shares / shares.sum())
    times = pd.Timestamp(WORLD.date(day), tz="UTC") + pd.to_timedelta(hour, "h")
    columns = {"ts": times, "ad": ad, "site": site, "price": price, "tags": _TAGS[tags], "true_probability": truth}
    return pd.DataFrame(columns | {"impressions": counts, "click": random.binomial(counts, truth)})


def expanded(rows):
    each = rows.loc[rows.index.repeat(rows.impressions)]
    return each.assign(click=each.groupby(level=0).cumcount() < each.click).drop(columns="impressions")


def project_of(folder, days, count="impressions"):
    project = Project(folder).configure(features=FEATURES, logs={"count": count})
    for day, rows in enumerate(days):
        project.write(day, rows)
    return project


def both_forms(folder, days):
    """The aggregated project and the expanded one. Neither subsamples."""
    forms = project_of(folder / "aggregated", days), project_of(folder / "expanded", map(expanded, days), None)
    return [each.configure(train={"negative_rate": 1}) for each in forms]
