"""The commands that explain a model and its data: `influence` and `compare`."""

import datetime
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from adcore.cli.shared import (
    PATH,
    Result,
    command,
    config_argument,
    date_option,
    date_or_yesterday,
    format_table,
    read_config,
)
from adcore.tables import format_number

if TYPE_CHECKING:
    from adcore.insight.comparison import Entry

_by_option = click.option("--by", metavar="COLUMN", help="Separately for this column's largest levels.")
_top_option = click.option(
    "--top", type=click.IntRange(1), default=8, show_default=True, help="How many levels of --by."
)
_plot_option = click.option("--plot", type=PATH, help="Also draw a .png, .svg or .pdf file.")


@command
@config_argument
@date_option
@_by_option
@_top_option
@_plot_option
@click.option("--alpha", type=click.FloatRange(0, min_open=True), default=2.0, show_default=True, help="Rényi's order.")
def influence(
    config: Path, date: datetime.date | None, by: str | None, top: int, plot: Path | None, alpha: float
) -> Result:
    """Show which factors matter."""
    settings = read_config(config)
    from adcore.insight import influence as measures

    groups = measures.influence(settings, date_or_yesterday(settings, date), by, alpha, top)
    if plot and groups:
        from adcore.insight.plots import plot_influence

        plot_influence(groups, plot)
    header = ("feature", "dispersion", "Shannon", f"Rényi {alpha:g}", "standard MI", "reference MI")
    lines = []
    for name, ranked in groups.items():
        rows = [
            (measured.feature, *(format_number(value, ".3e") for value in list(vars(measured).values())[1:]))
            for measured in ranked
        ]
        lines += [f"{by} = {name}" if by else name, *format_table(header, rows), ""]
    return Result(
        {"by": by, "groups": {name: list(map(asdict, ranked)) for name, ranked in groups.items()}}, lines[:-1]
    )


@command
@config_argument
@date_option
@_by_option
@_top_option
@_plot_option
@click.option("--without", multiple=True, metavar="A,B", help="Also train without these columns. May be repeated.")
@click.option("--share", multiple=True, type=click.FloatRange(0, 1, min_open=True), help="A share of requests to win.")
def compare(
    config: Path,
    date: datetime.date | None,
    by: str | None,
    top: int,
    plot: Path | None,
    without: tuple[str, ...],
    share: tuple[float, ...],
) -> Result:
    """Compare the night's model with others on its holdout."""
    settings = read_config(config)
    from adcore.insight import comparison

    removed = [[group] if group in settings.features.names else group.split(",") for group in without]
    result = comparison.compare(settings, date_or_yesterday(settings, date), removed, by, share, top)
    if plot and result.groups:
        from adcore.insight.plots import plot_curves

        plot_curves(
            {name: {entry.model: entry.curve for entry in entries} for name, entries in result.groups.items()}, plot
        )
    groups = {
        name: [asdict(entry) | {"curve": [point._asdict() for point in entry.curve]} for entry in entries]
        for name, entries in result.groups.items()
    }
    lines = [
        line
        for name, entries in result.groups.items()
        for line in _comparison_lines(f"{by} = {name}" if by else name, entries)
    ]
    return Result({"by": by, "groups": groups, "notes": result.notes}, [*lines, *result.notes])


def _comparison_lines(title: str, entries: list["Entry"]) -> Iterator[str]:
    """Yield the lines of one group's two tables: each model's metrics, and its response rate by share bought."""
    ours = entries[0]
    yield f"{title}: {ours.metrics.rows:,} holdout rows, {ours.metrics.positives:,} positives"
    yield from format_table(
        ("model", "log loss", "above adcore's (95%)", "auROC", "auPRC", "predicted/observed"),
        [
            (
                entry.model,
                format_number(entry.metrics.log_loss, ".5f"),
                "" if entry is ours else "{:+.5f} to {:+.5f}".format(*entry.log_loss_above_ours),
                *map(format_number, (entry.metrics.auroc, entry.metrics.auprc, entry.metrics.predicted_over_observed)),
            )
            for entry in entries
        ],
    )
    yield from ("", "Response rate by share of requests bought, and the threshold p* at which adcore buys it")
    yield from format_table(
        ("share", "p*", *(entry.model for entry in entries)),
        [
            (f"{point.share * 100:g}%", f"{point.threshold:.4g}", *(f"{entry.curve[at].rate:.3%}" for entry in entries))
            for at, point in enumerate(ours.curve)
        ],
    )
    yield ""
