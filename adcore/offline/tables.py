"""An evaluation's tables, as text for the terminal and for its page."""

from collections.abc import Iterable, Iterator, Mapping

from adcore.night.outcome import METRIC_NAMES
from adcore.offline.results import Evaluation, GroupResult, Result, RivalScores, Scores
from adcore.tables import Table, format_calibration, format_interval, format_number

_SHOWN_AT_EACH_END = 15
"""The characters at each end of a long name that are shown. More crowd the plots; fewer make names look alike."""


def tables_of(evaluation: Evaluation) -> Iterator[Table]:
    """Yield the tables of an evaluation: overall, by day, by group, and its versions or a backtest's nights."""
    yield _overall(evaluation)
    yield _breakdown(evaluation, "day", [(str(day.date), day) for day in evaluation.days])
    if evaluation.by:
        yield _breakdown(evaluation, evaluation.by, [(group_name(group), group) for group in evaluation.groups])
    if not evaluation.nights:
        rows = [[str(day.date), _first_and_last(day.versions)] for day in evaluation.days]
        yield Table("The versions that scored each day", ["day", "versions"], rows, 2)
    else:
        rows = [[str(night.date), night.config, night.status, night.version or ""] for night in evaluation.nights]
        yield Table("Nights, each scored on its next day", ["night", "config", "status", "version"], rows, 4)


def _first_and_last(versions: list[str]) -> str:
    """Return a day's versions as text, without the middle ones if there are many."""
    return ", ".join(versions if len(versions) < 4 else [versions[0], f"{len(versions) - 2} others", versions[-1]])


def group_name(group: GroupResult) -> str:
    """Return what a group is called in tables and plots."""
    return "(all others)" if group.level is None else shortened(group.level) or "(no value)"


def shortened(text: str) -> str:
    """Return a text, without its middle if it is too long for a table or a plot."""
    return text if len(text) <= 2 * _SHOWN_AT_EACH_END else f"{text[:_SHOWN_AT_EACH_END]}…{text[-_SHOWN_AT_EACH_END:]}"


def night_remarks(evaluation: Evaluation) -> list[str]:
    """Return a line for each of a backtest's nights that was held or failed, with the reasons."""
    return [
        f"{night.config}, night of {night.date}: {night.status}. {' '.join(night.reasons)}"
        for night in evaluation.nights
        if night.status in ("held", "failed")
    ]


def _overall(evaluation: Evaluation) -> Table:
    """Return the table with a row for each model, and one for the best constant."""
    constant, days = evaluation.constant, evaluation.days
    rows = [
        [
            name,
            *_metric_cells(dict(scores)),
            _calibration(scores),
        ]
        for name, scores in zip(evaluation.models_compared, evaluation.models, strict=True)
    ]
    rows.append(["constant", *_metric_cells(constant), ""])
    header = ["model", "log loss", "RMSE", "auROC", "auPRC", "predicted/observed (95%)"]
    if rival := evaluation.against:
        for row, cell in zip([header, *rows], ["loss above the first's (95%)", "", _above(rival), ""], strict=True):
            row.append(cell)
    title = f"{days[0].date} to {days[-1].date}: {evaluation.rows:,} rows, {evaluation.positives:,} positives"
    return Table(title, header, rows)


def _breakdown(evaluation: Evaluation, by: str, results: Iterable[tuple[str, Result]]) -> Table:
    """Return the table with a row for each named result."""
    header = [by, "rows", "positives", "log loss", "auROC", "pred./obs. (95%)"]
    header += ["rival's loss", "above ours (95%)", "auROC", "pred./obs."] * bool(evaluation.against)
    rows = []
    for name, result in results:
        row = [name, f"{result.rows:,}", f"{result.positives:,}", format_number(result.log_loss, ".5f")]
        row += [
            format_number(result.auroc, ".4f"),
            _calibration(result),
        ]
        if rival := result.against:
            row += [format_number(rival.log_loss, ".5f"), _above(rival)]
            row += [format_number(rival.auroc, ".4f"), format_number(rival.predicted_over_observed, ".2f")]
        rows.append(row)
    return Table(f"By {by}: {', and then its rival '.join(evaluation.models_compared)}", header, rows)


def _metric_cells(metrics: Mapping[str, float | None]) -> list[str]:
    """Return the cells for log loss, RMSE, auROC and auPRC."""
    return [format_number(metrics[key], ".4f" if key.startswith("au") else ".5f") for key in METRIC_NAMES]


def _above(rival: RivalScores) -> str:
    """Return the cell for the paired interval of a rival's log loss less ours."""
    return format_interval(rival.log_loss_above_ours, "+.5f")


def _calibration(scores: Scores) -> str:
    """Return the cell for a model's predicted over observed positives."""
    return format_calibration(scores.predicted_over_observed, scores.predicted_over_observed_interval)
