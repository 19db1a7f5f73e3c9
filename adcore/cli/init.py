"""The `init` command, which drafts a config from a sample of the logs."""

import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from adcore.cli.shared import PATH, Result, command
from adcore.errors import ConfigError

if TYPE_CHECKING:
    from adcore.config.schema import Config


def _option_callback(convert: Callable[[Any], object]) -> Callable[..., object]:
    """Return a click callback that converts an option's value, if one was given."""
    return lambda _context, _option, value: None if value is None else convert(value)


def _parse_names(text: str) -> list[str]:
    """Split a list of column names at commas, or at white space if it has no comma."""
    return [name.strip() for name in text.split("," if "," in text else None)]


def _parse_character(text: str) -> str:
    """Return a separator as typed, or a tab for the word "tab" or a backslash and a t."""
    return "\t" if text in ("\\t", "tab") else text


def _parse_rate_or_column(text: str) -> float | str:
    """Return a text as a number if it is one, and otherwise unchanged, as a column's name."""
    with suppress(ValueError):
        return float(text)
    return text


def _parse_lookups(pairs: tuple[str, ...]) -> dict[str, str]:
    """Turn NAME=PATH texts into a dict of paths by name."""
    return {name: path for name, _, path in (pair.partition("=") for pair in pairs)}


@command
@click.argument("logs", nargs=-1, required=True)
@click.option("--out", type=PATH, default="adcore.toml", show_default=True, help="The config to write.")
@click.option("--name", default="ctr", show_default=True, help="The model's name in the store.")
@click.option("--store", default="models", show_default=True, help="A folder, or s3://bucket/prefix.")
@click.option("--label", metavar="COLUMN", help="The label, if it can't be guessed.")
@click.option("--time", metavar="COLUMN", help="The time, if it can't be guessed.")
@click.option("--time-format", metavar="FORMAT", help="Its strptime format, such as '%d/%m/%Y %H:%M'.")
@click.option("--timezone", metavar="ZONE", help="Where a day begins and ends.  [default: UTC]")
@click.option("--key", metavar="COLUMN", help="Keep one row for each of its values, and join events on it.")
@click.option("--count", metavar="COLUMN", help="How many rows each stands for, or '' if rows aren't aggregated.")
@click.option(
    "--negative-rate",
    metavar="RATE",
    callback=_option_callback(_parse_rate_or_column),
    help="The share of negatives that was logged, or a column with it.",
)
@click.option("--missing", metavar="TEXT", multiple=True, help="A text that means no value. May be repeated.")
@click.option("--format", metavar="FORMAT", help="parquet, json or csv, where the files don't say.")
@click.option(
    "--columns",
    metavar="A,B,...",
    callback=_option_callback(_parse_names),
    help="The names, for files without a header.",
)
@click.option(
    "--separator", metavar="CHAR", callback=_option_callback(_parse_character), help="Between fields. \\t is a tab."
)
@click.option("--quote", metavar="CHAR", help="'' if quotes are plain text.")
@click.option("--escape", metavar="CHAR", help="What comes before a quote inside quotes, such as a backslash.")
@click.option("--comment", metavar="CHAR", help="Lines that start with it are skipped.")
@click.option("--decimal", metavar="CHAR", help="The decimal mark: a point or a comma.")
@click.option("--encoding", metavar="NAME", help="Such as cp1252.")
@click.option("--sql", metavar="QUERY", help="A DuckDB query on each file, which it sees as `logs`.")
@click.option(
    "--lookup",
    metavar="NAME=PATH",
    multiple=True,
    callback=_option_callback(_parse_lookups),
    help="A file for --sql to join.",
)
@click.option(
    "--events", metavar="LOGS", multiple=True, help="A second log, whose rows are the labels. May be repeated."
)
@click.option("--window", metavar="DURATION", help="How long an event may take, such as 30m or 2d.")
@click.option("--use-open-rows", flag_value=True, default=None, help="Don't wait out the window.")
@click.option("--events-key", metavar="COLUMN", help="The events' key, if it can't be guessed.")
@click.option("--events-time", metavar="COLUMN", help="The events' time, if it can't be guessed.")
@click.option("--events-time-format", metavar="FORMAT", help="Its strptime format.")
@click.option(
    "--events-columns", metavar="A,B,...", callback=_option_callback(_parse_names), help="For events without a header."
)
def init(logs: tuple[str, ...], out: Path, name: str, store: str, **options: Any) -> Result:
    """Draft a config from LOGS: files, folders, globs or s3://.

    Most options are the config's own settings. What they leave open is guessed from a sample.
    """
    from adcore.drafting.draft import draft_config
    from adcore.drafting.options import Settings
    from adcore.files import atomic_write

    if out.exists():
        raise ConfigError(f"{out}: it exists; name another file with --out")
    draft = draft_config(Settings.of_options(name, store, logs, options), out.parent)
    with atomic_write(out) as file:
        file.write_text(draft.text, "utf-8")
    next_command = f"adcore run {shlex.quote(str(out))} --date {draft.last_full_day}"
    review = f"check that these yes-or-no columns are known before the auction: {', '.join(map(repr, draft.review))}"
    lines = [
        _describe_time_and_label(draft.config),
        *(f"left out {name!r}: {reason}" for name, reason in draft.left_out.items()),
        *([review] if draft.review else []),
        *(f"warning: {warning}" for warning in draft.warnings),
        f"wrote {out}; read it, then:",
        next_command,
    ]
    document = {"config": out, "date": draft.last_full_day, "command": next_command}
    return Result(document | {"left_out": draft.left_out, "review": draft.review, "warnings": draft.warnings}, lines)


def _describe_time_and_label(config: "Config") -> str:
    """Return a sentence that says where a config takes its time, label and count from."""
    logs, label = config.logs, config.label
    label_text = repr(label.column) if label.column else f"an event with the same {logs.key!r}"
    return f"the time is {logs.time!r}, and the label {label_text}" + (f" out of {logs.count!r}" if logs.count else "")
