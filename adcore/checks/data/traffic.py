"""The data checks on how many rows a day has: its volume, nearly empty hours, and duplicates."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import pdtr

from adcore.checks.baseline import Baseline, ColumnComparison, affects_traffic, days_since
from adcore.checks.data.hours import HourRange, sum_over_ranges
from adcore.checks.incidents import DataFinding
from adcore.checks.profile import DayRows, Profile, odds_of

_MAX_VOLUME_RATIO = 1.65
"""The factor by which a day's rows may differ from the usual.

Lower flags weekends and budgets; higher misses the loss of half of a day's files, or a second copy.
"""
_MIN_VOLUME_SHARE = 0.1
"""The share of a whole day's rows by which a day's first hours must be off, besides that factor.

Lower flags the swings of the small hours; higher is slower to find lost or doubled files.
"""
_DAILY_GROWTH = 1.01
"""The factor by which the limit on volume widens for each day of the baseline's age.

Lower flags growth during an outage; higher misses faults after one.
"""
_MAX_GROWTH = 1.5
"""The most that age widens the limit on volume. Lower flags growth over a long outage; higher excuses any volume."""
_EMPTY_SHARE = 0.2
"""Hours with under this share of their expected rows are missing. Higher flags quiet hours; lower misses gaps."""
_FALSE_ALARM_RATE = 1e-5
"""The Poisson probability below which nearly empty hours aren't chance.

Higher flags small logs; lower misses their gaps.
"""
_SIGMAS = 4
"""The standard errors by which the limits on volume and duplicates widen. Fewer flag small logs; more miss faults."""
_MIN_REPEAT_RISE = 0.1
"""The smallest rise in the share of repeated rows that counts. Lower flags retries; higher misses a copied file."""
_MIN_REPEATS = 10
"""The fewest repeated rows that count. Fewer flag coincidences in tiny logs; more miss their duplicates."""
_MAX_STEADY_RATIO = 1.25
"""A level is steady if its traffic is within this factor of the usual.

Higher excuses lost files; lower finds no steady level in a healthy log.
"""
_MIN_STEADY_SHARE = 0.3
"""A change in volume is the budgets' doing if steady levels have this share of the usual traffic.

Lower excuses lost files; higher flags a large campaign's start or stop.
"""
_MIN_LEVEL_ROWS = 100
"""The rows that a level needs to count as steady. With fewer it may be so by chance; more ignore small campaigns."""


def check_traffic(rows: DayRows, baseline: Baseline, has_open_volume_incident: bool) -> Iterator[DataFinding]:
    """Yield findings on the day's row counts: nearly empty hours or else an unusual volume, and duplicates.

    While a volume incident is open, the limit doesn't widen with the baseline's age.
    """
    days = baseline.days(affects_traffic)
    growth = 1 if has_open_volume_incident else min(_DAILY_GROWTH ** days_since(rows.day.date, days), _MAX_GROWTH)
    last_week = baseline.week_before(rows.day.date, affects_traffic)
    yield from list(_check_partial_day(rows, days)) or _check_volume(rows, days, last_week, _MAX_VOLUME_RATIO * growth)
    yield from _check_duplicates(rows, days) if rows.day.rows else ()


def _check_volume(
    rows: DayRows, days: Sequence[Profile], last_week: Profile | None, limit: float
) -> Iterator[DataFinding]:
    """Yield a finding if the day's rows are beyond a factor of `limit` from both the median and last week's day.

    Without last week's day, the volume of any baseline day counts as usual.
    """
    day = rows.day
    volumes = [float(day.exposure @ past.hourly_rows) for past in days]
    usual = [float(np.median(volumes)), *([float(day.exposure @ last_week.hourly_rows)] if last_week else volumes)]
    low, high = min(usual) / limit, max(usual) * limit
    low, high = low - _SIGMAS * low**0.5, high + _SIGMAS * (high + 1) ** 0.5
    whole = float(np.median([sum(past.hourly_rows) for past in days]))
    low, high = min(low, usual[0] - _MIN_VOLUME_SHARE * whole), max(high, usual[0] + _MIN_VOLUME_SHARE * whole)
    if not low <= day.rows <= high and not _has_steady_levels(rows, days):
        limits = f"the limits are {max(low, 0):,.0f} and {high:,.0f}"
        yield DataFinding(
            check="volume",
            evidence=f"volume: {day.rows:,} rows where {usual[0]:,.0f} are usual; {limits}",
            measured=whole * day.rows / max(usual[0], 1),
            usual=whole,
            impact=_describe_impact(rows, days),
            **HourRange().span(day),
        )


def _has_steady_levels(rows: DayRows, days: Sequence[Profile]) -> bool:
    """Return whether much of the traffic is as usual, by the levels of some column.

    That is so when a campaign starts or stops, whereas lost files thin out every level.
    """
    covered = np.mean([rows.day.exposure @ past.hourly_rows / sum(past.hourly_rows) for past in days])
    usual_total = covered * np.mean([past.positives + past.negatives for past in days])
    for column in (column for column in rows.columns if column.kind == "category" and rows.day.rows):
        comparison = ColumnComparison(column, rows.profile, days)
        usual, traffic = (
            covered * comparison.past_traffic / len(days),
            comparison.table.positives + comparison.table.negatives,
        )
        steady = (
            (comparison.table.rows >= _MIN_LEVEL_ROWS)
            & (usual < _MAX_STEADY_RATIO * traffic)
            & (traffic < _MAX_STEADY_RATIO * usual)
        )
        if usual[steady].sum() >= _MIN_STEADY_SHARE * usual_total:
            return True
    return False


def _describe_impact(rows: DayRows, days: Sequence[Profile]) -> str:
    """Return the sentence on what accepting a traffic finding would do, with the day's odds against the usual."""
    ratio = rows.profile.odds / odds_of(days) if rows.day.rows else 1
    return f"Accepting would let models learn these rows. The day's odds are {ratio - 1:+.0%} from the usual"


