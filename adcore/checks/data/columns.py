"""Checks on the values of each column: gone, re-coded, swapped with another's, or in another unit."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np

from adcore.checks.baseline import Baseline, ColumnComparison, affects_column, days_since
from adcore.checks.data.hours import HourRange, sum_over_ranges
from adcore.checks.incidents import DataFinding
from adcore.checks.profile import NO_NUMBER, DayRows, Profile, octaves
from adcore.days.contingency import ContingencyTable, add_tables, level_key
from adcore.features.inputs import Input, hash_column
from adcore.store.findings import Check, Finding

_LEAST_FILLED, _LEAST_FAMILIAR, _LEAST_VARIED = 0.55, 0.25, 0.02
"""Shares of what is usual. Higher ones would take a shift in the traffic for a fault."""
_IN_SOME_HOURS = 0.3
"""A run of hours must fall this much further than a day, since each hour has a traffic of its own."""
_NOTABLE_FALL, _STEADY = 0.9, 0.8
"""A column is looked at by the hour if its share has fallen by a tenth, and is usually this high."""
_ENOUGH_ROWS = 200
_RESCALED = 1.6
"""The least factor on a number's typical size that counts as another unit."""
_SWAPPED = 0.25
"""The share of rows by which each of two columns must fit the other's past better than its own."""


def check_columns(rows: DayRows, baseline: Baseline, ongoing: Mapping[object, Finding]) -> Iterator[DataFinding]:
    """Yield at most one finding for each column. `ongoing` has the latest findings of open incidents, by subject."""
    unchanged = []
    for column in rows.columns:
        if not (days := [day for day in baseline.days(affects_column(column)) if column.encoded_name in day.counts]):
            continue
        now = ColumnComparison(column, rows.profile, days)
        if column.kind == "number":
            finding = _gone(rows, now) or _rescaled(rows, now)
        else:
            finding = _gone(rows, now) or _recoded(rows, now, baseline, ongoing.get(("recoded", column.name, None)))
        if finding:
            yield finding
        elif column.kind == "category":
            unchanged.append(now)
    yield from _swapped(rows, unchanged)


def _gone(rows: DayRows, now: ColumnComparison) -> DataFinding | None:
    """Find a column that the files lack, that has no value, or that is stuck on one."""
    column, name = now.column, now.column.name
    if name in now.today.absent and name not in now.days[-1].absent:
        evidence = f"column gone: the files lack {name!r}, which those of {now.days[-1].date} have"
        return _finding(rows, now, "empty", evidence, 0, 1)

    def others(profile: Profile, level: int) -> float:
        table = profile.table(column)
        return float(1 - table.rows[table.levels == level].sum() / max(profile.rows, 1))

    nothing, commonest = _no_value(rows, column), int(now.table.levels[np.argmax(now.table.rows)])
    tests = [(nothing, _LEAST_FILLED, 0.05, "has a value")]
    tests += [(commonest, _LEAST_VARIED, 0.4, "differs from its commonest value")] if column.kind != "list" else []
    for level, least, worth_testing, wording in tests:
        past = [others(day, level) for day in now.days]
        # What is usual is modest: no more than on all days but one, and not far above the latest.
        usual = min(float(np.median(past)), past[-1] / _LEAST_FILLED, *sorted(past)[1:2])
        # A day on a value that is new is for the check on familiar values.
        if usual < worth_testing or (level != nothing and usual == 1):
            continue
        if found := _shortfall(rows, now, np.array([level]), True, others(now.today, level), usual, least * usual):
            run, share = found
            hours = run.described(rows.day, rows.calendar)
            evidence = (
                f"column gone empty: {name!r} {wording} in {share:.0%} of rows {hours}, where {usual:.0%} is usual"
            )
            return _finding(rows, now, "empty", evidence, share, usual, run)
    return None


