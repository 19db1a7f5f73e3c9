"""All the data checks on one day, in the order in which one finding can explain another."""

from collections.abc import Iterable, Mapping, Sequence

from adcore.checks.baseline import Baseline
from adcore.checks.data.aggregation import check_aggregation
from adcore.checks.data.association import check_leaks, check_lift, check_moved_positives
from adcore.checks.data.columns import check_columns
from adcore.checks.data.levels import check_levels, follow_level
from adcore.checks.data.rates import check_rate
from adcore.checks.data.traffic import check_traffic
from adcore.checks.incidents import DataFinding
from adcore.checks.profile import DayRows
from adcore.checks.scope import Scope

_MOST_PASSES = 6


def run_data_checks(rows: DayRows, baseline: Baseline | None, ongoing: Sequence[DataFinding] = ()) -> list[DataFinding]:
    """Return the day's findings. `ongoing` has the latest finding of each open incident that the day can show."""
    by_subject: dict[object, DataFinding] = {finding.subject: finding for finding in ongoing}
    findings = list(check_aggregation(rows.day, ("counts", None, None) in by_subject))
    if not baseline:
        return [*findings, *check_leaks(rows)] if rows.day.rows else []
    findings += check_traffic(rows, baseline, ("volume", None, None) in by_subject)
    # A check finds its worst run of hours. There may be others, so look again at the rows that are left.
    for _ in range(_MOST_PASSES):
        found = _examine_rows(rows, baseline, by_subject) if rows.day.rows and rows.profile.rows else []
        findings += found
        if all(each.level is not None for each in found):
            break
        rows, by_subject = rows.without([each.scope for each in found]), {}
    return findings


def _examine_rows(rows: DayRows, baseline: Baseline, ongoing: Mapping[object, DataFinding]) -> list[DataFinding]:
    findings = list(check_columns(rows, baseline, ongoing))

    def faulty_columns() -> set[str | None]:
        return {each.column for each in findings if each.level is None and each.column}

    # A fault in one level is set aside, so that the other rows are judged without it.
    findings += filter(None, (follow_level(rows, each) for each in ongoing.values() if each.check == "level"))
    if (rows := rows.without(level_scopes(findings))).profile.rows:
        findings += [each for each in check_moved_positives(rows, baseline) if each.column not in faulty_columns()]
        findings += check_levels(rows, baseline, faulty_columns())
    if (rows := rows.without(level_scopes(findings))).profile.rows:
        findings += [each for each in check_leaks(rows) if each.subject not in {other.subject for other in findings}]
        findings += filter(None, [check_rate(rows, baseline, ongoing.get(("labels", None, None)))])
        findings += [] if faulty_columns() else check_lift(rows, baseline)
    return findings


def level_scopes(findings: Iterable[DataFinding]) -> list[Scope]:
    return [finding.scope for finding in findings if finding.level is not None]
