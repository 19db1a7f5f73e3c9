"""Runs of hours in a day, and the likelihoods that place a fault in one.

Odds are positives for each negative of the traffic. Where negatives were sampled, chance depends on those that
were really seen, so each function takes the sampling rate.
"""

from typing import NamedTuple, TypedDict

import numpy as np
from scipy.special import xlogy

from adcore.compiled import Floats
from adcore.days.day import HOURS, Day
from adcore.logs.calendar import HOUR_LENGTH, Calendar

RANGE_STARTS, RANGE_ENDS = np.triu_indices(HOURS + 1, 1)

_SOUND_PART, _SOUND_DAY = 5.0, 1.5
"""The nats by which some hours, or a whole day, must favour the usual odds over a fault's to count as sound."""
_MILDEST_FAULT, _WORST_FAULT = 1.3, 20.0


class Span(TypedDict):
    start: int
    stop: int


class HourRange(NamedTuple):
    first: int = 0
    end: int = HOURS

    @classmethod
    def numbered(cls, index: int | np.intp) -> "HourRange":
        return cls(int(RANGE_STARTS[index]), int(RANGE_ENDS[index]))

    @property
    def hours(self) -> slice:
        return slice(self.first, self.end)

    def span(self, day: Day) -> Span:
        """Return its `start` and `stop`, for a finding."""
        start, stop = (min(day.start + hour * HOUR_LENGTH, day.stop) for hour in self)
        return {"start": start, "stop": stop}

    def described(self, day: Day, calendar: Calendar) -> str:
        start, stop = self.span(day)["start"], self.span(day)["stop"]
        if (start, stop) == (day.start, day.stop):
            return "over the day"
        return f"from {calendar.local(start):%H:%M} to {calendar.local(stop):%H:%M}".replace("to 00:00", "to 24:00")


def sum_over_ranges(hourly: Floats) -> Floats:
    """Return the sum over every run, along the last axis."""
    totals = np.concatenate([np.zeros_like(hourly[..., :1]), np.cumsum(hourly, axis=-1)], axis=-1)
    return np.asarray(totals[..., RANGE_ENDS] - totals[..., RANGE_STARTS])


class LabelCounts(NamedTuple):
    """Positives and negatives of any shape."""

    positives: Floats
    negatives: Floats
    sampling_rate: Floats | float

    @classmethod
    def of(cls, both: Floats, sampling_rate: Floats | float) -> "LabelCounts":
        """Make them from an array whose first axis has the positives and the negatives."""
        return cls(both[0], both[1], sampling_rate)

    def log_likelihood_ratio(self, odds: Floats | float, against: Floats | float) -> Floats:
        """Return the nats by which the counts favour some odds over others."""
        rate = self.sampling_rate
        rows = self.positives + rate * self.negatives
        return np.asarray(self.positives * np.log(odds / against) - rows * np.log((rate + odds) / (rate + against)))

    def sigmas(self, odds: Floats | float) -> Floats:
        """Return how many standard deviations the positives lie above what these odds give (the deviance's root)."""
        positives, negatives = np.maximum(self.positives, 0), np.maximum(self.sampling_rate * self.negatives, 0)
        rows, share = positives + negatives + 1e-12, odds / (odds + self.sampling_rate)
        deviance = xlogy(positives, positives / (rows * share)) + xlogy(negatives, negatives / (rows * (1 - share)))
        return np.asarray(np.sign(positives - rows * share) * np.sqrt(2 * np.maximum(deviance, 0)))

    def evidence_of_fault(self, odds: Floats | float, ratio: float) -> Floats:
        """Return the nats by which the counts favour odds that are off by a fault's ratio."""
        size = np.clip(max(ratio, 1 / max(ratio, 1e-9)), _MILDEST_FAULT, _WORST_FAULT)
        return self.log_likelihood_ratio(odds * (size if ratio > 1 else 1 / size), odds)


def widen_range(run: HourRange, evidence: Floats) -> HourRange:
    """Return the run with the hours before or after it, unless they show that they are sound."""
    return HourRange(
        run.first if evidence[: run.first].sum() < -_SOUND_PART else 0,
        run.end if evidence[run.end :].sum() < -_SOUND_PART else HOURS,
    )


def ongoing_fault_range(evidence: Floats) -> HourRange | None:
    """Return the first hours of a day, up to where a known fault shows that it has ended."""
    so_far = np.cumsum(evidence)
    end = int(np.argmax(so_far)) + 1
    if so_far[-1] < -_SOUND_DAY and so_far[end - 1] < _SOUND_PART:
        return None
    return widen_range(HourRange(0, end), evidence)
