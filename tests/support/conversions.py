"""Synthetic logs whose events come days late, with a campaign that launches."""

import numpy as np
import pandas as pd
from scipy.stats import lognorm

from tests.support.project import frame

WINDOW_DAYS = 5
LAUNCHED = "the new one"
_DELAY_DAYS = lognorm(0.9, scale=2.0)


def conversion_day(world, day, launch):
    """From its launch, the new campaign has a tenth of the traffic, at three times the odds."""
    rows, random = frame(day, world), np.random.default_rng([world.seed, day])
    new = (random.random(len(rows)) < 0.1) & (day >= launch)
    odds = rows.true_probability / (1 - rows.true_probability) * np.where(new, 3, 1)
    truth = odds / (1 + odds)
    delays = _DELAY_DAYS.ppf(random.random(len(rows)) * _DELAY_DAYS.cdf(WINDOW_DAYS))
    converted_at = (rows.ts + pd.to_timedelta(delays, "D")).where(random.random(len(rows)) < truth)
    return rows.assign(campaign=rows.campaign.mask(new, LAUNCHED), true_probability=truth, converted_at=converted_at)


def write_conversions(project, world, days, launch):
    """The logs also get `click`: whether the event has come by the end of the last day."""
    logs = [conversion_day(world, day, launch) for day in range(days)]
    events = pd.concat(logs).dropna()[["request_id", "converted_at"]]
    for day, rows in enumerate(logs):
        project.write(day, rows.assign(click=rows.converted_at < pd.Timestamp(world.date(days))))
        project.write(day, events[events.converted_at.dt.date == world.date(day)], log="events")
    label = {"column": None, "events": "events/date={date}/*", "time": "converted_at", "window": f"{WINDOW_DAYS}d"}
    return project.configure(logs={"key": "request_id"}, label=label)


def predicted_over_true(project, rows, version=None):
    """On the other campaigns, and on the new one."""
    predicted, new = project.scorer(version).score_batch(rows), (rows.campaign == LAUNCHED).to_numpy()
    return [predicted[part].sum() / rows.true_probability[part].sum() for part in (~new, new)]
