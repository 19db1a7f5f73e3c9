"""Checks on the rate of each level. Ads move a level's rate by themselves, so only a stop or a burst counts."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from adcore.checks.baseline import Baseline, ColumnComparison, affects_level_rates
from adcore.checks.data.hours import HourRange, LabelCounts, ongoing_fault_range, sum_over_ranges, widen_range
from adcore.checks.data.rates import NOT_BACK, rate_finding
from adcore.checks.incidents import DataFinding
from adcore.checks.profile import DayRows, odds_of
from adcore.compiled import Floats
from adcore.days.day import HOURS
from adcore.features.inputs import Input

_CHANCE = 0.01
"""Of a false alarm on a day, were every tested level as far out as ads go."""
_ENOUGH_POSITIVES = 3
"""A level that expects fewer isn't counted as a test."""
_MOST_SHARE = 0.8
"""A level with more of the rows than this is left to the check on the overall rate."""
_BEYOND_THE_PAST, _PAST_DAYS = 2.0, 7
"""A level must stand out this many times as much as the column's worst did on all but one of so many days."""
_SUSPECT_SIGMAS, _MOST_SUSPECTS = 2.0, 200
"""To save passes over the rows, only levels whose whole day is this far out are looked at by the hour."""
_PRIOR_POSITIVES = 5
_POSITIVES_TO_SHOW_A_SWING, _ENOUGH_STEPS = 100, 20
"""In an hour with fewer positives a swing is mostly chance, which the evidence allows for already."""
_MOST_COLUMNS = 4
_LIMIT = "the limit for one level is a factor of about 3"


class _Fault(NamedTuple):
    """Two factors on a level's odds, which its counts choose between."""

    faulty: float
    healthy: float
    """As far as ads go by themselves."""

    @property
    def is_burst(self) -> bool:
        return self.faulty > 1

    def evidence(self, counts: LabelCounts, odds: Floats) -> Floats:
        return counts.log_likelihood_ratio(self.faulty * odds, self.healthy * odds)

    def furthest(self, ratio: Floats, other: Floats | float = 1.0) -> Floats:
        """Return the factor furthest in its direction. A level must be out against its past and the other rows."""
        furthest = np.maximum if self.is_burst else np.minimum
        return np.asarray(furthest(furthest(ratio, other), 1))


_FALL, _STOP, _BURST = _Fault(0.2, 0.6), _Fault(0.03, 0.6), _Fault(5.0, 2.0)


class _Found(NamedTuple):
    nats: float
    finding: DataFinding


def follow_level(rows: DayRows, ongoing: DataFinding) -> DataFinding | None:
    """Return today's finding for the level of an open incident, unless it is back at its usual rate."""
    column, level, usual = Input(ongoing.column or "", "category"), ongoing.level or 0, ongoing.usual or 1
    hourly = _by_hour(rows, column, level)
    if not (run := ongoing_fault_range(hourly.evidence_of_fault(usual, (ongoing.measured or 0) / usual))):
        return None
    finding = rate_finding(rows, run, hourly, np.full(HOURS, usual), usual, NOT_BACK, (column, level))
    # A few rows say little about how far out it is, or even in which direction.
    is_clear = max(hourly.positives.sum(), usual * hourly.negatives.sum()) >= 2 * _PRIOR_POSITIVES
    return finding if is_clear else finding.model_copy(update={"measured": ongoing.measured, "impact": ongoing.impact})


def check_levels(rows: DayRows, baseline: Baseline, skipped: Collection[str | None]) -> Iterator[DataFinding]:
    """Columns overlap, so take the one that explains most, and look again without the rows that it names."""
    columns = [column for column in rows.columns if column.kind == "category" and column.name not in skipped]
    days = baseline.days(affects_level_rates)
    for _ in range(_MOST_COLUMNS):
        comparisons = [ColumnComparison(column, rows.profile, days) for column in columns]
        tests = sum(np.count_nonzero(each.expected >= _ENOUGH_POSITIVES) for each in comparisons)
        needed = float(np.log(2 * max(tests, 1) / _CHANCE))
        by_column = [_check_column(rows, each, baseline, needed) for each in comparisons]
        if not any(by_column):
            return
        worst = max(filter(None, by_column), key=lambda found: found[-1].nats)
        findings = {each.finding.level: each.finding for each in worst}.values()
        yield from findings
        rows = rows.without([finding.scope for finding in findings])


