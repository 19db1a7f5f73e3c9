"""The commands that score with a stored model: `score` and `explain`."""

import json
import math
import sys
from pathlib import Path

import click

from adcore.cli.shared import PATH, Result, command, config_argument, format_table, read_config, version_option
from adcore.errors import InputError
from adcore.imports import importing


@command
@config_argument
@click.argument("file", type=PATH)
@click.option("--out", type=PATH, required=True, help="A .csv or .parquet file.")
@click.option("--keep", multiple=True, metavar="A,B", help="Copy these columns too, so that scores can be joined back.")
@version_option
def score(config: Path, file: Path, out: Path, keep: tuple[str, ...], version: str | None) -> Result:
    """Write a `probability` column for FILE, in its order."""
    settings = read_config(config)
    with importing():
        from adcore.file_scoring import score_file

    kept = [name.strip() for names in keep for name in names.split(",") if name.strip()]
    rows, version = score_file(settings, file, out, version, kept)
    return Result({"rows": rows, "version": version, "out": out}, [f"scored {rows:,} rows with {version} into {out}"])


@command
@config_argument
@click.argument("request")
@version_option
def explain(config: Path, request: str, version: str | None) -> Result:
    """Show a request's score, feature by feature.

    REQUEST is a JSON object, a file that holds one, or - for standard input.
    """
    settings = read_config(config)
    with importing():
        from adcore import Scorer

    text: str | bytes = request
    if not request.lstrip().startswith("{"):
        text = sys.stdin.read() if request == "-" else Path(request).read_bytes()
    try:
        values = dict(json.loads(text))
    except (ValueError, TypeError) as error:
        raise InputError(f"the request is not a JSON object: {error}") from None
    scorer = Scorer.load(settings.store_location, settings.name, version)
    contributions, probability = scorer.explain(values), scorer.score(values)
    total = math.fsum(contributions.values())
    rows = [
        (
            name,
            " × ".join(str(values[member]) for member in name.split(" × ") if member in values)[:50],
            f"{log_odds:+.4f}",
        )
        for name, log_odds in sorted(contributions.items(), key=lambda item: -abs(item[1]))
    ]
    lines = format_table(("feature", "value", "log odds"), [*rows, ("total", "", f"{total:+.4f}")], text_columns=2)
    document = {
        "version": scorer.version,
        "probability": probability,
        "log_odds": total,
        "contributions": contributions,
    }
    return Result(document, [*lines, f"probability {probability:.6g}, by {scorer.version}"])
