"""The data checks on the overall rate of positives: a step in any range of hours, and a slow slide over days.

Rates are compared as odds, the positives per negative of the traffic, and margins are in log odds. Arrays are by hour
or by range of hours, as in `hours`. Half a count is added to counts whose ratio or log is taken, and 1/√positives is
the standard error of log odds.
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import TypeVar

import numpy as np

from adcore.checks.baseline import (
    MAX_DAYS,
    RECENT_DAYS,
    Baseline,
    ColumnComparison,
    affects_overall_rate,
    days_since,
    share_of_day,
)
from adcore.checks.data.hours import (
    RANGE_ENDS,
    RANGE_STARTS,
    HourRange,
    LabelCounts,
    ongoing_fault_range,
    sum_over_ranges,
    widen_range,
)
from adcore.checks.incidents import DataFinding
from adcore.checks.profile import DayRows, Profile, odds_of
from adcore.checks.scope import Scope
from adcore.compiled import Floats
from adcore.days.day import HOURS
from adcore.features.inputs import Input
from adcore.store.findings import describe_bid_impact

Odds = TypeVar("Odds", float, Floats)

NOT_BACK = "it is not back at the baseline"
"""What a message says in place of a limit, for a fault that goes on."""

RETURN_RATIO = 1.25
"""Odds within this factor of those from before an accepted change are back at them.

Higher takes a new fault for the change's end; lower makes the end need an accept.
"""
MAX_STEP_RATIO = 1.5
"""The factor by which healthy odds may differ from the recent days'.

Lower flags ordinary swings; higher misses the loss of some of the positives.
"""
_MAX_SLIDE_RATIO = 1.3
"""The factor by which healthy odds may differ, for days on end, from the older days'.

Lower flags seasonal drift; higher lets a slow loss of positives become the norm.
"""
_DAILY_DRIFT = 0.008
"""What each day of the baseline's age adds to the margin: 20% in four weeks is healthy.

Less flags drift after an outage; more misses faults then.
"""
_MAX_DRIFT = 0.3
"""The most that age adds to the margin. Less flags drift after a long outage; more lets a lasting fault pass."""
_PAST_DEVIATION_FACTOR = 1.3
"""How many times as far a range of hours may stray as it did on all earlier days but one.

Lower flags volatile logs; higher misses their faults.
"""
_DAY_SIGMAS = 3.7
"""The standard deviations by which a whole day must be beyond the margin. Fewer flag chance; more miss faults."""
_RANGE_SIGMAS = 4.5
"""The standard deviations by which a range of hours must be beyond the margin, with the same trade-off.

A day has some 300 ranges, and positives come in clumps, so a range gets further out by chance than a day.
"""
_SLIDE_SIGMAS = 2.0
"""The standard deviations that the margin for a slide adds. Fewer flag noisy logs; more notice a slide later."""
_IS_WHOLE_DAY = (RANGE_STARTS == 0) & (RANGE_ENDS == HOURS)
"""A mask, by range of hours, of the range that is the whole day."""
_PRIOR_POSITIVES = 30
"""The pseudo-count of positives that shrinks an hour's odds towards the whole day's.

More flattens the daily cycle; less leaves quiet hours' odds noisy.
"""
_SLIDE_DAYS = 3
"""The days in a row that must be out for a slide. Fewer flag weekends; more notice a slide later."""
_MAX_SLIDE_AGE = 35
"""The age in days of the oldest day that a slide is measured from.

Higher flags healthy drift; lower misses slow slides.
"""
_MIN_USUAL_FAMILIAR_SHARE = 0.8
"""The share of a column's rows that must usually be on familiar levels for its mix to explain a change.

Lower lets ids that turn over excuse a fault; higher flags a new mix of campaigns.
"""
_MIN_FAMILIAR_SHARE = 0.2
"""The share of a column's rows that must be on familiar levels today for its mix to explain a change.