def _check_column(rows: DayRows, now: ColumnComparison, baseline: Baseline, needed: float) -> list[_Found]:
    """Return the findings on one column, the surest last."""
    changed = [each.finding.level for each in baseline.changes if not each.ended and each.finding.level is not None]
    suspected = {
        _FALL: list(_in_some_hours(rows, now, _FALL, changed, needed)),
        _BURST: list(_in_some_hours(rows, now, _BURST, changed, needed)),
        _STOP: list(_for_some_days(rows, now, needed)),
    }
    limits = {fault: _BEYOND_THE_PAST * _usual_worst(now, baseline, fault) for fault in suspected if suspected[fault]}
    found = (each for fault, limit in limits.items() for each in suspected[fault] if each.nats > limit)
    return sorted(found, key=lambda each: each.nats)


def _in_some_hours(
    rows: DayRows, now: ColumnComparison, fault: _Fault, changed: Sequence[int], needed: float
) -> Iterator[_Found]:
    """Yield the levels that have the fault in some run of today's hours."""
    today, odds, rest = now.today, _cautious_odds(now, fault, changed), _rest(now)
    sigmas = _whole_day(now).sigmas(odds * fault.furthest(rest)) * (1 if fault.is_burst else -1)
    has_enough = (now.table.positives if fault.is_burst else odds * now.table.negatives) > needed
    suspects = np.flatnonzero(_testable(now, fault) & has_enough & (sigmas > _SUSPECT_SIGMAS))
    suspects = np.sort(suspects[np.argsort(-sigmas[suspects])[:_MOST_SUSPECTS]])
    if not len(suspects):
        return
    hourly = LabelCounts.of(rows.by_hour(now.column, now.table.levels[suspects]), today.sampling_rate)
    others_expected = odds_of(now.days) * (today.hourly_negatives - hourly.negatives)
    others = (today.hourly_positives - hourly.positives + _PRIOR_POSITIVES) / (others_expected + _PRIOR_POSITIVES)
    usual = odds[suspects, None] * fault.furthest(others, rest[suspects, None])
    runs = sum_over_ranges(fault.evidence(hourly, usual))
    runs *= _beyond_hourly_swings(hourly.positives, usual * hourly.negatives, needed)
    for at in np.flatnonzero(runs.max(axis=1) > needed):
        finding = _finding(rows, now, suspects[at], HourRange.numbered(np.argmax(runs[at])), _LIMIT)
        yield _Found(float(runs[at].max()), finding)


def _beyond_hourly_swings(positives: Floats, expected: Floats, needed: float) -> np.ndarray:
    """Return a mask of each level's runs that are further out than these levels swing from hour to hour.

    With millions of rows chance excuses nothing, yet an ad's mix of sites and users still changes with each hour.
    """
    is_known = expected >= _POSITIVES_TO_SHOW_A_SWING
    steps = np.diff(np.log((positives + 0.5) / (expected + 0.5)))[is_known[:, 1:] & is_known[:, :-1]]
    # A fault adds just two steps. The median step is about one standard deviation of an hour.
    spread = np.median(np.abs(steps)) if len(steps) >= _ENOUGH_STEPS else 0
    ratios = np.log((sum_over_ranges(positives) + 0.5) / (sum_over_ranges(expected) + 0.5))
    hours = sum_over_ranges(expected) ** 2 / (sum_over_ranges(expected**2) + 1e-9)
    return np.asarray(hours * ratios**2 / 2 >= (needed + np.log(HOURS)) * spread**2)


