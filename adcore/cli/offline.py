"""The commands that say whether a model is better: `evaluate` and `backtest`."""

import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from adcore.cli.shared import PATH, Date, Result, command, config_argument, format_table, printable, read_config

if TYPE_CHECKING:
    from adcore.config.schema import Config
    from adcore.offline.results import Evaluation


def _html_file(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    """Refuse a page's path unless it ends in .html, so that a slip can't overwrite a config or a log."""
    if path and (path.suffix.lower() not in (".html", ".htm") or path.is_dir()):
        raise click.BadParameter(f"{path} is not an .html file", context, option)
    return path


_by_option = click.option("--by", metavar="COLUMN", help="Also for each of this column's largest levels.")
_top_option = click.option(
    "--top", type=click.IntRange(1, 200), default=20, show_default=True, help="How many levels of --by."
)
_report_option = click.option(
    "--report", type=PATH, callback=_html_file, help="Where to write the HTML page.  [default: in the cache folder]"
)


@command
@config_argument
@click.option("--start", type=Date(), required=True, help="The first day of logs.")
@click.option("--end", type=Date(), required=True, help="The last day of logs.")
@click.option("--version", metavar="V", help="Score every row with this version.")
@click.option("--against", metavar="COLUMN", help="A logged column with another model's probabilities.")
@_by_option
@_top_option
@_report_option
def evaluate(
    config: Path,
    start: datetime.date,
    end: datetime.date,
    version: str | None,
    against: str | None,
    by: str | None,
    top: int,
    report: Path | None,
) -> Result:
    """Measure published models on labelled logs.

    Each row is scored by the version that was live when it was logged, or else by the latest that hadn't seen it.
    """
    settings = read_config(config)
    from adcore.offline import evaluate as offline

    evaluation = offline.evaluate(settings, start, end, version, against, by, top)
    return _result(settings, f"evaluation from {start} to {end}", evaluation, report)


@command
@config_argument
@click.argument("other", type=PATH, required=False)
@click.option("--start", type=Date(), required=True, help="The first night.")
@click.option("--end", type=Date(), required=True, help="The last night.")
@_by_option
@_top_option
@_report_option
def backtest(
    config: Path,
    other: Path | None,
    start: datetime.date,
    end: datetime.date,
    by: str | None,
    top: int,
    report: Path | None,
) -> Result:
    """Replay nights, and score each on its next day.

    With OTHER, the two configs are compared on the same rows. Nothing is published.
    """
    configs = [(str(path), read_config(path)) for path in (config, other) if path]
    from adcore.offline import backtest as offline

    evaluation = offline.backtest(configs, start, end, by, top)
    return _result(configs[0][1], f"backtest from {start} to {end}", evaluation, report)


def _result(config: "Config", title: str, evaluation: "Evaluation", report: Path | None) -> Result:
    """Write an evaluation's page, and return its tables and JSON as a command's result."""
    from adcore.offline.page import write_page
    from adcore.offline.tables import night_remarks, tables_of

    report = report or config.cache_folder / "reports" / f"{title.replace(' ', '-')}.html"
    write_page(f"{config.name}: {title}", evaluation, report)
    lines = []
    for table in tables_of(evaluation):
        cells = [list(map(printable, row)) for row in table.rows]
        lines += [table.title, *format_table(table.header, cells, table.text_columns), ""]
    lines += [*night_remarks(evaluation), *(f"note: {note}" for note in evaluation.notes)]
    lines += [*(f"warning: {warning}" for warning in evaluation.warnings), f"report: {report}", "", evaluation.summary]
    conclusion = {"summary": evaluation.summary, "better": evaluation.better, "report": report}
    return Result(conclusion | evaluation.model_dump(mode="json"), lines)
