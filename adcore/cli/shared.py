"""What the subcommands have in common: options, output and the way that they fail."""

import datetime
import json
import logging
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from adcore.distributions import is_scorer_only
from adcore.errors import AdcoreError
from adcore.imports import importing

if TYPE_CHECKING:
    from adcore.config.schema import Config

HELD = 3
"""The exit status of a run that was held."""


class Date(click.DateTime):
    """The click type of a date option: YYYY-MM-DD, from 1990 to 2099."""

    name = "date"

    def __init__(self) -> None:
        super().__init__(["%Y-%m-%d"])

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        """Parse an option's value as a date, and fail if its year is out of range."""
        day = super().convert(value, param, ctx).date()
        return day if 1990 <= day.year < 2100 else self.fail(f"{day} is not between 1990 and 2099", param, ctx)

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        """Return the placeholder that the help shows for a date."""
        return "YYYY-MM-DD"


class Time(click.DateTime):
    """The click type of a time option: a date with hours and minutes, and perhaps an offset."""

    name = "time"

    def __init__(self) -> None:
        clocks = ("%H:%M", "%H:%M:%S")
        super().__init__([f"%Y-%m-%d{gap}{clock}{zone}" for zone in ("", "%z") for gap in "T " for clock in clocks])

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        """Parse an option's value as a time, and fail with an example if it is none."""
        with suppress(click.BadParameter):
            if (time := super().convert(value, param, ctx)).year >= 1990:
                return time
        return self.fail(f"{value!r} is not a time such as 2026-03-06T13:00", param, ctx)

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        """Return the placeholder that the help shows for a time."""
        return "YYYY-MM-DDTHH:MM"


PATH = click.Path(path_type=Path)
config_argument = click.argument("config", type=PATH)
date_option = click.option("--date", type=Date(), help="The last day of logs to use.  [default: yesterday]")
version_option = click.option("--version", metavar="V", help="A version other than the live one.")


@dataclass(frozen=True)
class Result:
    """What a command prints, both as JSON and as lines of text, and its exit status."""

    document: Any
    """What --json prints in place of the lines."""
    lines: Iterable[str]
    exit_status: int = 0


def command(work: Callable[..., Result]) -> click.Command:
    """Make a click command of a function that returns a `Result`.

    It adds --json, progress on standard error, and one line in place of a traceback for a user's fault.
    """

    @wraps(work)
    def run(as_json: bool, **options: Any) -> None:
        try:
            with _show_progress():
                result = work(**options)
        except (AdcoreError, OSError) as error:
            named = isinstance(error, OSError) and error.filename
            message = printable(f"{error.filename}: {error.strerror}" if named else str(error))  # type: ignore[union-attr]
            click.echo(f"error: {message}", err=True)
            result = Result({"status": "failed", "error": message}, [], getattr(error, "exit_status", 1))
        for line in [json.dumps(result.document, default=str)] if as_json else map(printable, result.lines):
            click.echo(line)
        sys.exit(result.exit_status)

    return click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")(click.command()(run))


def _show_progress() -> AbstractContextManager[None]:
    """Return a context in which progress goes to standard error: as plain lines where the scorer is all there is."""
    if is_scorer_only():
        logging.basicConfig(format="%(message)s")
        logging.getLogger("adcore").setLevel(logging.INFO)
        return nullcontext()
    from adcore.progress import show_progress

    return show_progress()


def read_config(path: Path) -> "Config":
    """Load a config file. The loader is imported only here, so that help stays quick."""
    with importing():
        from adcore.config.loading import load_config

    return load_config(path)


def date_or_yesterday(config: "Config", date: datetime.date | None) -> datetime.date:
    """Return the date given, or else yesterday in the logs' time zone."""
    from adcore.logs.calendar import Calendar

    return date or Calendar(config.logs.timezone).yesterday()


def printable(text: str) -> str:
    """Escape a text's unprintable characters, so that a logged value can't start a line or steer the terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> list[str]:
    """Return a table as aligned lines, with the first `text_columns` to the left and the rest to the right."""
    cells = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join((cell.ljust if at < text_columns else cell.rjust)(widths[at]) for at, cell in enumerate(row)).rstrip()
        for row in cells
    ]
