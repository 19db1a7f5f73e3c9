"""A log's first days. They have no baseline, so they are judged by the days that follow them."""

from collections.abc import Sequence
from datetime import date
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from adcore.checks.history import Totals
from adcore.checks.hours import Counts
from adcore.checks.incidents import DataFinding, Incident

UNCHECKED_DAYS = 3
"""It takes this many to show how far a log's days differ."""
_VOTING_DAYS = 5
_STRAY_SHARE = 0.05
_MARGIN, _SIGMAS = 1.8, 4


class Opening(NamedTuple):
    began: date = date.min
    """Earlier days have stray rows, or only some of their hours, and are no baseline."""
    provisional_until: date = date.min
    """The last of the days that have too few before them."""
    incidents: Sequence[Incident] = ()


def judge_opening(days: Sequence[Totals]) -> Opening:
    """Find where logging began, and which of the first days have a rate that the others refute.

    Positives are lost far more often than they are made up, so the second highest rate is taken to be right.
    Two sound days then outvote three broken ones, and one spike outvotes nothing.
    """
    days = [day for day in days if day.rows]
    usual = np.median([day.rows for day in days[-3:]] or 0)
    days = [
        day
        for day, rows in zip(days, accumulate(day.rows for day in days), strict=True)
        if rows >= _STRAY_SHARE * usual
    ]
    if days and days[0].first_hour > (days[1].first_hour if len(days) > 1 else 0):
        days = days[1:]
    voters = [day for day in days if day.is_whole][:_VOTING_DAYS]
    if len(voters) < UNCHECKED_DAYS:
        return Opening(days[0].date if days else date.max, date.max)

    right, incidents = sorted(voters, key=_odds)[-2], list[Incident]()
    margin = _MARGIN * np.exp(2 / (right.positives + 1) ** 0.5)
    for day in voters[:UNCHECKED_DAYS]:
        sampling_rate = (day.rows - day.positives + 0.5) / (day.negatives + 0.5)
        counts = Counts(np.array(float(day.positives)), np.array(day.negatives), sampling_rate)
        if max(counts.sigmas(_odds(right) * margin), -counts.sigmas(_odds(right) / margin)) > _SIGMAS:
            finding = DataFinding(
                check="start",
                evidence=f"broken start: {day.positives:,} positives over the day, where the rate of {right.date} "
                f"predicts {(day.positives + day.negatives) / (1 + 1 / _odds(right)):,.0f}",
                impact="Accepting would take these rows back in",
                start=day.start,
                stop=day.stop,
            )
            goes_on = incidents and incidents[-1].finding.stop == day.start
            incidents.append(incidents[-1].continued(finding, False) if goes_on else Incident.opened(day.date, finding))
    return Opening(days[0].date, voters[UNCHECKED_DAYS - 1].date, incidents)


def _odds(day: Totals) -> float:
    return (day.positives + 0.5) / (day.negatives + 0.5)
