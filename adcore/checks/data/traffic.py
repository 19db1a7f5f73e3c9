"""Checks on how many rows a day has."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import pdtr

from adcore.checks.baseline import Baseline, ColumnComparison, affects_traffic, days_since
from adcore.checks.data.hours import HourRange, sum_over_ranges
from adcore.checks.incidents import DataFinding
from adcore.checks.profile import DayRows, Profile, odds_of

_VOLUME_CHANGE = 1.65
"""Wide enough for weekends and budgets, and narrow enough to notice half of a day's files, or a second copy."""
_DAILY_GROWTH, _MOST_GROWTH = 1.01, 1.5
_EMPTY_SHARE = 0.2
_CHANCE, _SIGMAS = 1e-5, 4
_MORE_REPEATS, _LEAST_REPEATS = 0.1, 10
_STEADY_CHANGE, _STEADY_SHARE, _ENOUGH_ROWS = 1.25, 0.3, 100
"""A change in volume is the budgets' doing if levels with this share of the usual rows are within this factor."""


def check_traffic(rows: DayRows, baseline: Baseline, volume_is_in_doubt: bool) -> Iterator[DataFinding]:
    days = baseline.days(affects_traffic)
    growth = 1 if volume_is_in_doubt else min(_DAILY_GROWTH ** days_since(rows.day.date, days), _MOST_GROWTH)
    last_week = baseline.week_before(rows.day.date, affects_traffic)
    yield from list(_partial(rows, days)) or _volume(rows, days, last_week, _VOLUME_CHANGE * growth)
    yield from _duplicates(rows, days) if rows.day.rows else ()


def _volume(rows: DayRows, days: Sequence[Profile], last_week: Profile | None, limit: float) -> Iterator[DataFinding]:
    """Compare with the median, and the same day of last week. Without that, any earlier day may be its like."""
    day = rows.day
    volumes = [float(day.exposure @ past.hourly_rows) for past in days]
    usual = [float(np.median(volumes)), *([float(day.exposure @ last_week.hourly_rows)] if last_week else volumes)]
    low, high = min(usual) / limit, max(usual) * limit
    low, high = low - _SIGMAS * low**0.5, high + _SIGMAS * (high + 1) ** 0.5
    if not low <= day.rows <= high and not _is_in_a_few_levels(rows, days):
        limits = f"the limits are {max(low, 0):,.0f} and {high:,.0f}"
        whole = float(np.median([sum(past.hourly_rows) for past in days]))
        yield DataFinding(
            check="volume",
            evidence=f"volume: {day.rows:,} rows where {usual[0]:,.0f} are usual; {limits}",
            measured=whole * day.rows / max(usual[0], 1),
            usual=whole,
            impact=_impact(rows, days),
            **HourRange().span(day),
        )


def _is_in_a_few_levels(rows: DayRows, days: Sequence[Profile]) -> bool:
    """Whether much of the traffic is as usual, as when a campaign starts or stops. Lost files thin out every level."""
    covered = np.mean([rows.day.exposure @ past.hourly_rows / sum(past.hourly_rows) for past in days])
    usual_total = covered * np.mean([past.positives + past.negatives for past in days])
    for column in (column for column in rows.columns if column.kind == "category" and rows.day.rows):
        now = ColumnComparison(column, rows.profile, days)
        usual, traffic = covered * now.past_traffic / len(days), now.table.positives + now.table.negatives
        steady = (
            (now.table.rows >= _ENOUGH_ROWS) & (usual < _STEADY_CHANGE * traffic) & (traffic < _STEADY_CHANGE * usual)
        )
        if usual[steady].sum() >= _STEADY_SHARE * usual_total:
            return True
    return False


def _impact(rows: DayRows, days: Sequence[Profile]) -> str:
    ratio = rows.profile.odds / odds_of(days) if rows.day.rows else 1
    return f"Accepting would let models learn this day, whose odds are {ratio - 1:+.0%} from the usual"


def _partial(rows: DayRows, days: Sequence[Profile]) -> Iterator[DataFinding]:
    """Find hours that are nearly empty, where no earlier day was quiet then or an hour to either side."""
    day, counts = rows.day, np.array([past.hourly_rows for past in days], float)
    shares = np.pad(counts / counts.sum(axis=1, keepdims=True), [(0, 0), (1, 1)], "edge")
    shares[:, 25:] = shares[:, 24:25]
    exposure = day.exposure
    volume = max(day.rows / max(shares[:, 1:-1].mean(axis=0) @ exposure, 1e-9), 0.5 * counts.sum(axis=1).min())
    shifted = np.concatenate([shares[:, :-2], shares[:, 1:-1], shares[:, 2:]])
    expected, observed = (
        volume * sum_over_ranges(shifted * exposure).min(axis=0),
        sum_over_ranges(np.array(day.hourly_rows, float)),
    )
    empty = (observed < _EMPTY_SHARE * expected) & (pdtr(observed, expected / 2) < _CHANCE)
    if empty.any():
        worst = np.argmax(np.where(empty, _EMPTY_SHARE * expected - observed, -np.inf))
        run = HourRange.numbered(worst)
        yield DataFinding(
            check="partial",
            evidence=f"partial day: {observed[worst]:,.0f} rows {run.described(day, rows.calendar)}, where earlier "
            f"days predict at least {expected[worst]:,.0f}; the limit is {_EMPTY_SHARE:.0%} of that",
            measured=run.end - run.first,
            impact=_impact(rows, days),
            **run.span(day),
        )


def _duplicates(rows: DayRows, days: Sequence[Profile]) -> Iterator[DataFinding]:
    usual = max(repeated / among for repeated, among in (past.repeats for past in days))
    repeated, among = rows.profile.repeats
    limit = usual + max(_MORE_REPEATS, min(usual, (1 - usual) / 2)) + _SIGMAS * (usual / among) ** 0.5
    if repeated / among > limit and repeated >= _LEAST_REPEATS:
        yield DataFinding(
            check="duplicates",
            evidence=f"duplicates: {repeated / among:.0%} of rows repeat another, where at most {usual:.0%} did "
            f"before; the limit is {limit:.0%}",
            measured=repeated / among,
            usual=usual,
            impact=_impact(rows, days),
            **HourRange().span(rows.day),
        )
