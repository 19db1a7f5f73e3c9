"""The commands that read or change a store, such as `status`, `fetch`, `rollback` and `accept`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from adcore.cli.shared import (
    PATH,
    Result,
    command,
    config_argument,
    format_table,
    read_config,
    version_option,
)
from adcore.errors import ConfigError
from adcore.imports import importing
from adcore.tables import format_number

if TYPE_CHECKING:
    from adcore.night.rollbacks import PointerChange
    from adcore.store.store import Store


def _open_store(path: Path) -> "Store":
    """Open the store that a config file names."""
    config = read_config(path)
    from adcore.store.store import Store

    return Store.of(config)


@command
@config_argument
@click.option(
    "--prometheus",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write the figures for a textfile collector.",
)
def status(config: Path, prometheus: Path | None) -> Result:
    """Show what is live, how it is doing, and whether anything needs doing."""
    settings = read_config(config)
    with importing():
        from adcore.status import metrics, reading, text

    current = reading.read_status(settings)
    if prometheus:
        metrics.write_metrics([current], prometheus)
    lines = [current.headline, *(f"  {label:<10}{fact}" for label, fact in text.facts(current))]
    for table in text.tables(current):
        lines += ["", table.title, *format_table(table.header, table.rows, table.text_columns)]
    return Result(current.model_dump(mode="json"), lines, int(bool(current.error)))


@command
@config_argument
@click.option("--max-age", metavar="DURATION", help="Exit with 1 if the live model's newest rows are older, e.g. 36h.")
def versions(config: Path, max_age: str | None) -> Result:
    """List the versions, oldest first."""
    with importing():
        from adcore.config.schema import duration
        from adcore.store.listing import list_versions

    try:
        limit = duration(max_age) if max_age else None
    except ValueError as error:
        raise ConfigError(f"--max-age: {error}") from None
    listing = list_versions(_open_store(config))
    rows = [(summary.version, summary.state, format_number(summary.log_loss, ".5f")) for summary in listing.versions]
    lines = (
        format_table(("version", "state", "holdout log loss"), rows, text_columns=2) if rows else ["no versions yet"]
    )
    stale = limit is not None and (listing.age_seconds is None or listing.age_seconds > limit.total_seconds())
    if stale:
        age = listing.age_seconds
        lines.append(
            "stale: " + (f"the live model's newest rows are {age / 3600:.1f} hours old" if age else "nothing is live")
        )
    return Result(listing.model_dump(mode="json") | {"stale": stale}, lines, int(stale))


@command
@click.argument("config")
@click.argument("folder", type=PATH, metavar="DIR")
@version_option
@click.option("--follow", is_flag=True, help="Keep it current until interrupted.")
@click.option(
    "--interval", type=click.FloatRange(0, min_open=True), default=60, show_default=True, help="Seconds between looks."
)
@click.option("--name", help="The model's name. With it, CONFIG is the store itself: a folder or s3://.")
@click.option("--posterior", is_flag=True, help="Also copy the posterior, for bidders that explore.")
def fetch(
    config: str, folder: Path, version: str | None, follow: bool, interval: float, name: str | None, posterior: bool
) -> Result:
    """Copy the live version, verified, to DIR/current."""
    if follow and version:
        raise ConfigError("--follow takes the live version, so it can't go with --version")
    with importing():
        from adcore.serving import mirror
        from adcore.store.store import Store

    store, name = (
        (Store.open(config, name), name) if name else (_open_store(Path(config)), read_config(Path(config)).name)
    )
    if follow:
        mirror.keep_current(store, name, folder, interval, posterior)
    version = mirror.fetch(store, name, folder, version, posterior)
    return Result({"version": version, "path": folder / "current"}, [f"{folder / 'current'} holds {version}"])


@command
@config_argument
@click.option("--to", metavar="V", help="The version to make live, or its log day.  [default: the one before]")
def rollback(config: Path, to: str | None) -> Result:
    """Make an earlier version live, and pin it until `resume`."""
    settings = read_config(config)
    from adcore.night import rollbacks

    change = rollbacks.roll_back(settings, to)
    return _pointer_result(change, pinned=True, marked=change.marked)


@command
@config_argument
def resume(config: Path) -> Result:
    """Lift a rollback's pin, so that nights publish again."""
    settings = read_config(config)
    from adcore.night import rollbacks

    change = rollbacks.resume(settings)
    return _pointer_result(change, pinned=False, was_pinned=change.has_moved)


def _pointer_result(change: "PointerChange", **fields: object) -> Result:
    """Return what a rollback or a resume did as a command's result, with these fields in its JSON too."""
    warnings = [f"{incident.warning}: `{incident.accept_command}`" for incident in change.incidents]
    document = {"version": change.live, **fields, "incidents": [incident.id for incident in change.incidents]}
    return Result(document, [change.message, *warnings])


@command
@config_argument
@click.argument("incident", metavar="ID")
def accept(config: Path, incident: str) -> Result:
    """Accept an incident: its rows are sound. This goes on the record."""
    settings = read_config(config)
    from adcore.night.records import AFTER_AN_ACCEPT, accept_incident

    accepted = accept_incident(settings, incident)
    lines = [f"accepted {accepted.id}: {accepted.evidence}", AFTER_AN_ACCEPT]
    return Result({"accepted": accepted.model_dump(mode="json")}, lines)


@command
@config_argument
@click.option("--keep-days", type=click.IntRange(0), default=30, show_default=True, help="Log days to keep.")
@click.option("--yes", "-y", is_flag=True, help="Don't ask.")
def prune(config: Path, keep_days: int, yes: bool) -> Result:
    """Delete old versions, after showing which and asking."""
    from adcore.store import pruning

    store = _open_store(config)
    prunable = list(pruning.prunable(store, keep_days))
    question = "\n".join([*prunable, f"Delete these {len(prunable)} from {store.location}?"])
    agreed = prunable and (yes or click.confirm(question, err=True))
    deleted = pruning.prune(store, prunable, keep_days) if agreed else []
    lines = [f"deleted {name}" for name in deleted] or ["nothing deleted" if prunable else "nothing to delete"]
    return Result({"deleted": deleted, "prunable": prunable}, lines)