Lower lets a few rows excuse a fault; higher flags the launch of a large campaign.
"""


def check_rate(rows: DayRows, baseline: Baseline, ongoing: DataFinding | None) -> DataFinding | None:
    """Return a finding if the day's overall rate of positives has stepped or slid from the baseline's, or None.

    The fault of an `ongoing` finding lasts until the rate is nearer the baseline's than the fault's.
    """
    today, days = rows.profile, baseline.days(affects_overall_rate)
    if ongoing and ongoing.measured is not None and ongoing.usual:
        odds = _hourly_odds(days) * ongoing.usual / odds_of(days)
        if hour_range := ongoing_fault_range(
            _hourly_counts(today).evidence_of_fault(odds, ongoing.measured / ongoing.usual)
        ):
            return rate_finding(rows, hour_range, _hourly_counts(today), odds, ongoing.usual, NOT_BACK)
    return _check_step(rows, baseline) or _check_slide(rows, baseline)


def is_shared_by(others: DayRows, baseline: Baseline, overall: DataFinding) -> bool:
    """Return whether some of the rows, perhaps too few to show it alone, lean towards a fault in the overall rate."""
    inside = others.without([Scope(stop=overall.start), Scope(start=overall.stop)]).profile
    odds, ratio = _hourly_odds(baseline.days(affects_overall_rate)), (overall.measured or 0) / (overall.usual or 1)
    return bool(_hourly_counts(inside).evidence_of_fault(odds, ratio).sum() >= 0)


def _check_step(rows: DayRows, baseline: Baseline) -> DataFinding | None:
    """Return a finding for the worst range of hours whose odds are far from those hours' on recent days, or None."""
    today, days = rows.profile, baseline.days(affects_overall_rate)
    hourly, odds = _hourly_counts(today), _hourly_odds(days)
    ranges = LabelCounts(sum_over_ranges(hourly.positives), sum_over_ranges(hourly.negatives), today.sampling_rate)
    expected = (sum_over_ranges(hourly.negatives * odds) + 1e-12) / (ranges.negatives + 1e-12 / odds_of(days))

    # The second largest of the earlier days' deviations, so that one odd day doesn't widen the margin.
    past_deviation = np.sort(np.abs([_log_ratios(day, odds) for day in days]), axis=0)[max(len(days) - 2, 0)]
    past_positives = sum_over_ranges(np.sum([day.hourly_positives for day in days], axis=0)) + _PRIOR_POSITIVES
    margin = (
        np.maximum(_min_margins(today, baseline, days), _PAST_DEVIATION_FACTOR * past_deviation) + past_positives**-0.5
    )

    def is_out(odds: Floats) -> np.ndarray:
        sigmas = np.maximum(ranges.sigmas(odds * np.exp(margin)), -ranges.sigmas(odds / np.exp(margin)))
        return np.asarray(sigmas > np.where(_IS_WHOLE_DAY, _DAY_SIGMAS, _RANGE_SIGMAS))

    # If last week's day was out too, by two standard errors beyond a slide, the hours must also be out against it.
    beyond, last_week = is_out(expected), baseline.week_before(today.date, affects_overall_rate)
    if (
        last_week
        and abs(np.log(weekly := last_week.odds / odds_of(days)))
        > np.log(_MAX_SLIDE_RATIO) + 2 / (last_week.positives + 1) ** 0.5
    ):
        beyond &= is_out(expected * weekly)
    if not beyond.any():
        return None

    worst = np.argmax(np.where(beyond, np.abs(ranges.sigmas(expected)), -1))
    ratio = (ranges.positives[worst] + 0.5) / (ranges.negatives[worst] * expected[worst] + 0.5)
    span = HourRange.numbered(worst).span(rows.day)
    inside = rows.without([Scope(stop=span["start"]), Scope(start=span["stop"])])
    if _is_explained_by_mix(inside, baseline, days, expected[worst] / odds_of(days), margin[worst]):
        return None
    hour_range = widen_range(HourRange.numbered(worst), hourly.evidence_of_fault(odds, ratio))
    return rate_finding(
        rows, hour_range, hourly, odds, odds_of(days), f"the limit is a factor of {np.exp(margin[worst]):.2f}"
    )


