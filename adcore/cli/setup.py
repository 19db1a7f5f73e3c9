"""The commands for getting started: `demo` and `check`."""

import datetime
import shlex
from pathlib import Path

import click

from adcore.cli.shared import HELD, PATH, Result, command, config_argument, date_option, date_or_yesterday, read_config
from adcore.cli.training import run_night
from adcore.imports import importing


@command
@click.argument("folder", type=PATH, default="adcore-demo", metavar="[DIR]")
def demo(folder: Path) -> Result:
    """Write synthetic logs, run a night and score a request."""
    from adcore import Scorer
    from adcore.features.levels import feature_name
    from adcore.synthetic.demo import EXCHANGE, write_demo

    written = write_demo(folder)
    outcome = run_night(written.config, written.night)
    probability = Scorer.load(folder / "models", "ctr").score(written.request)
    truth = written.request["true_probability"]
    config = shlex.quote(str(written.config))
    lines = [
        *outcome.summary(),
        "",
        f"The synthetic logs have these conjunctions planted: {', '.join(map(feature_name, EXCHANGE.planted))}.",
        f"A request from the next day scores {probability:.4f}; its true probability is {truth:.4f}.",
        f"Try next: adcore influence {config} --date {written.night}",
    ]
    return Result(outcome.model_dump(mode="json") | {"probability": probability, "true_probability": truth}, lines)


@command
@config_argument
@date_option
def check(config: Path, date: datetime.date | None) -> Result:
    """Try a config, its logs and its store, without training."""
    settings = read_config(config)
    with importing():
        from adcore.night.dry_run import check_night

    day = date_or_yesterday(settings, date)
    reasons, notes = check_night(settings, day)
    verdict = "would be held" if reasons else "can run"
    lines = [f"{day}: the night {verdict}", *(f"  {line}" for line in (*reasons, *notes))]
    document = {"status": "held" if reasons else "ok", "date": day, "reasons": reasons, "notes": notes}
    return Result(document, lines, HELD if reasons else 0)
