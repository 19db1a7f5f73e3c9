"""The commands that train through Prefect: `run`, `update`, `backfill` and `serve`."""

import datetime
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from adcore.cli.shared import (
    HELD,
    PATH,
    Date,
    Result,
    Time,
    command,
    config_argument,
    date_option,
    date_or_yesterday,
    format_table,
    read_config,
)
from adcore.errors import ConfigError

if TYPE_CHECKING:
    from adcore.config.schema import Config
    from adcore.night.outcome import Outcome

Checked = TypeVar("Checked")

_no_publish_option = click.option("--no-publish", is_flag=True, help="Only report: leave the store as it is.")
_accept_option = click.option(
    "--accept", is_flag=True, help="Overrule what held this run when it last ran. This goes on the record."
)


@command
@config_argument
@date_option
@_no_publish_option
@_accept_option
def run(config: Path, date: datetime.date | None, no_publish: bool, accept: bool) -> Result:
    """Train, judge and publish one night's model."""
    return _outcome_result(run_night(config, date, not no_publish, accept))


@command
@config_argument
@date_option
@click.option("--until", type=Time(), help="Use the rows before this time, in logs.timezone, and not a whole day.")
@_no_publish_option
@_accept_option
def update(
    config: Path, date: datetime.date | None, until: datetime.datetime | None, no_publish: bool, accept: bool
) -> Result:
    """Fold the new rows into the latest model."""
    if not until:
        return _outcome_result(run_night(config, date, not no_publish, accept, update=True))
    if date:
        raise ConfigError("--until names its own day, so it can't go with --date")

    def check(settings: "Config") -> None:
        from adcore.night.schedule import log_time_for

        log_time_for(settings, until)

    with _prefect_session(config, check):
        from adcore.flows import nightly
        from adcore.flows.states import run_for_result

        return _outcome_result(run_for_result(nightly.hourly, str(config.absolute()), until, not no_publish, accept))


def _outcome_result(outcome: "Outcome") -> Result:
    """Return a run's outcome as a command's result, with the exit status HELD if it was held."""
    return Result(outcome.model_dump(mode="json"), outcome.summary(), HELD if outcome.status == "held" else 0)


@command
@config_argument
@click.option("--start", type=Date(), required=True, help="The first night.")
@click.option("--end", type=Date(), required=True, help="The last night.")
def backfill(config: Path, start: datetime.date, end: datetime.date) -> Result:
    """Run a range of nights in order, both ends included.

    If the live model learned from those days and they have changed, it is then rebuilt and replaced.
    """

    def check(settings: "Config") -> "Config":
        from adcore.night.schedule import backfill_days

        backfill_days(settings, start, end)
        return settings

    with _prefect_session(config, check) as settings:
        from adcore.flows import backfill as flows
        from adcore.flows.states import run_for_result

        before = flows.live_version(settings)
        nights: list[flows.Night] = run_for_result(flows.backfill, str(config.absolute()), start, end)
    statuses = {night.status for night in nights}
    lines = format_table(("night", "status", "version", "reasons"), [night.cells() for night in nights], text_columns=4)
    lines.append(flows.effect_on_live(before, flows.live_version(settings)))
    document = {"nights": [night.model_dump(mode="json") for night in nights]}
    return Result(document, lines, 1 if "failed" in statuses else HELD if "held" in statuses else 0)


@command
@click.argument("configs", nargs=-1, required=True, type=PATH, metavar="CONFIG...")
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs a password.")
@click.option("--port", type=click.IntRange(1, 65535), help="[default: 4200, or 4201 beside another Prefect server]")
def serve(configs: tuple[Path, ...], host: str, port: int | None) -> Result:
    """Run each model's schedule, with the Prefect UI and a status page."""
    from adcore.cli.serving import serve_models

    serve_models({path.absolute(): read_config(path) for path in configs}, host, port)
    return Result({}, [])


def run_night(
    path: Path, date: datetime.date | None, publish: bool = True, accept: bool = False, update: bool = False
) -> "Outcome":
    """Run the night or update flow for a config file and a date, by default yesterday, and return its outcome."""

    def check(config: "Config") -> datetime.date:
        from adcore.night.schedule import refuse_unfinished

        refuse_unfinished(config, day := date_or_yesterday(config, date))
        return day

    with _prefect_session(path, check) as day:
        from adcore.flows import nightly
        from adcore.flows.states import run_for_result

        flow = nightly.update if update else nightly.night
        outcome: Outcome = run_for_result(flow, str(path.absolute()), day, publish, accept)
        return outcome


@contextmanager
def _prefect_session(path: Path, check: Callable[["Config"], Checked]) -> Iterator[Checked]:
    """Load a config, call `check` on it and try its store, then connect to Prefect and yield what `check` returned.

    In that order, a wrong config, date or bucket is reported without waiting for Prefect to start.
    """
    from adcore.cli.connection import connected_to_prefect

    def prepare() -> Checked:
        checked = check(config := read_config(path))
        from adcore.runs.precompiling import precompiling
        from adcore.store.store import Store

        Store.of(config).pointer()
        stack.enter_context(precompiling(config))  # now, since importing Prefect leaves a core idle
        return checked

    with ExitStack() as stack, connected_to_prefect(prepare) as checked:
        yield checked
