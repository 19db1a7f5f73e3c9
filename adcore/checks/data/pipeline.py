"""Running all the data checks on one day, in the order in which one finding can explain another."""

from collections.abc import Iterable, Mapping, Sequence

from adcore.checks.baseline import Baseline
from adcore.checks.data.aggregation import check_aggregation
from adcore.checks.data.association import check_leaks, check_lift, check_moved_positives, is_overwrite
from adcore.checks.data.columns import check_columns
from adcore.checks.data.levels import check_levels, follow_level
from adcore.checks.data.rates import check_rate, is_shared_by
from adcore.checks.data.traffic import check_traffic
from adcore.checks.incidents import DataFinding
from adcore.checks.profile import DayRows
from adcore.checks.scope import Scope

_MAX_PASSES = 6
"""The most passes over a day, each without the rows found so far. More are slower; fewer miss separate faults."""


def run_data_checks(rows: DayRows, baseline: Baseline | None, ongoing: Sequence[DataFinding] = ()) -> list[DataFinding]:
    """Run the data checks on a day, and return their findings.

    Without a baseline, only the checks for counts and leaks run. `ongoing` has the latest finding of each open incident
    that the day has the rows to test.
    """
    by_subject: dict[object, DataFinding] = {finding.subject: finding for finding in ongoing}
    findings = list(check_aggregation(rows.day, ("counts", None, None) in by_subject))
    if not baseline:
        return [*findings, *check_leaks(rows, by_subject)] if rows.day.rows else []
    findings += check_traffic(rows, baseline, ("volume", None, None) in by_subject)
    # A check finds its worst range of hours. There may be others, so look again at the rows that are left.
    for _ in range(_MAX_PASSES):
        found = _check_columns_and_labels(rows, baseline, by_subject) if rows.day.rows and rows.profile.rows else []
        findings += found
        if all(finding.level is not None for finding in found):
            break
        rows, by_subject = rows.without([finding.scope for finding in found]), {}
    return findings


def _check_columns_and_labels(
    rows: DayRows, baseline: Baseline, ongoing: Mapping[object, DataFinding]
) -> list[DataFinding]:
    """Run one pass of the checks on columns, levels, leaks, the overall rate and lift, and return their findings."""
    findings = list(check_columns(rows, baseline, ongoing))
    # A fault in one level is set aside, so that the other rows are judged without it.
    findings += filter(None, (follow_level(rows, finding) for finding in ongoing.values() if finding.check == "level"))
    if not (rows := rows.without(level_scopes(findings))).profile.rows:
        return findings
    leaks, ongoing_rate = list(check_leaks(rows, ongoing)), ongoing.get(("labels", None, None))
    # These must be found before the check on levels takes them for bursts.
    overwrites = (leak for leak in leaks if leak.subject in ongoing or is_overwrite(leak, rows, baseline))
    for finding in (*check_moved_positives(rows, baseline), *overwrites):
        findings += [] if finding.column in _faulty_columns(findings) else [finding]
    if in_levels := _faults_of_levels(rows, baseline, _faulty_columns(findings), ongoing_rate):
        findings, rows = findings + in_levels, rows.without(level_scopes(in_levels))
        leaks = list(check_leaks(rows, ongoing)) if rows.profile.rows else []
    if rows.profile.rows:
        findings += [leak for leak in leaks if leak.subject not in {other.subject for other in findings}]
        findings += filter(None, [check_rate(rows, baseline, ongoing_rate)])
        findings += [] if _faulty_columns(findings) else check_lift(rows, baseline)
    return findings


def _faults_of_levels(
    rows: DayRows, baseline: Baseline, skipped: set[str | None], ongoing_rate: DataFinding | None
) -> list[DataFinding]:
    """Return the findings of the check on levels, unless they only show a fall that all rows share.

    In quiet hours only the largest level has the rows to show such a fall, and the others would pass for sound.
    """
    found = list(check_levels(rows, baseline, skipped))
    if found and (overall := check_rate(rows, baseline, ongoing_rate)) and not overall.is_a_rise:
        return [] if is_shared_by(rows.without(level_scopes(found)), baseline, overall) else found
    return found


def _faulty_columns(findings: Iterable[DataFinding]) -> set[str | None]:
    """Return the columns that have a finding on all their rows."""
    return {finding.column for finding in findings if finding.level is None and finding.column}


def level_scopes(findings: Iterable[DataFinding]) -> list[Scope]:
    """Return the scopes of those findings that are about a single level."""
    return [finding.scope for finding in findings if finding.level is not None]