def _for_some_days(rows: DayRows, now: ColumnComparison, needed: float) -> Iterator[_Found]:
    """Yield the levels whose positives have stopped today and maybe earlier. A small one needs days to show it."""
    latest = min(_PAST_DAYS, len(now.days) // 2)
    before = ColumnComparison(now.column, now.today, now.days[: len(now.days) - latest])
    odds, days = _cautious_odds(before, _STOP), [now.today, *now.days[::-1][:latest]]
    evidence = [_STOP.evidence(_whole_day(now), odds * _STOP.furthest(_rest(now)))]
    for back, day in enumerate(days[1:], 1):
        scale = min(day.odds / odds_of(before.days), 1)
        evidence.append(_STOP.evidence(LabelCounts.of(now.past[:, -back], day.sampling_rate), odds * scale))
    totals = np.cumsum(evidence, axis=0)
    for index in np.flatnonzero(_testable(before, _STOP) & (evidence[0] > 0) & (totals.max(axis=0) > needed)).tolist():
        first = days[int(np.argmax(totals[:, index]))]
        limit = _LIMIT if first is now.today else f"it has had next to none since {first.date}"
        finding = _finding(rows, before, index, HourRange(), limit).model_copy(update={"reaches_back_to": first.start})
        yield _Found(float(totals[:, index].max()), finding)


def _finding(rows: DayRows, now: ColumnComparison, index: int, run: HourRange, limit: str) -> DataFinding:
    level, usual = int(now.table.levels[index]), float(now.odds[index])
    hourly = _by_hour(rows, now.column, level)
    ratio = hourly.positives[run.hours].sum() / (usual * max(hourly.negatives[run.hours].sum(), 1))
    run = widen_range(run, hourly.evidence_of_fault(usual, ratio))
    return rate_finding(rows, run, hourly, np.full(HOURS, usual), usual, limit, (now.column, level))


def _usual_worst(now: ColumnComparison, baseline: Baseline, fault: _Fault) -> float:
    """Return the evidence against the column's worst level on a sound day. Some columns' levels swing by nature."""

    def worst(then: ColumnComparison) -> float:
        odds = _cautious_odds(then, fault) * fault.furthest(_rest(then))
        return float(fault.evidence(_whole_day(then), odds)[_testable(then, fault)].max(initial=0))

    past = sorted(map(worst, ColumnComparison(now.column, now.today, baseline.latest).earlier(_PAST_DAYS)))
    return past[-2] if len(past) > 3 else max(past, default=0)


def _cautious_odds(now: ColumnComparison, fault: _Fault, changed: Sequence[int] = ()) -> Floats:
    """Return each level's odds, moved towards the fault by as much as its past leaves them in doubt."""
    # Without a past, that is a ninth of the overall odds, or seven times them.
    if not fault.is_burst:
        return np.asarray(now.odds * np.exp(-((now.past_positives + 0.2) ** -0.5)))
    # Rising to the usual rate is no burst, unless it ends a change that was accepted.
    floor = np.where(np.isin(now.table.levels, changed), 0, odds_of(now.days) / 2)
    return np.asarray(np.maximum(now.odds * np.exp(2 * (now.past_positives + 1) ** -0.5), floor))


def _rest(now: ColumnComparison) -> Floats:
    """Return observed over expected on the familiar levels other than each one."""
    observed, expected = now.table.positives * now.familiar, now.expected * now.familiar
    return np.asarray((observed.sum() - observed + _PRIOR_POSITIVES) / (expected.sum() - expected + _PRIOR_POSITIVES))


def _testable(now: ColumnComparison, fault: _Fault) -> np.ndarray:
    """Return a mask of the levels to test. A new one may have any rate but next to none, or a vast one."""
    return np.asarray(((now.past_traffic > 0) | (fault != _FALL)) & (now.table.rows <= _MOST_SHARE * now.today.rows))


def _whole_day(now: ColumnComparison) -> LabelCounts:
    return LabelCounts(now.table.positives, now.table.negatives, now.today.sampling_rate)


def _by_hour(rows: DayRows, column: Input, level: int) -> LabelCounts:
    return LabelCounts.of(rows.by_hour(column, np.array([level]))[:, 0], rows.profile.sampling_rate)
