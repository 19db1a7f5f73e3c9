"""The data check for aggregated logs, whose labels are counts, where the config doesn't set `logs.count`."""

from collections.abc import Iterator

from scipy.special import bdtrc

from adcore.checks.data.hours import HourRange
from adcore.checks.incidents import DataFinding
from adcore.days.day import Day

_MIN_AGGREGATED_SHARE = 0.1
"""The share of positive rows with a label above 1 that opens an incident.

Aggregated rows reach it when they have a fifth of a click each, on average. Lower flags double clicks; higher misses
lightly aggregated logs.
"""
_DOUBLE_CLICK_SHARE = 0.05
"""The share of positive rows that double clicks may explain, under which an incident closes.

Lower flags logs with many double clicks; higher lets an aggregated log slip under it.
"""
_FALSE_ALARM_RATE = 1e-3
"""The probability below which double clicks don't explain the share. Higher flags small logs; lower misses them."""


def check_aggregation(day: Day, is_ongoing: bool) -> Iterator[DataFinding]:
    """Yield a finding if labels are above 1 more often than double clicks explain.

    This needs no baseline. `is_ongoing` says that such an incident is open, which lowers the limit.
    """
    if not day.multiple_positives:
        return
    share = day.multiple_positives / day.positives
    is_clear = (
        share >= _MIN_AGGREGATED_SHARE
        and bdtrc(day.multiple_positives - 1, day.positives, _DOUBLE_CLICK_SHARE) < _FALSE_ALARM_RATE
    )
    # A log near the limit must not slip under it on some days.
    limit = _DOUBLE_CLICK_SHARE if is_ongoing else _MIN_AGGREGATED_SHARE
    if is_clear or (is_ongoing and share >= limit):
        yield DataFinding(
            check="counts",
            evidence=f"labels look like counts: {day.multiple_positives:,} of the {day.positives:,} positive rows "
            f"({share:.0%}) have a label above 1; the limit is {limit:.0%}",
            measured=share,
            impact="Accepting would count each of them as one impression with one positive, from now on",
            **HourRange().span(day),
        )
