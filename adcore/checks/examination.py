"""All the data checks on one day, in the order in which one finding can explain another."""

from collections.abc import Iterable, Sequence

from adcore.checks.association import check_leaks, check_lift, check_moved_positives
from adcore.checks.baseline import Baseline
from adcore.checks.columns import check_columns
from adcore.checks.incidents import DataFinding
from adcore.checks.levels import check_levels, follow_level
from adcore.checks.profile import DayRows
from adcore.checks.rates import check_rate
from adcore.checks.scope import Scope
from adcore.checks.traffic import check_traffic


def examine(rows: DayRows, baseline: Baseline | None, ongoing: Sequence[DataFinding]) -> list[DataFinding]:
    """Return the day's findings. `ongoing` has the latest finding of each open incident that the day can show."""
    if not baseline:
        return list(check_leaks(rows)) if rows.day.rows else []
    by_subject: dict[object, DataFinding] = {finding.subject: finding for finding in ongoing}
    findings = list(check_traffic(rows, baseline, ("volume", None, None) in by_subject))
    if not rows.day.rows:
        return findings
    findings += check_columns(rows, baseline, by_subject)

    # A fault in one level is set aside, so that the other rows are judged without it.
    findings += filter(None, (follow_level(rows, each) for each in ongoing if each.check == "level"))
    rows = rows.without(level_scopes(findings))
    findings += _one_a_column(check_moved_positives(rows, baseline), findings) if rows.profile.rows else []
    findings += _new(check_levels(rows, baseline, {each.column for each in findings if each.level is None}), findings)
    rows = rows.without(level_scopes(findings))
    if rows.profile.rows:
        findings += _one_a_column(check_leaks(rows), findings)
        findings += filter(None, [check_rate(rows, baseline, by_subject.get(("labels", None, None)))])
        findings += [] if any(each.column and each.level is None for each in findings) else check_lift(rows, baseline)
    return findings


def level_scopes(findings: Iterable[DataFinding]) -> list[Scope]:
    return [finding.scope for finding in findings if finding.level is not None]


def _new(found: Iterable[DataFinding], earlier: Sequence[DataFinding]) -> list[DataFinding]:
    return [each for each in found if each.subject not in {finding.subject for finding in earlier}]


def _one_a_column(found: Iterable[DataFinding], earlier: Sequence[DataFinding]) -> list[DataFinding]:
    return [each for each in found if each.column not in {f.column for f in earlier if f.level is None}]
