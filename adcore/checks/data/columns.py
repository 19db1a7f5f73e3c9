"""The data checks on each column's values: gone empty, re-coded, swapped with another's, or in another unit.

A familiar level is one that the baseline knows, as `ColumnComparison.familiar` defines it.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np

from adcore.checks.baseline import Baseline, ColumnComparison, affects_column, days_since, share_of_day
from adcore.checks.data.hours import HourRange, sum_over_ranges
from adcore.checks.incidents import DataFinding
from adcore.checks.profile import NO_NUMBER, DayRows, Profile, octaves
from adcore.days.contingency import ContingencyTable, add_tables, level_key
from adcore.features.inputs import Input, hash_column
from adcore.store.findings import Check, Finding

_MIN_FILLED = 0.55
"""The fraction of its usual share of rows with a value under which a column is empty.

Higher takes a shift in the traffic for a fault; lower misses a column that some sources have dropped.
"""
_MIN_FAMILIAR = 0.25
"""The fraction of its usual share of familiar values under which a column is re-coded.

Higher takes new campaigns for a fault; lower misses a partial re-coding.
"""
_MIN_VARIED = 0.02
"""The fraction of its usual share of rows off the commonest value under which a column is stuck.

Higher takes a dominant campaign for a fault; lower misses a nearly constant column.
"""
_HOURLY_LIMIT_FACTOR = 0.3
"""The factor on a day's limit that gives the limit for a range of hours.

Each hour has a traffic of its own, so higher flags sound hours; lower misses short faults.
"""
_EARLY_SHARE = 0.25
"""The share of its usual rows until which a day so far has the wider limits of a range of hours.

Lower flags the traffic of the small hours; higher is slower to find a mild fault.
"""
_NOTABLE_FALL = 0.9
"""A share is looked into once it is under this fraction of the usual.

Higher takes more passes over the rows; lower misses faults of a few hours.
"""
_MIN_STEADY_SHARE = 0.8
"""The usual share that a column needs to be looked at by the hour.

Lower flags columns whose share follows the time of day; higher misses short faults.
"""
_MIN_ROWS = 200
"""The fewest rows that a share or a mean is taken from. Fewer flag chance; more leave small logs unchecked."""
_MIN_RESCALE_RATIO = 1.6
"""The smallest factor on a number's geometric mean that counts as another unit.

Lower flags moving prices; higher misses a doubling.
"""
_MIN_SWAP_GAIN = 0.25
"""The share of rows by which each of two columns must fit the other's past better than its own.

