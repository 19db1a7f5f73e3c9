"""The data check on a log's first days. They have no baseline, so the days that follow them vote on their rate."""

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
"""The full days that it takes to form a baseline.

Fewer can't show how far a log's days differ; more leave a new log unchecked for longer.
"""
_VOTING_DAYS = 5
"""How many of the first full days vote on the right rate. Fewer let a broken start win; more let drift refute it."""
_STRAY_SHARE = 0.05
"""Logging began once the rows so far reach this share of a recent day's.

Lower takes rows from a wrong clock for the start; higher skips the first days of a growing log.
"""
_SIGMAS = 3.7
"""The standard deviations by which first days must be beyond the margin. Fewer flag chance; more miss faults."""


class FirstDays(NamedTuple):
    """The result of checking a log's first days: when logging began, and the incidents of a broken start."""

    began: date = date.min
    """The first proper day. Earlier days have stray rows, or only some of their hours, and are in no baseline."""
    provisional_until: date = date.min
    """The last day that has too few days before it to be compared with a baseline."""
    incidents: Sequence[Incident] = ()


def check_first_days(days: Sequence[DayTotals], changed_at: float) -> FirstDays:
    """Find where logging began, and which of the first days have a rate that the others refute.

    Positives are lost far more often than they are made up, so the second highest rate is taken to be right.
    Two sound days then outvote three broken ones, and one spike outvotes nothing. Days after `changed_at`, when
    the rate changed and someone accepted that, say nothing of the days before.
    """
    days = [day for day in days if day.rows]
    proper = _since_logging_began(days)
    voters = [day for day in proper if day.is_whole][:_VOTING_DAYS]
    if len(voters) < UNCHECKED_DAYS:
        return FirstDays(proper[0].date if proper else date.max, date.max)

    voters = voters[:UNCHECKED_DAYS] + [day for day in voters[UNCHECKED_DAYS:] if day.stop <= changed_at]
    trusted, last = sorted(voters, key=_odds)[-2], voters[UNCHECKED_DAYS - 1].date
    # The margin widens by one standard error of the trusted day's log odds.
    margin, incidents = MAX_STEP_RATIO * np.exp((trusted.positives + 1) ** -0.5), []
    # Days in a row that are out on the same side are tested together, since each may have few positives.
    sides = groupby(
        (day for day in days if day.date <= last),
        lambda day: (
            int(_odds(day) > MAX_STEP_RATIO * _odds(trusted)) - int(_odds(day) < _odds(trusted) / MAX_STEP_RATIO)
        ),
    )
    for side, streak in ((side, list(streak)) for side, streak in sides if side):
        rows, positives, negatives = np.sum([(day.rows, day.positives, day.negatives) for day in streak], axis=0)
        counts = LabelCounts(positives, negatives, (rows - positives + 0.5) / (negatives + 0.5))
        if side * counts.sigmas(_odds(trusted) * margin**side) > _SIGMAS:
            finding = DataFinding(
                check="start",
                evidence=f"broken start: {positives:,.0f} positives up to {streak[-1].date}, where the rate of "
                f"{trusted.date} predicts {(positives + negatives) / (1 + 1 / _odds(trusted)):,.0f}",
                impact="Accepting would take these rows back in",
                start=streak[0].start,
                stop=streak[-1].stop,
            )
            incidents.append(Incident.from_first_finding(streak[0].date, finding))
    return FirstDays(proper[0].date, last, incidents)


def _since_logging_began(days: Sequence[DayTotals]) -> Sequence[DayTotals]:
    """Return the days less any leading days of stray rows, and less a first day that starts later than the second."""
    min_rows = _STRAY_SHARE * np.median([day.rows for day in days[-3:]] or 0)
    days = [day for day, so_far in zip(days, accumulate(day.rows for day in days), strict=True) if so_far >= min_rows]
    return days[1:] if days and days[0].first_hour > (days[1].first_hour if len(days) > 1 else 0) else days


def _odds(day: DayTotals) -> float:
    """Return the day's positives per negative, with half a count added to each."""
    return (day.positives + 0.5) / (day.negatives + 0.5)
