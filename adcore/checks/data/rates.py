"""Checks on the overall rate of positives: in any run of hours, and against a slow slide."""

from collections.abc import Sequence
from itertools import takewhile
from typing import TypeVar

import numpy as np

from adcore.checks.baseline import MAX_DAYS, RECENT_DAYS, Baseline, ColumnComparison, affects_overall_rate, days_since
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

RETURN_RATIO = 1.25
"""Odds within this factor of those from before an accepted change are back at them."""
MAX_STEP_RATIO, _SLIDE = 1.5, 1.3
"""The factors by which healthy odds may differ from the recent days', and for days on end from the older ones'."""
_DAILY_DRIFT, _MOST_DRIFT = 0.008, 0.3
"""In log odds: 20% in four weeks is healthy."""
_BEYOND_THE_PAST = 1.3
"""How much further a run of hours may stray than it did on all earlier days but one."""
_DAY_SIGMAS, _RUN_SIGMAS, _SLIDE_SIGMAS = 3.7, 4.5, 2.0
"""A day has some 300 runs of hours, and positives come in clumps, so a run must be further out by chance."""
_IS_WHOLE_DAY = (RANGE_STARTS == 0) & (RANGE_ENDS == HOURS)
_PRIOR_POSITIVES = 30
"""An hour's odds are drawn towards the whole day's by this many."""
_SLIDE_DAYS, _OLDEST = 3, 35
_STABLE_SHARE, _ENOUGH_SHARE = 0.8, 0.2
"""A column can explain a change if this share of its rows is usually on familiar levels, and this share is today."""


def check_rate(rows: DayRows, baseline: Baseline, ongoing: DataFinding | None) -> DataFinding | None:
    """Find a fault in the overall rate. That of an `ongoing` finding lasts until the rate is nearer the baseline's."""
    today, days = rows.profile, baseline.days(affects_overall_rate)
    if ongoing and ongoing.measured is not None and ongoing.usual:
        odds = _hourly_odds(days) * ongoing.usual / odds_of(days)
        if run := ongoing_fault_range(_hourly(today).evidence_of_fault(odds, ongoing.measured / ongoing.usual)):
            return rate_finding(rows, run, _hourly(today), odds, ongoing.usual, NOT_BACK)
    return _step(rows, baseline) or _slide(rows, baseline)


def _step(rows: DayRows, baseline: Baseline) -> DataFinding | None:
    """Find the worst run of hours whose odds are far from those of the same hours on recent days."""
    today, days = rows.profile, baseline.days(affects_overall_rate)
    hourly, odds = _hourly(today), _hourly_odds(days)
    runs = LabelCounts(sum_over_ranges(hourly.positives), sum_over_ranges(hourly.negatives), today.sampling_rate)
    expected = (sum_over_ranges(hourly.negatives * odds) + 1e-12) / (runs.negatives + 1e-12 / odds_of(days))

    strays = np.sort(np.abs([_log_ratios(day, odds) for day in days]), axis=0)[max(len(days) - 2, 0)]
    known = sum_over_ranges(np.sum([day.hourly_positives for day in days], axis=0)) + _PRIOR_POSITIVES
    margin = np.maximum(_least_margin(today, baseline, days), _BEYOND_THE_PAST * strays) + known**-0.5

    def is_out(odds: Floats) -> np.ndarray:
        sigmas = np.maximum(runs.sigmas(odds * np.exp(margin)), -runs.sigmas(odds / np.exp(margin)))
        return np.asarray(sigmas > np.where(_IS_WHOLE_DAY, _DAY_SIGMAS, _RUN_SIGMAS))

    beyond, last_week = is_out(expected), baseline.week_before(today.date, affects_overall_rate)
    if (
        last_week
        and abs(np.log(weekly := last_week.odds / odds_of(days)))
        > np.log(_SLIDE) + 2 / (last_week.positives + 1) ** 0.5
    ):
        beyond &= is_out(expected * weekly)
    if not beyond.any():
        return None

    worst = np.argmax(np.where(beyond, np.abs(runs.sigmas(expected)), -1))
    ratio = (runs.positives[worst] + 0.5) / (runs.negatives[worst] * expected[worst] + 0.5)
    span = HourRange.numbered(worst).span(rows.day)
    inside = rows.without([Scope(stop=span["start"]), Scope(start=span["stop"])])
    if _follows_from_the_traffic(inside, baseline, days, expected[worst] / odds_of(days), margin[worst]):
        return None
    run = widen_range(HourRange.numbered(worst), hourly.evidence_of_fault(odds, ratio))
    return rate_finding(rows, run, hourly, odds, odds_of(days), f"the limit is a factor of {np.exp(margin[worst]):.2f}")