def _check_partial_day(rows: DayRows, days: Sequence[Profile]) -> Iterator[DataFinding]:
    """Yield a finding for the worst nearly empty range of hours, unless an earlier day was quiet around then."""
    day, counts = rows.day, np.array([past.hourly_rows for past in days], float)
    shares = np.pad(counts / counts.sum(axis=1, keepdims=True), [(0, 0), (1, 1)], "edge")
    # Hours past the 24th, which only a change of the clocks gives, take the share of the 24th.
    shares[:, 25:] = shares[:, 24:25]
    exposure = day.exposure
    # The whole day's volume as its rows imply, but at least half of the quietest earlier day's.
    volume = max(day.rows / max(shares[:, 1:-1].mean(axis=0) @ exposure, 1e-9), 0.5 * counts.sum(axis=1).min())
    shifted = np.concatenate([shares[:, :-2], shares[:, 1:-1], shares[:, 2:]])
    expected, observed = (
        volume * sum_over_ranges(shifted * exposure).min(axis=0),
        sum_over_ranges(np.array(day.hourly_rows, float)),
    )
    # The hours must be too empty for chance even if only half as many rows were due.
    empty = (observed < _EMPTY_SHARE * expected) & (pdtr(observed, expected / 2) < _FALSE_ALARM_RATE)
    if empty.any():
        worst = np.argmax(np.where(empty, _EMPTY_SHARE * expected - observed, -np.inf))
        hour_range = HourRange.numbered(worst)
        yield DataFinding(
            check="partial",
            evidence=f"partial day: {observed[worst]:,.0f} rows {hour_range.described(day, rows.calendar)}, where "
            f"earlier days predict at least {expected[worst]:,.0f}; the limit is {_EMPTY_SHARE:.0%} of that",
            measured=hour_range.end - hour_range.first,
            impact=_describe_impact(rows, days),
            **hour_range.span(day),
        )


def _check_duplicates(rows: DayRows, days: Sequence[Profile]) -> Iterator[DataFinding]:
    """Yield a finding if a clearly larger share of the day's rows repeat another than on any baseline day."""
    usual = max(repeated / among for repeated, among in (past.repeats for past in days))
    repeated, among = rows.profile.repeats
    # A share that is usually high may double, or go halfway to 1 if that is less.
    limit = usual + max(_MIN_REPEAT_RISE, min(usual, (1 - usual) / 2)) + _SIGMAS * (usual / among) ** 0.5
    if repeated / among > limit and repeated >= _MIN_REPEATS:
        yield DataFinding(
            check="duplicates",
            evidence=f"duplicates: {repeated / among:.0%} of rows repeat another, where at most {usual:.0%} did "
            f"before; the limit is {limit:.0%}",
            measured=repeated / among,
            usual=usual,
            impact=_describe_impact(rows, days),
            **HourRange().span(rows.day),
        )
