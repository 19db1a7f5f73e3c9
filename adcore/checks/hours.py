"""Runs of hours in a day, so that a fault in any part of one shows."""

import numpy as np

from adcore.compiled import Floats
from adcore.days.day import HOURS, Day
from adcore.logs.calendar import HOUR_LENGTH, Calendar

_FIRSTS, _ENDS = np.triu_indices(HOURS + 1, 1)


def over_runs(hourly: Floats) -> Floats:
    """The sum over every run, along the last axis."""
    totals = np.concatenate([np.zeros_like(hourly[..., :1]), np.cumsum(hourly, axis=-1)], axis=-1)
    return np.asarray(totals[..., _ENDS] - totals[..., _FIRSTS])


def describe_run(run: int, day: Day, calendar: Calendar) -> str:
    start, stop = (min(day.start + int(hour) * HOUR_LENGTH, day.stop) for hour in (_FIRSTS[run], _ENDS[run]))
    if (start, stop) == (day.start, day.stop):
        return "over the day"
    return f"from {calendar.local(start):%H:%M} to {calendar.local(stop):%H:%M}".replace("to 00:00", "to 24:00")
