"""The check for logs that hold counts, and whose config doesn't say so."""

from collections.abc import Iterator

from scipy.special import bdtrc

from adcore.checks.data.hours import HourRange
from adcore.checks.incidents import DataFinding
from adcore.days.day import Day

_OFTEN, _DOUBLE_CLICKS = 0.1, 0.05
"""Shares of the positive rows. Aggregated rows reach the first when they have a fifth of a click each, on average."""
_CHANCE = 1e-3


def check_aggregation(day: Day, is_ongoing: bool) -> Iterator[DataFinding]:
    """Find labels that are above 1 more often than double clicks explain. This needs no baseline."""
    if not day.multiple_positives:
        return
    share = day.multiple_positives / day.positives
    is_clear = share >= _OFTEN and bdtrc(day.multiple_positives - 1, day.positives, _DOUBLE_CLICKS) < _CHANCE
    # A log near the limit must not slip under it on some days.
    limit = _DOUBLE_CLICKS if is_ongoing else _OFTEN
    if is_clear or (is_ongoing and share >= limit):
        yield DataFinding(
            check="counts",
            evidence=f"labels look like counts: {day.multiple_positives:,} of the {day.positives:,} positive rows "
            f"({share:.0%}) have a label above 1; the limit is {limit:.0%}",
            measured=share,
            impact="Accepting would count each of them as one impression with one positive, from now on",
            **HourRange().span(day),
        )
