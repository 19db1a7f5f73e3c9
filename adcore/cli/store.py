"""The commands that read or change a store: `versions`, `fetch`, `rollback`, `resume`, `accept` and `prune`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from adcore.cli.shared import (
    PATH,
    Result,
    command,
    config_argument,
    format_number,
    format_table,
    read_config,
    version_option,
)
from adcore.errors import ConfigError

if TYPE_CHECKING:
    from adcore.store.store import Store


def _open_store(path: Path) -> "Store":
    """Open the store that a config file names."""
    config = read_config(path)
    from adcore.store.store import Store

    return Store.of(config)


@command
@config_argument
@click.option("--max-age", metavar="DURATION", help="Exit with 1 if the live model's newest rows are older, e.g. 36h.")
def versions(config: Path, max_age: str | None) -> Result:
    """List the versions, oldest first."""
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
@click.option("--to", metavar="V", help="The version to make live.  [default: the one before]")
def rollback(config: Path, to: str | None) -> Result:
    """Make an earlier version live, and pin it until `resume`."""
    from adcore.store import pointer

    version = pointer.rollback(_open_store(config), to).version
    incidents = _rollback_warnings(config)
    document = {"version": version, "pinned": True, "incidents": list(incidents)}
    return Result(document, [f"{version} is live, and pinned until `adcore resume`", *incidents.values()])


@command
@config_argument
def resume(config: Path) -> Result:
    """Lift a rollback's pin, so that nights publish again."""
    from adcore.store import pointer

    store = _open_store(config)
    was_pinned, version = pointer.resume(store), store.live().version
    incidents = _rollback_warnings(config) if was_pinned else {}
    line = (
        f"{version} is no longer pinned; the next run that passes replaces it" if was_pinned else "nothing was pinned"
    )
    document = {"version": version, "pinned": False, "was_pinned": was_pinned, "incidents": list(incidents)}
    return Result(document, [line, *incidents.values()])


def _rollback_warnings(path: Path) -> dict[str, str]:
    """Return, by incident id, a warning of the rows that rollbacks keep this config's later models from learning."""
    from adcore.night.records import rollback_warnings

    return rollback_warnings(read_config(path))


@command
@config_argument
@click.argument("incident", metavar="ID")
def accept(config: Path, incident: str) -> Result:
    """Accept an incident: its rows are sound. This goes on the record."""
    settings = read_config(config)
    from adcore.night.records import accept_incident

    accepted = accept_incident(settings, incident)
    lines = [
        f"accepted {accepted.id}: {accepted.evidence}",
        "The next night or update takes its rows back in. To have that now, run the latest night again.",
    ]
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