Lower flags alike columns that drift; higher misses their swap.
"""


def check_columns(rows: DayRows, baseline: Baseline, ongoing: Mapping[object, Finding]) -> Iterator[DataFinding]:
    """Yield a finding for each column that has gone empty, or been re-coded, rescaled or swapped with another.

    `ongoing` has the latest findings of open incidents, by subject.
    """
    unchanged = []
    for column in rows.columns:
        if not (days := [day for day in baseline.days(affects_column(column)) if column.encoded_name in day.counts]):
            continue
        comparison = ColumnComparison(column, rows.profile, days)
        if column.kind == "number":
            finding = _check_empty(rows, comparison) or _check_rescaled(rows, comparison)
        else:
            finding = _check_empty(rows, comparison) or _check_recoded(
                rows, comparison, baseline, ongoing.get(("recoded", column.name, None))
            )
        if finding:
            yield finding
        elif column.kind == "category":
            unchanged.append(comparison)
    yield from _check_swapped(rows, unchanged)


def _check_empty(rows: DayRows, comparison: ColumnComparison) -> DataFinding | None:
    """Return a finding if the files lack the column, it mostly has no value, or it is stuck on one value; else None."""
    column, name = comparison.column, comparison.column.name
    if name in comparison.today.absent and name not in comparison.days[-1].absent:
        evidence = f"column gone: the files lack {name!r}, which those of {comparison.days[-1].date} have"
        return _column_finding(rows, comparison, "empty", evidence, 0, 1)

    def share_off_level(profile: Profile, level: int) -> float:
        table = profile.table(column)
        return float(1 - table.rows[table.levels == level].sum() / max(profile.rows, 1))

    missing_level, commonest = (
        _missing_value_level(rows, column),
        int(comparison.table.levels[np.argmax(comparison.table.rows)]),
    )
    # Each test has a level, the fraction of the usual share that must be off that level, the usual share under which
    # the column is too sparse or too constant to test, and its wording.
    tests = [(missing_level, _MIN_FILLED, 0.05, "has a value")]
    tests += [(commonest, _MIN_VARIED, 0.4, "differs from its commonest value")] if column.kind != "list" else []
    for level, min_fraction, min_usual, wording in tests:
        past = [share_off_level(day, level) for day in comparison.days]
        # What is usual is modest: no more than on all days but one, and not far above the latest.
        usual = min(float(np.median(past)), past[-1] / _MIN_FILLED, *sorted(past)[1:2])
        # A day that is stuck on a new value is left to the check for re-coding.
        if usual < min_usual or (level != missing_level and usual == 1):
            continue
        if found := _find_shortfall(
            rows,
            comparison,
            np.array([level]),
            True,
            share_off_level(comparison.today, level),
            usual,
            min_fraction * usual,
        ):
            hour_range, share = found
            hours = hour_range.described(rows.day, rows.calendar)
            evidence = (
                f"column gone empty: {name!r} {wording} in {share:.0%} of rows {hours}, where {usual:.0%} is usual"
            )
            return _column_finding(rows, comparison, "empty", evidence, share, usual, hour_range)
    return None


def _check_recoded(
    rows: DayRows, comparison: ColumnComparison, baseline: Baseline, ongoing: Finding | None
) -> DataFinding | None:
    """Return a finding if far fewer of the column's values are familiar than usual, or None."""
    missing_level = _missing_value_level(rows, comparison.column)

    def familiar_share(compared: ColumnComparison) -> float:
        """Return the share of the values that are familiar. A missing value always is, so it doesn't count."""
        table, missing = compared.table, compared.table.levels == missing_level
        values = max(table.rows.sum(), compared.today.rows) - table.rows[missing].sum()
        return float(table.rows[compared.familiar & ~missing].sum() / values) if values >= _MIN_ROWS else np.nan

    had_values = not np.isnan(familiar_share(ColumnComparison(comparison.column, comparison.days[-1], comparison.days)))
    if not (had_values and (share := familiar_share(comparison)) < _NOTABLE_FALL):
        return None
    earlier = sorted(
        np.nan_to_num(
            [*map(familiar_share, ColumnComparison(comparison.column, comparison.today, baseline.latest).earlier(3))]
        )
    )
    # Levels come and go, so fewer are familiar the older the baseline is. Start from a typical recent day's share.
    usual = earlier[len(earlier) // 3] ** (1 + days_since(comparison.today.date, comparison.days)) if earlier else 0
    # A column whose values are usually under a fifth familiar, such as an id, isn't tested.
    limit = _MIN_FAMILIAR * usual if usual > 0.2 else 0
    if ongoing:
        # An open incident goes on until the share is clearly above the fault's: twice that, plus a point.
        limit, usual = max(limit, min(2 * (ongoing.measured or 0) + 0.01, _MIN_FAMILIAR)), ongoing.usual or usual
    levels = comparison.table.levels[comparison.familiar | (comparison.table.levels == missing_level)]
    if not (found := _find_shortfall(rows, comparison, levels, False, share, usual, limit)):
        return None
    hour_range, share = found
    hours = hour_range.described(rows.day, rows.calendar)
    evidence = f"{share:.0%} of the values of {comparison.column.name!r} {hours} were seen before"
    return _column_finding(
        rows,
        comparison,
        "recoded",
        f"column re-coded: {evidence}, where {usual:.0%} is usual",
        share,
        usual,
        hour_range,
    )


def _find_shortfall(
    rows: DayRows,
    comparison: ColumnComparison,
    levels: np.ndarray,
    inverted: bool,
    share: float,
    usual: float,
    limit: float,
) -> tuple[HourRange, float] | None:
    """Return the hours in which a share of the rows is under its limit, and the share in those hours; or None.

    The share is that of the rows on `levels` or, if `inverted`, off them. `share` is its value over the whole day.
    """
    today, found = comparison.today, None
    if share < _NOTABLE_FALL * usual and usual >= _MIN_STEADY_SHARE and comparison.column.kind != "list":
        seen = np.array([1, today.sampling_rate])
        totals = sum_over_ranges(seen @ np.array([today.hourly_positives, today.hourly_negatives]))
        inside = sum_over_ranges(seen @ rows.by_hour(comparison.column, levels).sum(axis=1))
        inside = totals - inside if inverted else inside
        is_out = (totals >= _MIN_ROWS) & (inside < _HOURLY_LIMIT_FACTOR * limit * totals)
        # An hour that is only partly at fault still adds to the range.
        lacking = np.where(is_out, _NOTABLE_FALL * usual * totals - inside, 0)
        if lacking.max() > 0:
            # The tiny term breaks ties, so that hours without rows, as a daily log has, join the range.
            worst = np.argmax(lacking / lacking.max() + 1e-12 * sum_over_ranges(np.ones(len(today.hourly_rows))))
            found = HourRange.numbered(worst), max(float(inside[worst] / totals[worst]), 0)
    limit *= _HOURLY_LIMIT_FACTOR if _is_early(comparison) else 1
    return found or ((HourRange(), share) if share < limit and usual * today.rows >= _MIN_ROWS else None)


def _is_early(comparison: ColumnComparison) -> bool:
    """Return whether the day has only its first hours so far, whose traffic may be unlike a whole day's."""
    return share_of_day(comparison.today, comparison.days) < _EARLY_SHARE


def _check_rescaled(rows: DayRows, comparison: ColumnComparison) -> DataFinding | None:
    """Return a finding if a numeric column's geometric mean has moved, as when its unit changes; else None."""

    def log_moments(profile: Profile) -> tuple[float, float, float]:
        """Return the mean and standard deviation of log2 of the numbers' magnitudes, and their count."""
        table = profile.table(comparison.column)
        table = table.filter(table.levels != NO_NUMBER)
        if not (count := float(table.rows.sum())):
            return 0, 0, 0
        mean = float(octaves(table.levels) @ table.rows / count)
        return mean, float((octaves(table.levels) - mean) ** 2 @ table.rows / count) ** 0.5, count

    mean, spread, count = log_moments(comparison.today)
    past = np.array([moments[0] for moments in map(log_moments, comparison.days) if moments[2] >= _MIN_ROWS])
    if count < _MIN_ROWS or not len(past):
        return None
    usual = float(np.median(past))
    # The second largest of the earlier days' deviations, so that one odd day doesn't widen the limit.
    past_deviation = np.sort(np.abs(past - usual))[max(len(past) - 2, 0)]
    if past_deviation > spread:  # it is a function of the day, such as the weekday
        return None
    # At least twice the past deviation, plus three standard errors of today's mean.
    limit = max(np.log2(_MIN_RESCALE_RATIO), 2 * past_deviation) + 3 * spread / count**0.5
    limit *= 2 if _is_early(comparison) else 1
    if abs(mean - usual) <= limit:
        return None
    sizes = f"{comparison.column.name!r} is typically {2**mean:.3g}, where {2**usual:.3g} is usual"
    evidence = f"column rescaled: {sizes}; the limit is a factor of {2**limit:.2f}"
    return _column_finding(rows, comparison, "rescaled", evidence, 2**mean, 2**usual)


def _check_swapped(rows: DayRows, comparisons: Sequence[ColumnComparison]) -> Iterator[DataFinding]:
    """Yield a finding for both of any two columns whose values today fit each other's past better than their own.

    This catches columns that share their values, as small ids do, and so don't look re-coded.
    """

    def fit(values: Input, past: Input) -> float:
        """Return the overlap of one column's values today with another's on earlier days."""
        levels = hash_column(today[values].texts.fill_null(""), level_key(past, rows.inputs))
        return _overlap(today[values]._replace(levels=levels), earlier[past])

    by_column = {comparison.column: comparison for comparison in comparisons}
    today = {column: rows.day.tables[column.name].without_rare() for column in by_column}
    earlier = {column: add_tables(day.table(column) for day in each.days[-3:]) for column, each in by_column.items()}
    own = {column: fit(column, column) for column in by_column}
    for first, second in combinations((column for column in own if own[column] < 1 - _MIN_SWAP_GAIN), 2):
        if all(fit(a, b) > own[a] + _MIN_SWAP_GAIN for a, b in ((first, second), (second, first))):
            for swapped, other in ((first, second), (second, first)):
                evidence = f"columns swapped: the values of {swapped.name!r} are those of {other.name!r}"
                yield _column_finding(rows, by_column[swapped], "recoded", evidence, 0, 1)


def _overlap(table: ContingencyTable, past: ContingencyTable) -> float:
    """Return the share of traffic that two tables' level distributions have in common, or 1 if either is empty."""
    traffic, past_traffic = (counts.positives + counts.negatives for counts in (table, past))
    if not (traffic.sum() and past_traffic.sum()):
        return 1.0
    return float(
        np.minimum(
            traffic / traffic.sum(), np.append(past_traffic, 0)[past.indices_of(table.levels)] / past_traffic.sum()
        ).sum()
    )


def _missing_value_level(rows: DayRows, column: Input) -> int:
    """Return the level that stands for a missing value in this column."""
    return NO_NUMBER if column.kind == "number" else int(level_key(column, rows.inputs)[1])


def _column_finding(
    rows: DayRows,
    comparison: ColumnComparison,
    check: Check,
    evidence: str,
    measured: float,
    usual: float,
    hour_range: HourRange | None = None,
) -> DataFinding:
    """Return a finding on a column, with the size of the column's effects as its impact."""
    last = ColumnComparison(comparison.column, comparison.days[-1], comparison.days)
    effects = np.log(last.odds) - np.average(np.log(last.odds), weights=last.table.rows)
    effect = np.expm1(np.average(np.abs(effects), weights=last.table.rows))
    return DataFinding(
        check=check,
        evidence=evidence,
        column=comparison.column.name,
        measured=measured,
        usual=usual,
        impact=f"Accepting would learn the column afresh, and it moves a typical bid by about {effect:.0%}",
        **(hour_range or HourRange()).span(rows.day),
    )