def _least_margin(today: Profile, baseline: Baseline, days: Sequence[Profile]) -> Floats:
    """Return how far each run's log odds may stray. An accepted change is seen to end sooner than it began."""
    margin = np.full(
        len(RANGE_STARTS), np.log(MAX_STEP_RATIO) + min(_DAILY_DRIFT * days_since(today.date, days), _MOST_DRIFT)
    )
    for change in baseline.changes:
        if change.finding.check == "labels" and not change.ended and (earlier := change.finding.usual):
            way_back, moved = np.log(earlier / odds_of(days)), np.log(today.odds / odds_of(days))
            if abs(moved - way_back) < min(abs(moved), np.log(RETURN_RATIO)):
                margin[_IS_WHOLE_DAY] = min(margin[0], max(abs(way_back) / 2, np.log(_SLIDE) / 2))
    return margin


def _slide(rows: DayRows, baseline: Baseline) -> DataFinding | None:
    """Compare the last few days with those of two to four weeks ago or, in a young baseline, its oldest third."""
    today = rows.profile
    days = [day for day in baseline.days(affects_overall_rate, MAX_DAYS) if (today.date - day.date).days <= _OLDEST]
    if len(days) < 2 * _SLIDE_DAYS - 1:
        return None
    older, latest = days[: max(len(days) - RECENT_DAYS, len(days) // 3, 2)], [*days[1 - _SLIDE_DAYS :], today]
    usual = odds_of(older)
    offsets = np.log([day.odds / usual for day in (*days, today)])
    error = sum(1 / (sum(day.positives for day in part) + 1) for part in (older, latest)) ** 0.5
    # Steps from day to day show this log's own spread, and a slide hardly adds to them.
    margin = np.log(_SLIDE) + _SLIDE_SIGMAS * max(error, 0.7 * float(np.median(np.abs(np.diff(offsets[:-1])))))
    slid = float(np.mean(offsets[-_SLIDE_DAYS:]))
    offsets *= np.sign(slid)
    # A weekend is no slide, so each of the days has to be out.
    if min(abs(slid), offsets[-1], 2 * offsets[-_SLIDE_DAYS:].min()) <= margin:
        return None
    if _follows_from_the_traffic(rows, baseline, older, 1, margin):
        return None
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


def _follows_from_the_traffic(
    rows: DayRows, baseline: Baseline, days: Sequence[Profile], hour_factor: float, margin: float
) -> bool:
    """Whether some column's familiar levels have their usual rates, so that only the mix of levels has changed."""

    def familiar_share(comparison: ColumnComparison) -> float:
        return float(comparison.table.rows[comparison.familiar].sum() / max(comparison.today.rows, 1))

    for column in (column for column in rows.columns if column.kind != "list"):
        now = ColumnComparison(column, rows.profile, days, baseline.changes)
        observed, expected = (each[now.familiar].sum() + 0.5 for each in (now.table.positives, now.expected))
        if familiar_share(now) >= _ENOUGH_SHARE and abs(np.log(observed / expected / hour_factor)) < 0.6 * margin:
            earlier = ColumnComparison(column, rows.profile, baseline.latest).earlier(3)
            if max(map(familiar_share, earlier), default=1) >= _STABLE_SHARE:
                return True
    return False


def _hourly(profile: Profile) -> LabelCounts:
    return LabelCounts(np.array(profile.hourly_positives), np.array(profile.hourly_negatives), profile.sampling_rate)


def _hourly_odds(days: Sequence[Profile]) -> Floats:
    positives, negatives = np.sum([_hourly(day)[:2] for day in days], axis=0)
    return np.asarray((positives + _PRIOR_POSITIVES) / (negatives + _PRIOR_POSITIVES / odds_of(days)))


def _log_ratios(day: Profile, odds: Floats) -> Floats:
    """Return the log of observed over expected for every run, drawn towards 0 where there are few positives."""
    positives, negatives, _ = _hourly(day)
    return np.log(
        (sum_over_ranges(positives) + _PRIOR_POSITIVES) / (sum_over_ranges(negatives * odds) + _PRIOR_POSITIVES)
    )


def rate_finding(
    rows: DayRows,
    run: HourRange,
    hourly: LabelCounts,
    odds: Floats,
    usual: float,
    limit: str,
    level: tuple[Input, int] | None = None,
) -> DataFinding:
    """Word a finding on the rate of all rows, or of a level that is given as its column and hash."""
    positives = float(hourly.positives[run.hours].sum())
    ratio = positives / max(float((hourly.negatives * odds)[run.hours].sum()), usual)
    measured = usual * ratio
    expected = float(((hourly.positives + hourly.negatives) * _rate(odds))[run.hours].sum())
    change = "stop" if not positives else "fall" if ratio < 1 else "spike"
    where = f" where {rows.describe_level(*level)}" if level else ""
    return DataFinding(
        check="level" if level else "labels",
        evidence=f"labels {change}{where}: {positives:,.0f} positives "
        f"{run.described(rows.day, rows.calendar)}, where the traffic predicts {expected:,.0f}; {limit}",
        column=level[0].name if level else None,
        level=level[1] if level else None,
        measured=measured,
        usual=usual,
        error=(positives + 1) ** -0.5,
        impact=describe_bid_impact(_rate(measured) / _rate(usual), "its bids" if level else "bids"),
        **run.span(rows.day),
    )


def _rate(odds: Odds) -> Odds:
    return odds / (1 + odds)
