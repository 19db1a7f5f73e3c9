"""Ranges of hours in a day, and the likelihoods that place a fault in a range.

An array by hour has `HOURS` entries on its last axis. An array by range has an entry for every contiguous range of
hours, in the order of `RANGE_STARTS` and `RANGE_ENDS`. Evidence is a log-likelihood ratio in nats, positive where it
favours a fault.

Odds are positives for each negative of the traffic. Where negatives were sampled, chance depends on those that were
really seen, so `LabelCounts` carries the sampling rate.
"""

from typing import NamedTuple, TypedDict

import numpy as np
from scipy.special import xlogy

from adcore.compiled import Floats
from adcore.days.day import HOURS, Day
from adcore.logs.calendar import HOUR_LENGTH, Calendar

RANGE_STARTS, RANGE_ENDS = np.triu_indices(HOURS + 1, 1)
"""The first hour of every range, and the hour after its last."""

_SOUND_HOURS_NATS = 5.0
"""The nats by which some hours must favour the usual odds over a fault's to count as sound.

More leaves out sound hours; less lets the edges of a fault be learned.
"""
_SOUND_DAY_NATS = 1.5
"""The nats by which a whole day must favour the usual odds for an incident to close.

More keeps small levels' incidents open; less closes them by chance.
"""
_MIN_FAULT_RATIO = 1.3
"""The smallest factor on the odds that a fault is taken to have.

Lower can't be told from sound; higher overstates it.
"""
_MAX_FAULT_RATIO = 20.0
"""The largest factor on the odds that a fault is taken to have.

Higher lets a few stray positives clear a stop; lower weakens the evidence of a stop.
"""


class Span(TypedDict):
    """A finding's `start` and `stop` instants, as keyword arguments."""

    start: int
    stop: int


class HourRange(NamedTuple):
    """The hours of a day from `first` up to, but not including, `end`. The default is the whole day."""

    first: int = 0
    end: int = HOURS

    @classmethod
    def numbered(cls, index: int | np.intp) -> "HourRange":
        """Return the range that has this index in an array by range."""
        return cls(int(RANGE_STARTS[index]), int(RANGE_ENDS[index]))

    @property
    def hours(self) -> slice:
        """The range as a slice of an array by hour."""
        return slice(self.first, self.end)

    def span(self, day: Day) -> Span:
        """Return the instants at which the range starts and stops on this day, for a finding."""
        start, stop = (min(day.start + hour * HOUR_LENGTH, day.stop) for hour in self)
        return {"start": start, "stop": stop}

    def described(self, day: Day, calendar: Calendar) -> str:
        """Return the range for a message, in local time: "from 03:00 to 07:00", or "over the day"."""
        start, stop = self.span(day)["start"], self.span(day)["stop"]
        if (start, stop) == (day.start, calendar.end(day.date)):
            return "over the day"
        return f"from {calendar.local(start):%H:%M} to {calendar.local(stop):%H:%M}".replace("to 00:00", "to 24:00")


def sum_over_ranges(hourly: Floats) -> Floats:
    """Return the sums of hourly values over every range of hours, along the last axis."""
    totals = np.concatenate([np.zeros_like(hourly[..., :1]), np.cumsum(hourly, axis=-1)], axis=-1)
    return np.asarray(totals[..., RANGE_ENDS] - totals[..., RANGE_STARTS])


class LabelCounts(NamedTuple):
    """Positives and the traffic's negatives, in arrays of any shape, with the negatives' sampling rate."""

    positives: Floats
    negatives: Floats
    sampling_rate: Floats | float

    @classmethod
    def of(cls, both: Floats, sampling_rate: Floats | float) -> "LabelCounts":
        """Return the counts in an array whose first axis has the positives and then the negatives."""
        return cls(both[0], both[1], sampling_rate)

    def log_likelihood_ratio(self, odds: Floats | float, against: Floats | float) -> Floats:
        """Return the nats by which the counts favour `odds` over `against`."""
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
        """Return the nats by which the counts favour `odds` times a fault's `ratio` over `odds` themselves.

        The ratio is first clipped to the sizes that a fault may have.
        """
        size = np.clip(max(ratio, 1 / max(ratio, 1e-9)), _MIN_FAULT_RATIO, _MAX_FAULT_RATIO)
        return self.log_likelihood_ratio(odds * (size if ratio > 1 else 1 / size), odds)


def widen_range(hour_range: HourRange, evidence: Floats) -> HourRange:
    """Extend a fault's range to the day's start and to its end, except where the hours there are clearly sound.

    `evidence` is that of the fault, by hour.
    """
    return HourRange(
        hour_range.first if evidence[: hour_range.first].sum() < -_SOUND_HOURS_NATS else 0,
        hour_range.end if evidence[hour_range.end :].sum() < -_SOUND_HOURS_NATS else HOURS,
    )


def ongoing_fault_range(evidence: Floats) -> HourRange | None:
    """Return the hours from the day's start in which a known fault goes on, or None if the day is sound.

    `evidence` is that of the fault, by hour.
    """
    so_far = np.cumsum(evidence)
    end = int(np.argmax(so_far)) + 1
    if so_far[-1] < -_SOUND_DAY_NATS and so_far[end - 1] < _SOUND_HOURS_NATS:
        return None
    return widen_range(HourRange(0, end), evidence)
