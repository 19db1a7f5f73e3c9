"""The data checks on the rate of each level of the categorical columns.

Ads move a level's rate by themselves, so only three faults count: a steep fall or a burst in some hours, and a stop
that may take days to show. Evidence is the log-likelihood ratio, in nats, of a faulty factor on the level's odds
against the furthest healthy factor. A finding needs `min_nats` = log(2 × levels tested / false-alarm rate), where the 2
is for the two directions. Arrays are by level, in the order of the column's table for today, and then by hour or range
of hours.
"""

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

_FALSE_ALARM_RATE = 0.01
"""The probability of a false alarm on a day, were every tested level as far out as ads go.

Higher flags chance; lower misses small levels' faults.
"""
_MIN_EXPECTED_POSITIVES = 3
"""The expected positives that a level needs to count as a test.

Fewer raise the evidence that every level needs; more undercount the tests.
"""
_MAX_LEVEL_SHARE = 0.8
"""A level with more of the rows than this is left to the check on the overall rate.

Higher leaves too few other rows to compare with; lower blames all rows for a large level's fault.
"""
_PAST_EVIDENCE_FACTOR = 2.0
"""How many times the evidence against the column's worst level on a sound day a finding needs.

Lower flags columns whose levels swing by nature; higher misses their faults.
"""
_PAST_DAYS = 7
"""How many earlier days show a column's usual swings, and how far a stop reaches back.

More are slower; fewer miss a small level's stop.
"""
_SUSPECT_SIGMAS = 2.0
"""How far out a level's whole day must be for it to be looked at by the hour.

Lower takes more passes over the rows; higher misses short faults.
"""
_MAX_SUSPECTS = 200
"""The most levels of a column that are looked at by the hour. More take memory and time; fewer miss faults."""
_PRIOR_POSITIVES = 5
"""The pseudo-count of positives that shrinks the other rows' observed over expected towards 1.

More hides a move that all rows share; less leaves the ratio noisy.
"""
_MIN_SWING_POSITIVES = 100
"""The expected positives that an hour needs to show a level's swings.

With fewer a swing is mostly chance, which the evidence allows for already; more leave swings unmeasured.
"""
_MIN_SWING_STEPS = 20
"""The fewest hour-to-hour steps that swings are measured from. Fewer let a fault set the spread; more leave it at 0."""
_MAX_ROUNDS = 4
"""The most rounds of the check, each of which reports one column. More are slower; fewer miss separate faults."""
_LIMIT_TEXT = "the limit for one level is a factor of about 3"


class _Fault(NamedTuple):
    """A kind of fault, as two rival factors on a level's odds: the faulty factor, and the furthest healthy one."""

    faulty: float
    healthy: float
    """The factor that ads reach by themselves."""

    @property
    def is_burst(self) -> bool:
        return self.faulty > 1

    def evidence(self, counts: LabelCounts, odds: Floats) -> Floats:
        """Return the nats by which the counts favour the faulty factor on these odds over the healthy factor."""
        return counts.log_likelihood_ratio(self.faulty * odds, self.healthy * odds)

    def furthest(self, ratio: Floats, other: Floats | float = 1.0) -> Floats:
        """Return whichever of `ratio`, `other` and 1 is furthest in the fault's direction.

        A level must be out against both its past and the other rows.
        """
        furthest = np.maximum if self.is_burst else np.minimum
        return np.asarray(furthest(furthest(ratio, other), 1))


_FALL = _Fault(0.2, 0.6)
_STOP = _Fault(0.03, 0.6)
_BURST = _Fault(5.0, 2.0)
"""The three faults. Factors nearer 1 flag what ads do by themselves; factors further out miss partial faults."""


class _ScoredFinding(NamedTuple):
    """A finding on a level, with its evidence in nats."""

    nats: float
    finding: DataFinding


def follow_level(rows: DayRows, ongoing: DataFinding) -> DataFinding | None:
    """Return today's finding for the level of an open incident, unless it is back at its usual rate."""
    column, level, usual = Input(ongoing.column or "", "category"), ongoing.level or 0, ongoing.usual or 1
    hourly = _hourly_counts(rows, column, level)
    if not (hour_range := ongoing_fault_range(hourly.evidence_of_fault(usual, (ongoing.measured or 0) / usual))):
        return None
    finding = rate_finding(rows, hour_range, hourly, np.full(HOURS, usual), usual, NOT_BACK, (column, level))
    # A few rows say little about how far out it is, or even in which direction.
    is_clear = max(hourly.positives.sum(), usual * hourly.negatives.sum()) >= 2 * _PRIOR_POSITIVES
    return finding if is_clear else finding.model_copy(update={"measured": ongoing.measured, "impact": ongoing.impact})


