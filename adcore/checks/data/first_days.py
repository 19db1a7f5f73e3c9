"""A log's first days. They have no baseline, so they are judged by the days that follow them."""

from collections.abc import Sequence
from datetime import date
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np

from adcore.checks.data.hours import LabelCounts
from adcore.checks.data.rates import MAX_STEP_RATIO
from adcore.checks.history import DayTotals
from adcore.checks.incidents import DataFinding, Incident

UNCHECKED_DAYS = 3
"""It takes this many to show how far a log's days differ."""
_VOTING_DAYS = 5
_STRAY_SHARE = 0.05
_SIGMAS = 3.7


class FirstDays(NamedTuple):
    began: date = date.min
    """Earlier days have stray rows, or only some of their hours, and are no baseline."""
    provisional_until: date = date.min
    """The last of the days that have too few before them."""
    incidents: Sequence[Incident] = ()


def check_first_days(days: Sequence[DayTotals]) -> FirstDays:
    """Find where logging began, and which of the first days have a rate that the others refute.

    Positives are lost far more often than they are made up, so the second highest rate is taken to be right.
    Two sound days then outvote three broken ones, and one spike outvotes nothing.
    """
    days = [day for day in days if day.rows]
    proper = _since_logging_began(days)
    voters = [day for day in proper if day.is_whole][:_VOTING_DAYS]
    if len(voters) < UNCHECKED_DAYS:
        return FirstDays(proper[0].date if proper else date.max, date.max)

    right, last = sorted(voters, key=_odds)[-2], voters[UNCHECKED_DAYS - 1].date
    margin, incidents = MAX_STEP_RATIO * np.exp((right.positives + 1) ** -0.5), []
    # Days in a row that are out on the same side are tested together, since each may have few positives.
    sides = groupby(
        (day for day in days if day.date <= last),
        lambda day: int(_odds(day) > MAX_STEP_RATIO * _odds(right)) - int(_odds(day) < _odds(right) / MAX_STEP_RATIO),
    )
    for side, run in ((side, list(run)) for side, run in sides if side):
        rows, positives, negatives = np.sum([(day.rows, day.positives, day.negatives) for day in run], axis=0)
        counts = LabelCounts(positives, negatives, (rows - positives + 0.5) / (negatives + 0.5))
        if side * counts.sigmas(_odds(right) * margin**side) > _SIGMAS:
            finding = DataFinding(
                check="start",
                evidence=f"broken start: {positives:,.0f} positives up to {run[-1].date}, where the rate of "
                f"{right.date} predicts {(positives + negatives) / (1 + 1 / _odds(right)):,.0f}",
                impact="Accepting would take these rows back in",
                start=run[0].start,
                stop=run[-1].stop,
            )
            incidents.append(Incident.opened(run[0].date, finding))
    return FirstDays(proper[0].date, last, incidents)


def _since_logging_began(days: Sequence[DayTotals]) -> Sequence[DayTotals]:
    """Drop the days of stray rows, and a first day that began later than the second did."""
    least = _STRAY_SHARE * np.median([day.rows for day in days[-3:]] or 0)
    days = [day for day, so_far in zip(days, accumulate(day.rows for day in days), strict=True) if so_far >= least]
    return days[1:] if days and days[0].first_hour > (days[1].first_hour if len(days) > 1 else 0) else days


def _odds(day: DayTotals) -> float:
    return (day.positives + 0.5) / (day.negatives + 0.5)
