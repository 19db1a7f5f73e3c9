"""A status as facts and tables, which the terminal, the page and the artifact all show."""

from collections.abc import Iterator

from adcore.status.status import Status
from adcore.tables import Table, format_calibration, format_number


def live_facts(status: Status) -> Iterator[tuple[str, str]]:
    """Yield a label and a text for what is live, how old it is, and where the store is."""
    if status.live:
        yield "live", status.live + ", pinned" * status.pinned
    if status.trained_until and status.age_seconds is not None:
        hours = status.age_seconds / 3600
        age = f"{hours:.1f} hours" if hours < 72 else f"{hours / 24:.0f} days"
        yield "age", f"{age}: its newest row is from {status.trained_until:%Y-%m-%d %H:%M}"
    if status.store:
        yield "store", status.store


def facts(status: Status) -> Iterator[tuple[str, str]]:
    """Yield the facts on what is live, and then the detail of each concern."""
    yield from live_facts(status)
    yield from (("attention", f"{each.text}. {each.detail}") for each in status.concerns if each.detail)


def tables(status: Status) -> Iterator[Table]:
    """Yield the tables of the live versions' results, closed incidents, recent runs and versions, if any."""
    yield from performance_tables(status)
    if closed := [[each.id, each.evidence] for each in status.closed_incidents]:
        yield Table("Closed incidents, whose rows are still left out", ["incident", "evidence"], closed, 2)
    if runs := [[run.when, run.state, run.version or "", run.report or ""] for run in status.runs]:
        yield Table("Recent runs", ["logs up to", "state", "version", "report"], runs, 4)
    if versions := [[each.version, each.state, format_number(each.log_loss, ".5f")] for each in status.versions]:
        yield Table("Recent versions", ["version", "state", "holdout log loss"], versions, 2)


def performance_tables(status: Status) -> Iterator[Table]:
    """Yield the table of how the live versions did on each day, and that of the newest day's worst segments."""
    calibration = "predicted / observed (95%)"
    days = [
        [
            str(day.date) + " *" * (not day.were_live),
            f"{day.overall.positives:,}",
            format_calibration(day.overall.predicted_over_observed, day.overall.interval),
            format_number(day.log_loss, ".5f"),
            format_number(day.gain, "+.1%"),
        ]
        for day in status.performance
    ]
    if not days:
        return
    header = ["day", "positives", calibration, "log loss", "gain over a constant"]
    starred = "" if all(day.were_live for day in status.performance) else " (* or those that could have been live)"
    yield Table(f"How the live versions did on the rows that came after them{starred}", header, days)
    newest = status.performance[0]
    segments = [
        [
            f"{each.column} = {each.level}",
            f"{each.positives:,}",
            format_calibration(each.predicted_over_observed, each.interval),
        ]
        for each in newest.worst_segments
    ]
    if segments:
        title = f"The least calibrated large segments on {newest.date}"
        yield Table(title, ["segment", "positives", calibration], segments)