def check_levels(rows: DayRows, baseline: Baseline, skipped: Collection[str | None]) -> Iterator[DataFinding]:
    """Yield findings for the categorical levels whose positives have fallen steeply, stopped or burst.

    Columns overlap, so each round reports the column with the strongest evidence, and the next looks again without the
    rows of its findings. Columns named in `skipped` aren't tested.
    """
    columns = [column for column in rows.columns if column.kind == "category" and column.name not in skipped]
    days = baseline.days(affects_level_rates)
    for _ in range(_MAX_ROUNDS):
        comparisons = [ColumnComparison(column, rows.profile, days) for column in columns]
        tests = sum(np.count_nonzero(comparison.expected >= _MIN_EXPECTED_POSITIVES) for comparison in comparisons)
        min_nats = float(np.log(2 * max(tests, 1) / _FALSE_ALARM_RATE))
        by_column = [_check_column(rows, comparison, baseline, min_nats) for comparison in comparisons]
        if not any(by_column):
            return
        worst = max(filter(None, by_column), key=lambda found: found[-1].nats)
        findings = {result.finding.level: result.finding for result in worst}.values()
        yield from findings
        rows = rows.without([finding.scope for finding in findings])


def _check_column(
    rows: DayRows, comparison: ColumnComparison, baseline: Baseline, min_nats: float
) -> list[_ScoredFinding]:
    """Return the findings on one column's levels that exceed its usual swings, the strongest evidence last."""
    changed = [
        change.finding.level for change in baseline.changes if not change.ended and change.finding.level is not None
    ]
    suspected = {
        _FALL: list(_find_hourly_faults(rows, comparison, _FALL, changed, min_nats)),
        _BURST: list(_find_hourly_faults(rows, comparison, _BURST, changed, min_nats)),
        _STOP: list(_find_stops(rows, comparison, min_nats)),
    }
    limits = {
        fault: _PAST_EVIDENCE_FACTOR * _usual_worst_evidence(comparison, baseline, fault)
        for fault in suspected
        if suspected[fault]
    }
    found = (suspect for fault, limit in limits.items() for suspect in suspected[fault] if suspect.nats > limit)
    return sorted(found, key=lambda suspect: suspect.nats)


def _find_hourly_faults(
    rows: DayRows, comparison: ColumnComparison, fault: _Fault, changed: Sequence[int], min_nats: float
) -> Iterator[_ScoredFinding]:
    """Yield a finding for each level that has the fault in some range of today's hours.

    `changed` has the levels with an accepted change.
    """
    today, odds, rest = comparison.today, _cautious_odds(comparison, fault, changed), _other_levels_ratio(comparison)
    sigmas = _daily_counts(comparison).sigmas(odds * fault.furthest(rest)) * (1 if fault.is_burst else -1)
    has_enough = (comparison.table.positives if fault.is_burst else odds * comparison.table.negatives) > min_nats
    suspects = np.flatnonzero(_testable(comparison, fault) & has_enough & (sigmas > _SUSPECT_SIGMAS))
    suspects = np.sort(suspects[np.argsort(-sigmas[suspects])[:_MAX_SUSPECTS]])
    if not len(suspects):
        return
    hourly = LabelCounts.of(rows.by_hour(comparison.column, comparison.table.levels[suspects]), today.sampling_rate)
    others_expected = odds_of(comparison.days) * (today.hourly_negatives - hourly.negatives)
    others = (today.hourly_positives - hourly.positives + _PRIOR_POSITIVES) / (others_expected + _PRIOR_POSITIVES)
    usual = odds[suspects, None] * fault.furthest(others, rest[suspects, None])
    range_nats = sum_over_ranges(fault.evidence(hourly, usual))
    range_nats *= _beyond_hourly_swings(hourly.positives, usual * hourly.negatives, min_nats)
    for index in np.flatnonzero(range_nats.max(axis=1) > min_nats):
        finding = _level_finding(
            rows, comparison, suspects[index], HourRange.numbered(np.argmax(range_nats[index])), _LIMIT_TEXT
        )
        yield _ScoredFinding(float(range_nats[index].max()), finding)


def _beyond_hourly_swings(positives: Floats, expected: Floats, min_nats: float) -> np.ndarray:
    """Return a mask, by level and range of hours, of where the rate is further out than these levels swing by the hour.

    With millions of rows chance excuses nothing, yet an ad's mix of sites and users still changes with each hour.
    """
    is_known = expected >= _MIN_SWING_POSITIVES
    steps = np.diff(np.log((positives + 0.5) / (expected + 0.5)))[is_known[:, 1:] & is_known[:, :-1]]
    # A fault adds just two steps. The median step is about one standard deviation of an hour.
    spread = np.median(np.abs(steps)) if len(steps) >= _MIN_SWING_STEPS else 0
    ratios = np.log((sum_over_ranges(positives) + 0.5) / (sum_over_ranges(expected) + 0.5))
    hours = sum_over_ranges(expected) ** 2 / (sum_over_ranges(expected**2) + 1e-9)
    # `hours` is a range's effective number of hours, and log(HOURS) allows for picking the worst range.
    return np.asarray(hours * ratios**2 / 2 >= (min_nats + np.log(HOURS)) * spread**2)