def _min_margins(today: Profile, baseline: Baseline, days: Sequence[Profile]) -> Floats:
    """Return the smallest margin in log odds for each range of hours.

    The whole day's is narrower when the rate is back where it was before an accepted change, so that the change's end
    is seen.
    """
    margin = np.full(
        len(RANGE_STARTS), np.log(MAX_STEP_RATIO) + min(_DAILY_DRIFT * days_since(today.date, days), _MAX_DRIFT)
    )
    for change in baseline.changes:
        if change.finding.check == "labels" and not change.ended and (earlier := change.finding.usual):
            way_back, moved = np.log(earlier / odds_of(days)), np.log(today.odds / odds_of(days))
            if abs(moved - way_back) < min(abs(moved), np.log(RETURN_RATIO)):
                # Halfway back is enough, but never less than half the margin of a slide.
                margin[_IS_WHOLE_DAY] = min(margin[0], max(abs(way_back) / 2, np.log(_MAX_SLIDE_RATIO) / 2))
    return margin


def _check_slide(rows: DayRows, baseline: Baseline) -> DataFinding | None:
    """Return a finding if the last few days' odds are far from those of two to four weeks ago, or None.

    In a young baseline, its oldest third stands in for those weeks.
    """
    today = rows.profile
    days = [
        day for day in baseline.days(affects_overall_rate, MAX_DAYS) if (today.date - day.date).days <= _MAX_SLIDE_AGE
    ]
    if len(days) < 2 * _SLIDE_DAYS - 1:
        return None
    older, latest = days[: max(len(days) - RECENT_DAYS, len(days) // 3, 2)], [*days[1 - _SLIDE_DAYS :], today]
    usual = odds_of(older)
    offsets = np.log([day.odds / usual for day in (*days, today)])
    if share_of_day(today, days) < 1:  # its hours may have a rate of their own
        offsets[-1] -= np.log(
            (_hourly_odds(days) @ today.hourly_negatives + 0.5) / (odds_of(days) * today.negatives + 0.5)
        )
    error = sum(1 / (sum(day.positives for day in period) + 1) for period in (older, latest)) ** 0.5
    # Steps from day to day show this log's own spread, and a slide hardly adds to them.
    # A step has the noise of two days, hence 0.7, which is about 1/√2.
    margin = np.log(_MAX_SLIDE_RATIO) + _SLIDE_SIGMAS * max(
        error, 0.7 * float(np.median(np.abs(np.diff(offsets[:-1]))))
    )
    slid = float(np.mean(offsets[-_SLIDE_DAYS:]))
    offsets *= np.sign(slid)
    # A weekend is no slide, so each of the days has to be out by half the margin.
    if min(abs(slid), offsets[-1], 2 * offsets[-_SLIDE_DAYS:].min()) <= margin:
        return None
    if _is_explained_by_mix(rows, baseline, older, 1, margin):
        return None
    # The slide began with the first of the days in a row that are out by a third of the margin.
    slipping = sum(1 for _ in takewhile(lambda offset: offset > margin / 3, offsets[::-1]))
    first = [*days, today][-slipping]
    return DataFinding(
        check="labels",
        evidence=f"labels slide: since {first.date} the rate has gone to {_rate(today.odds):.3%}, from "
        f"{_rate(usual):.3%} on {older[0].date} to {older[-1].date}; the limit is a factor of {np.exp(margin):.2f}",
        measured=today.odds,
        usual=usual,
        error=(today.positives + 1) ** -0.5,
        impact=describe_bid_impact(_rate(today.odds) / _rate(usual)),
        reaches_back_to=first.start,
        **HourRange().span(rows.day),
    )


def _is_explained_by_mix(
    rows: DayRows, baseline: Baseline, days: Sequence[Profile], hour_factor: float, margin: float
) -> bool:
    """Return whether some column's familiar levels have their usual rates, so that only the mix of levels has changed.

    `hour_factor` is the usual odds of the rows' hours over the whole day's.
    """

    def familiar_share(comparison: ColumnComparison) -> float:
        return float(comparison.table.rows[comparison.familiar].sum() / max(comparison.today.rows, 1))

    for column in (column for column in rows.columns if column.kind != "list"):
        current = ColumnComparison(column, rows.profile, days, baseline.changes)
        observed, expected = (
            counts[current.familiar].sum() + 0.5 for counts in (current.table.positives, current.expected)
        )
        # The familiar levels must be well inside the margin, at 0.6 of it, and not just under it.
        if (
            familiar_share(current) >= _MIN_FAMILIAR_SHARE
            and abs(np.log(observed / expected / hour_factor)) < 0.6 * margin
        ):
            earlier = ColumnComparison(column, rows.profile, baseline.latest).earlier(3)
            if max(map(familiar_share, earlier), default=1) >= _MIN_USUAL_FAMILIAR_SHARE:
                return True
    return False


def daily_swing(days: Sequence[Profile]) -> float:
    """Return the log of the factor between the days' odds in their best hour and in their worst."""
    return float(np.ptp(np.log(_hourly_odds(days)))) if days else 0.0


def _hourly_counts(profile: Profile) -> LabelCounts:
    """Return a profile's positives and negatives by hour."""
    return LabelCounts(np.array(profile.hourly_positives), np.array(profile.hourly_negatives), profile.sampling_rate)


def _hourly_odds(days: Sequence[Profile]) -> Floats:
    """Return the days' pooled odds for each hour, shrunk towards their overall odds."""
    positives, negatives = np.sum([_hourly_counts(day)[:2] for day in days], axis=0)
    return np.asarray((positives + _PRIOR_POSITIVES) / (negatives + _PRIOR_POSITIVES / odds_of(days)))


def _log_ratios(day: Profile, odds: Floats) -> Floats:
    """Return the log of observed over expected positives by range of hours, shrunk towards 0 where they are few."""
    positives, negatives, _ = _hourly_counts(day)
    return np.log(
        (sum_over_ranges(positives) + _PRIOR_POSITIVES) / (sum_over_ranges(negatives * odds) + _PRIOR_POSITIVES)
    )


def rate_finding(
    rows: DayRows,
    hour_range: HourRange,
    hourly: LabelCounts,
    odds: Floats,
    usual: float,
    limit: str,
    level: tuple[Input, int] | None = None,
) -> DataFinding:
    """Return the finding for a rate that is off in some hours: of all rows, or of a `level` given as column and hash.

    `odds` are the expected odds by hour, `usual` the baseline's odds over a day, and `limit` the message's last clause.
    """
    positives = float(hourly.positives[hour_range.hours].sum())
    ratio = positives / max(float((hourly.negatives * odds)[hour_range.hours].sum()), usual)
    measured = usual * ratio
    expected = float(((hourly.positives + hourly.negatives) * _rate(odds))[hour_range.hours].sum())
    change = "stop" if not positives else "fall" if ratio < 1 else "spike"
    where = f" where {rows.describe_level(*level)}" if level else ""
    return DataFinding(
        check="level" if level else "labels",
        evidence=f"labels {change}{where}: {positives:,.0f} positives "
        f"{hour_range.described(rows.day, rows.calendar)}, where the traffic predicts {expected:,.0f}; {limit}",
        column=level[0].name if level else None,
        level=level[1] if level else None,
        measured=measured,
        usual=usual,
        error=(positives + 1) ** -0.5,
        impact=describe_bid_impact(_rate(measured) / _rate(usual), "its bids" if level else "bids"),
        **hour_range.span(rows.day),
    )


def _rate(odds: Odds) -> Odds:
    """Convert odds to a probability."""
    return odds / (1 + odds)
