"""Rolling back and resuming, with what people must be told afterwards."""

from typing import NamedTuple

from adcore.checks.bids import agreed_format
from adcore.config.schema import Config
from adcore.night.outcome import IncidentSummary
from adcore.night.records import rollback_incidents
from adcore.store import pointer
from adcore.store.store import Store
from adcore.tables import listed


class PointerChange(NamedTuple):
    """What a rollback or a resume did."""

    live: str
    has_moved: bool
    marked: list[str]
    """The versions that it marked as rolled back."""
    incidents: list[IncidentSummary]
    """The incidents that keep later models from learning rows that a rollback took back."""
    message: str


def roll_back(config: Config, to: str | None) -> PointerChange:
    """Make an earlier version live, by default the one before, and pin it."""
    store = Store.of(config)
    before = store.last_pointer()
    after = pointer.rollback(store, to)
    marked = sorted(set(after.rolled_back) - set(before.rolled_back if before else ()), reverse=True)
    names = listed(marked)
    message = f"{after.version} is live, and pinned until a resume. Marked as rolled back: {names or 'none'}."
    target, left = (store.manifest(each.version) if each else None for each in (after, before))
    if target and left and target.format_version > agreed_format([left]):
        message += f" It has format {target.format_version}: bidders with older scorers will keep {left.version}."
    return PointerChange(after.version, True, marked, rollback_incidents(config), message)


def resume(config: Config) -> PointerChange:
    """Lift a rollback's pin, if there is one."""
    store = Store.of(config)
    was_pinned, live = pointer.resume(store), store.live().version
    if not was_pinned:
        return PointerChange(live, False, [], [], f"{live} is live, and nothing was pinned.")
    message = f"{live} is live, and no longer pinned: the next run that passes replaces it."
    return PointerChange(live, True, [], rollback_incidents(config), message)
