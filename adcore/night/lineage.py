"""Where a run's model comes from: the version that it builds on or is set against, and its own name."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import NamedTuple

from adcore.checks.review import Review
from adcore.checks.scope import scopes_overlapping, time_covered
from adcore.config.digests import model_settings
from adcore.days.day import Day
from adcore.files import digest
from adcore.night.plan import RunPlan
from adcore.night.predecessors import StoredModel, first_readable, incidents_learned, untainted_before, why_no_update
from adcore.store.records import log_day

_LITTLE = 0.1
"""A version that learned less than this share of its time from incidents still shows what bids should be."""


class Lineage(NamedTuple):
    last_sound: StoredModel | None
    """The latest earlier version that has learned nothing, or little, that is now in doubt."""
    parent: StoredModel | None
    """The version to update. Without one, the run trains in full."""
    why_in_full: str | None
    """If it was asked to update."""


def find_lineage(plan: RunPlan, review: Review, newest: Day) -> Lineage:
    name = next(untainted_before(plan.store, plan.date, review, plan.calendar, plan.config.train.days), None)
    incumbent = plan.incumbent
    untainted = (
        incumbent if incumbent and incumbent.version == name else first_readable(plan.store, filter(None, [name]))
    )
    why_in_full = _why_in_full(plan, untainted, review, newest) if plan.parent else None
    last_sound = untainted or (incumbent if incumbent and _is_little_tainted(plan, incumbent, review) else None)
    return Lineage(last_sound, untainted if plan.parent and not why_in_full else None, why_in_full)


def name_version(plan: RunPlan, days: Sequence[Day], review: Review, lineage: Lineage) -> str:
    """Return the version that learning from these days makes. How the logs lie is no part of it, only their content."""
    if lineage.parent and not days:
        return lineage.parent.version
    if plan.parent and plan.live and _is_retrained_from(plan, plan.live, days, review):
        return plan.live.version
    config, anchored = plan.config, any(each.is_open and each.finding.level is not None for each in review.incidents)
    record = {
        "trainer": version("adcore"),
        "settings": [model_settings(config), config.train.discount, config.gate.holdout_days],
        "days": [[day.content, sorted(map(list, scopes_overlapping(review.scopes, day)), key=str)] for day in days],
        "changes": [[each.incident, each.finding.start, each.ended] for each in review.changes if each.moves_bids],
        "parent": lineage.parent and lineage.parent.version,
        "anchor": lineage.last_sound.version if lineage.last_sound and anchored else None,
    }
    return f"{plan.date}-{digest(record)}"


def _is_little_tainted(plan: RunPlan, earlier: StoredModel, review: Review) -> bool:
    training = earlier.manifest.training
    incidents = incidents_learned(earlier.manifest, review, plan.calendar)
    if not incidents or any(each.id in review.open_ids for each in incidents):
        return False
    start = plan.calendar.start(min(training.learned))
    return time_covered([each.finding.scope for each in incidents], start, earlier.manifest.cutoff) < _LITTLE


def _why_in_full(plan: RunPlan, parent: StoredModel | None, review: Review, newest: Day) -> str | None:
    """Return why an update won't do. It can neither unlearn rows, go back for them, nor follow a change at once."""
    if not parent:
        return "every recent version has learned from rows that are now in doubt"
    if changes := parent.unfollowed(review.changes):
        return f"the change {changes[-1].incident} has {'ended' if changes[-1].ended else 'been accepted'}"
    if taken_back := [each.id for each in review.accepted if each.id in parent.manifest.training.left_out]:
        return f"the rows of {taken_back[-1]} have been taken back in"
    return why_no_update(plan.config, parent, plan.date) or _why_levels_differ(plan, parent, newest)


def _why_levels_differ(plan: RunPlan, parent: StoredModel, newest: Day) -> str | None:
    """Name an input that the parent hashed differently, as release 0.1.0 did decimals and lists saved as text."""
    theirs = parent.model.inputs
    for column in theirs.columns:
        if column.kind in ("category", "list") and not theirs.respelling(column):
            values = newest.raw_sample[column.name].combine_chunks()
            if not theirs.encode(column, values).equals(plan.inputs.encode(column, values)):
                return f"{parent.version} reads the values of {column.name!r} in another way"
    return None


def _is_retrained_from(plan: RunPlan, live: StoredModel, days: Sequence[Day], review: Review) -> bool:
    """Whether a full night has made the live version from this update's rows. The update could only be worse."""
    training = live.manifest.training
    return (
        log_day(live.version) == plan.date
        and not live.manifest.parent
        and training.settings == model_settings(plan.config)
        and {day.content for day in days} <= {day.content for day in training.days}
        and set(training.left_out) == {each.id for each in review.incidents}
        and not live.unfollowed(review.changes)
    )