def _find_stops(rows: DayRows, comparison: ColumnComparison, min_nats: float) -> Iterator[_ScoredFinding]:
    """Yield a finding for each level whose positives have stopped, today and maybe on the days before.

    A small level needs several days to show a stop.
    """
    latest = min(_PAST_DAYS, len(comparison.days) // 2)
    before = ColumnComparison(comparison.column, comparison.today, comparison.days[: len(comparison.days) - latest])
    odds, days = _cautious_odds(before, _STOP), [comparison.today, *comparison.days[::-1][:latest]]
    evidence = [_STOP.evidence(_daily_counts(comparison), odds * _STOP.furthest(_other_levels_ratio(comparison)))]
    for back, day in enumerate(days[1:], 1):
        scale = min(day.odds / odds_of(before.days), 1)
        evidence.append(_STOP.evidence(LabelCounts.of(comparison.past[:, -back], day.sampling_rate), odds * scale))
    totals = np.cumsum(evidence, axis=0)
    for index in np.flatnonzero(
        _testable(before, _STOP) & (evidence[0] > 0) & (totals.max(axis=0) > min_nats)
    ).tolist():
        first = days[int(np.argmax(totals[:, index]))]
        limit = _LIMIT_TEXT if first is comparison.today else f"it has had next to none since {first.date}"
        finding = _level_finding(rows, before, index, HourRange(), limit).model_copy(
            update={"reaches_back_to": first.start}
        )
        yield _ScoredFinding(float(totals[:, index].max()), finding)


def _level_finding(
    rows: DayRows, comparison: ColumnComparison, index: int, hour_range: HourRange, limit: str
) -> DataFinding:
    """Return the finding for the level at `index`, widening its hours over any others that don't look sound."""
    level, usual = int(comparison.table.levels[index]), float(comparison.odds[index])
    hourly = _hourly_counts(rows, comparison.column, level)
    ratio = hourly.positives[hour_range.hours].sum() / (usual * max(hourly.negatives[hour_range.hours].sum(), 1))
    hour_range = widen_range(hour_range, hourly.evidence_of_fault(usual, ratio))
    return rate_finding(rows, hour_range, hourly, np.full(HOURS, usual), usual, limit, (comparison.column, level))


def _usual_worst_evidence(comparison: ColumnComparison, baseline: Baseline, fault: _Fault) -> float:
    """Return the evidence of the fault that the column's worst level reaches on sound days.

    Some columns' levels swing by nature.
    """

    def worst(earlier: ColumnComparison) -> float:
        odds = _cautious_odds(earlier, fault) * fault.furthest(_other_levels_ratio(earlier))
        return float(fault.evidence(_daily_counts(earlier), odds)[_testable(earlier, fault)].max(initial=0))

    past = sorted(
        map(worst, ColumnComparison(comparison.column, comparison.today, baseline.latest).earlier(_PAST_DAYS))
    )
    # Given enough days, pass over the worst, so that one odd day doesn't raise the limit.
    return past[-2] if len(past) > 3 else max(past, default=0)


def _cautious_odds(comparison: ColumnComparison, fault: _Fault, changed: Sequence[int] = ()) -> Floats:
    """Return each level's past odds, moved in the fault's direction by their uncertainty."""
    # One standard error down, or two up. The 0.2 and the 1 set the odds of a level without a past: a ninth of the
    # overall odds, or seven times them.
    if not fault.is_burst:
        return np.asarray(comparison.odds * np.exp(-(comparison.past_scarcer_label(0.2) ** -0.5)))
    # Rising to the usual rate is no burst, hence the floor of half the overall odds, unless it ends an accepted change.
    floor = np.where(np.isin(comparison.table.levels, changed), 0, odds_of(comparison.days) / 2)
    return np.asarray(np.maximum(comparison.odds * np.exp(2 * comparison.past_scarcer_label(1) ** -0.5), floor))


def _other_levels_ratio(comparison: ColumnComparison) -> Floats:
    """Return, for each level, today's observed over expected positives on all the other familiar levels."""
    observed, expected = comparison.table.positives * comparison.familiar, comparison.expected * comparison.familiar
    return np.asarray((observed.sum() - observed + _PRIOR_POSITIVES) / (expected.sum() - expected + _PRIOR_POSITIVES))


def _testable(comparison: ColumnComparison, fault: _Fault) -> np.ndarray:
    """Return a mask of the levels to test for the fault: no dominant level, and for a fall no new level.

    A new level may have any rate but next to none, or a vast one.
    """
    return np.asarray(
        ((comparison.past_traffic > 0) | (fault != _FALL))
        & (comparison.table.rows <= _MAX_LEVEL_SHARE * comparison.today.rows)
    )


def _daily_counts(comparison: ColumnComparison) -> LabelCounts:
    """Return today's positives and negatives for each of the column's levels."""
    return LabelCounts(comparison.table.positives, comparison.table.negatives, comparison.today.sampling_rate)


def _hourly_counts(rows: DayRows, column: Input, level: int) -> LabelCounts:
    """Return one level's positives and negatives for each hour of the day."""
    return LabelCounts.of(rows.by_hour(column, np.array([level]))[:, 0], rows.profile.sampling_rate)
