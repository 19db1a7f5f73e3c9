"""Checks on the rate of each level. Ads move a level's rate by themselves, so only a stop or a burst counts."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from adcore.checks.baseline import Baseline, Comparison, level_rates
from adcore.checks.hours import FIRSTS, Counts, Run, over_runs, still_faulty, widened
from adcore.checks.incidents import DataFinding
from adcore.checks.profile import DayRows, odds_of
from adcore.checks.rates import rate_finding
from adcore.compiled import Floats
from adcore.days.day import HOURS
from adcore.features.inputs import Input


class _Fault(NamedTuple):
    """Two factors on a level's odds, which its counts choose between."""

    faulty: float
    healthy: float
    """As far as ads go by themselves."""


_STOP, _BURST = _Fault(0.2, 0.6), _Fault(6.0, 2.0)
_CHANCE = 0.01
"""Of a false alarm on a day, were every tested level as far out as ads go."""
_ENOUGH_POSITIVES = 3
_MOST_SHARE = 0.8
"""A level with more of the rows than this is left to the check on the overall rate."""
_BEYOND_THE_PAST, _PAST_DAYS = 2.0, 7
"""A level must stand out this many times as much as the column's worst did on all but one of so many days."""
_SUSPECT_SIGMAS, _MOST_SUSPECTS = 2.0, 200
"""Only levels whose whole day is this far out are looked at by the hour."""
_PRIOR_POSITIVES = 5
_ROUNDS = 4


def follow_level(rows: DayRows, ongoing: DataFinding) -> DataFinding | None:
    """Return today's finding for the level of an open incident, unless it is back at its usual rate."""
    column, level, usual = Input(ongoing.column or "", "category"), ongoing.level or 0, ongoing.usual or 1
    hourly = Counts.of(rows.by_hour(column, np.array([level]))[:, 0], rows.profile.sampling_rate)
    if not (run := still_faulty(hourly.evidence_of_fault(usual, (ongoing.measured or 0) / usual))):
        return None
    named = column.name, level, rows.shown(column, level)
    finding = rate_finding(rows, run, hourly, np.full(HOURS, usual), usual, "it is not back at the baseline", named)
    # A few rows say little about how far out it is, or even in which direction.
    telling = max(hourly.positives.sum(), usual * hourly.negatives.sum()) >= 2 * _PRIOR_POSITIVES
    return finding if telling else finding.model_copy(update={"measured": ongoing.measured, "impact": ongoing.impact})


def check_levels(rows: DayRows, baseline: Baseline, skipped: Collection[str | None]) -> Iterator[DataFinding]:
    """Columns overlap, so take the one that explains most, and look again without the rows that it names."""
    columns = [column for column in rows.columns if column.kind == "category" and column.name not in skipped]
    days = baseline.days(level_rates)
    for _ in range(_ROUNDS):
        comparisons = [Comparison(column, rows.profile, days) for column in columns]
        tests = sum(np.count_nonzero(each.expected >= _ENOUGH_POSITIVES) for each in comparisons)
        needed = float(np.log(2 * max(tests, 1) / _CHANCE))
        by_column = [list(_faults(rows, each, baseline, needed)) for each in comparisons]
        if not (found := max(by_column, key=lambda each: max((nats for nats, _ in each), default=0), default=[])):
            return
        findings = {finding.level: finding for _, finding in sorted(found, key=lambda each: each[0])}.values()
        yield from findings
        rows = rows.without([finding.scope for finding in findings])