def _recoded(rows: DayRows, now: ColumnComparison, baseline: Baseline, ongoing: Finding | None) -> DataFinding | None:
    """Find a column whose values are suddenly unfamiliar."""
    nothing = _no_value(rows, now.column)

    def familiar(each: ColumnComparison) -> float:
        """The share of the values. A missing one is always familiar, so it doesn't count."""
        table, missing = each.table, each.table.levels == nothing
        values = max(table.rows.sum(), each.today.rows) - table.rows[missing].sum()
        return float(table.rows[each.familiar & ~missing].sum() / values) if values >= _ENOUGH_ROWS else np.nan

    had_values = not np.isnan(familiar(ColumnComparison(now.column, now.days[-1], now.days)))
    if not (had_values and (share := familiar(now)) < _NOTABLE_FALL):
        return None
    earlier = sorted(
        np.nan_to_num([*map(familiar, ColumnComparison(now.column, now.today, baseline.latest).earlier(3))])
    )
    # Levels come and go, so fewer are familiar the older the baseline is.
    usual = earlier[len(earlier) // 3] ** (1 + days_since(now.today.date, now.days)) if earlier else 0
    limit = _LEAST_FAMILIAR * usual if usual > 0.2 else 0
    if ongoing:
        limit, usual = max(limit, min(2 * (ongoing.measured or 0) + 0.01, _LEAST_FAMILIAR)), ongoing.usual or usual
    levels = now.table.levels[now.familiar | (now.table.levels == nothing)]
    if not (found := _shortfall(rows, now, levels, False, share, usual, limit)):
        return None
    run, share = found
    hours = run.described(rows.day, rows.calendar)
    evidence = f"{share:.0%} of the values of {now.column.name!r} {hours} were seen before"
    return _finding(rows, now, "recoded", f"column re-coded: {evidence}, where {usual:.0%} is usual", share, usual, run)


def _shortfall(
    rows: DayRows, now: ColumnComparison, levels: np.ndarray, inverted: bool, share: float, usual: float, limit: float
) -> tuple[HourRange, float] | None:
    """Return the hours in which the share of rows on some levels, or off them, is under its limit; and that share."""
    today, found = now.today, None
    if share < _NOTABLE_FALL * usual and usual >= _STEADY and now.column.kind != "list":
        seen = np.array([1, today.sampling_rate])
        totals = sum_over_ranges(seen @ np.array([today.hourly_positives, today.hourly_negatives]))
        inside = sum_over_ranges(seen @ rows.by_hour(now.column, levels).sum(axis=1))
        inside = totals - inside if inverted else inside
        is_out = (totals >= _ENOUGH_ROWS) & (inside < _IN_SOME_HOURS * limit * totals)
        # An hour that is only partly at fault still adds to the run.
        lacking = np.where(is_out, _NOTABLE_FALL * usual * totals - inside, 0)
        if lacking.max() > 0:
            # Hours without rows, as a daily log has, join the run.
            worst = np.argmax(lacking / lacking.max() + 1e-12 * sum_over_ranges(np.ones(len(today.hourly_rows))))
            found = HourRange.numbered(worst), max(float(inside[worst] / totals[worst]), 0)
    return found or ((HourRange(), share) if share < limit and usual * today.rows >= _ENOUGH_ROWS else None)


def _rescaled(rows: DayRows, now: ColumnComparison) -> DataFinding | None:
    """Find a number whose typical size has moved, as when its unit changes."""

    def size(profile: Profile) -> tuple[float, float, float]:
        """The mean and the spread of log2 of the numbers' sizes, and how many numbers there are."""
        table = profile.table(now.column)
        table = table.filter(table.levels != NO_NUMBER)
        if not (count := float(table.rows.sum())):
            return 0, 0, 0
        mean = float(octaves(table.levels) @ table.rows / count)
        return mean, float((octaves(table.levels) - mean) ** 2 @ table.rows / count) ** 0.5, count

    mean, spread, count = size(now.today)
    past = np.array([each[0] for each in map(size, now.days) if each[2] >= _ENOUGH_ROWS])
    if count < _ENOUGH_ROWS or not len(past):
        return None
    usual = float(np.median(past))
    strays = np.sort(np.abs(past - usual))[max(len(past) - 2, 0)]
    if strays > spread:  # it is a function of the day, such as the weekday
        return None
    limit = max(np.log2(_RESCALED), 2 * strays) + 3 * spread / count**0.5
    if abs(mean - usual) <= limit:
        return None
    sizes = f"{now.column.name!r} is typically {2**mean:.3g}, where {2**usual:.3g} is usual"
    evidence = f"column rescaled: {sizes}; the limit is a factor of {2**limit:.2f}"
    return _finding(rows, now, "rescaled", evidence, 2**mean, 2**usual)


def _swapped(rows: DayRows, comparisons: Sequence[ColumnComparison]) -> Iterator[DataFinding]:
    """Find two columns that share their values, as small ids do, and have each other's shares of them."""

    def fit(values: ColumnComparison, past: ColumnComparison) -> float:
        """The overlap of one column's values today with another's on earlier days."""
        table = rows.day.tables[values.column.name].without_rare()
        levels = hash_column(table.texts.fill_null(""), level_key(past.column, rows.inputs))
        return _overlap(table._replace(levels=levels), add_tables(day.table(past.column) for day in past.days[-3:]))

    own = {each.column: fit(each, each) for each in comparisons}
    for first, second in combinations((each for each in comparisons if own[each.column] < 1 - _SWAPPED), 2):
        if all(fit(a, b) > own[a.column] + _SWAPPED for a, b in ((first, second), (second, first))):
            for now, other in ((first, second), (second, first)):
                evidence = f"columns swapped: the values of {now.column.name!r} are those of {other.column.name!r}"
                yield _finding(rows, now, "recoded", evidence, 0, 1)


def _overlap(table: ContingencyTable, past: ContingencyTable) -> float:
    now, then = (each.positives + each.negatives for each in (table, past))
    if not (now.sum() and then.sum()):
        return 1.0
    return float(np.minimum(now / now.sum(), np.append(then, 0)[past.indices_of(table.levels)] / then.sum()).sum())


def _no_value(rows: DayRows, column: Input) -> int:
    return NO_NUMBER if column.kind == "number" else int(level_key(column, rows.inputs)[1])


def _finding(
    rows: DayRows,
    now: ColumnComparison,
    check: Check,
    evidence: str,
    measured: float,
    usual: float,
    run: HourRange | None = None,
) -> DataFinding:
    """Return a finding on a column, with the size of the column's effects as its impact."""
    last = ColumnComparison(now.column, now.days[-1], now.days)
    effects = np.log(last.odds) - np.average(np.log(last.odds), weights=last.table.rows)
    effect = np.expm1(np.average(np.abs(effects), weights=last.table.rows))
    return DataFinding(
        check=check,
        evidence=evidence,
        column=now.column.name,
        measured=measured,
        usual=usual,
        impact=f"Accepting would learn the column afresh, and it moves a typical bid by about {effect:.0%}",
        **(run or HourRange()).span(rows.day),
    )