def _faults(rows: DayRows, now: Comparison, baseline: Baseline, needed: float) -> Iterator[tuple[float, DataFinding]]:
    """Yield the findings on one column, each with its evidence in nats."""
    table, today = now.table, now.today
    whole_day = Counts(table.positives, table.negatives, today.sampling_rate)
    changed = [each.finding.level for each in baseline.changes if not each.ended and each.finding.level is not None]
    for fault in (_STOP, _BURST):
        odds = _reference_odds(now, fault, changed)
        before, firsts = _trailing_evidence(now, odds, fault)
        sigmas = whole_day.sigmas(odds * _scale(_rest(now), fault)) * (1 if fault is _BURST else -1)
        possible = (table.positives * np.log(3) if fault is _BURST else odds * table.negatives) + before > needed
        suspect = _testable(now) & possible & ((sigmas > _SUSPECT_SIGMAS) | (before > needed / 2) & (sigmas > 0))
        if not len(
            suspects := np.sort(np.argsort(-np.where(suspect, sigmas, -1))[: min(suspect.sum(), _MOST_SUSPECTS)])
        ):
            continue

        hourly = Counts.of(rows.by_hour(now.column, table.levels[suspects]), today.sampling_rate)
        others = (np.array(today.hourly_positives) - hourly.positives + _PRIOR_POSITIVES) / (
            odds_of(now.days) * (np.array(today.hourly_negatives) - hourly.negatives) + _PRIOR_POSITIVES
        )
        scaled = odds[suspects, None] * _scale(others, fault, _rest(now)[suspects, None])
        runs = over_runs(hourly.log_likelihood_ratio(fault.faulty * scaled, fault.healthy * scaled))
        runs += before[suspects, None] * (FIRSTS == 0)
        if runs.max() <= needed:
            continue
        limit = max(needed, _BEYOND_THE_PAST * _usual_worst(now, baseline, fault))
        for at in np.flatnonzero(runs.max(axis=1) > limit):
            index, run = suspects[at], Run.numbered(np.argmax(runs[at]))
            counts, usual = Counts(hourly.positives[at], hourly.negatives[at], today.sampling_rate), now.odds[index]
            ratio = counts.positives[run.hours].sum() / max(usual * counts.negatives[run.hours].sum(), usual)
            since = firsts[index] if before[index] > 0 and run.first == 0 else None
            named = now.column.name, int(table.levels[index]), rows.shown(now.column, table.levels[index])
            run = widened(run, counts.evidence_of_fault(usual, ratio))
            limits = "the limit for one level is a factor of about 3" + (
                f", and it began on {rows.calendar.day_of(since)}" if since else ""
            )
            finding = rate_finding(rows, run, counts, np.full(HOURS, usual), float(usual), limits, named)
            yield float(runs[at].max()), finding.model_copy(update={"reaches_back_to": since and int(since)})


def _testable(now: Comparison) -> np.ndarray:
    return np.asarray((now.past_traffic > 0) & (now.table.rows <= _MOST_SHARE * now.today.rows))


def _reference_odds(now: Comparison, fault: _Fault, changed: Sequence[int] = ()) -> Floats:
    """Return each level's odds, moved towards the fault by as much as its past leaves them in doubt."""
    error = (now.past_positives + 1) ** -0.5
    if fault is _STOP:
        return np.asarray(now.odds * np.exp(-error))
    # Rising to the usual rate is no burst, unless it ends a change that was accepted.
    floor = np.where(np.isin(now.table.levels, changed), 0, odds_of(now.days) / 2)
    return np.asarray(np.maximum(now.odds * np.exp(2 * error), floor))


def _rest(now: Comparison) -> Floats:
    """Return observed over expected on the familiar levels other than each one."""
    observed, expected = now.table.positives * now.familiar, now.expected * now.familiar
    return np.asarray((observed.sum() - observed + _PRIOR_POSITIVES) / (expected.sum() - expected + _PRIOR_POSITIVES))


def _scale(rest: Floats, fault: _Fault, also: Floats | float = 1.0) -> Floats:
    """A level is at fault only if it is out both against its own past and against the other rows."""
    furthest = np.minimum if fault is _STOP else np.maximum
    return np.asarray(furthest(furthest(rest, also), 1))


def _trailing_evidence(now: Comparison, odds: Floats, fault: _Fault) -> tuple[Floats, np.ndarray]:
    """Return the most evidence that a run of the latest earlier days adds for each level, and when it starts.

    A small level needs several days to show that its positives have stopped.
    """
    days = now.days[: -min(_PAST_DAYS, len(now.days) // 2) - 1 : -1] if fault is _STOP else []
    if not days:
        return np.zeros(len(odds)), np.zeros(len(odds), int)
    rates, ratios = np.array([(day.sampling_rate, day.odds / odds_of(now.days)) for day in days]).T[:, :, None]
    counts, scaled = Counts.of(now.past[:, ::-1][:, : len(days)], rates), odds * _scale(ratios, fault)
    sums = np.cumsum(counts.log_likelihood_ratio(fault.faulty * scaled, fault.healthy * scaled), axis=0)
    return np.maximum(sums.max(axis=0), 0), np.array([day.start for day in days])[sums.argmax(axis=0)]


def _usual_worst(now: Comparison, baseline: Baseline, fault: _Fault) -> float:
    """Return the evidence against the column's worst level on a sound day. Some columns' levels swing by nature."""

    def worst(then: Comparison) -> float:
        odds = _reference_odds(then, fault) * _scale(_rest(then), fault)
        counts = Counts(then.table.positives, then.table.negatives, then.today.sampling_rate)
        return float(
            counts.log_likelihood_ratio(fault.faulty * odds, fault.healthy * odds)[_testable(then)].max(initial=0)
        )

    past = sorted(map(worst, Comparison(now.column, now.today, baseline.latest).earlier(_PAST_DAYS)))
    return past[-2] if len(past) > 3 else max(past, default=0)
