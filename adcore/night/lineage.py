"""The lineage of a run's model: the earlier versions that it builds on or is compared with, and its own version name.

A version is tainted if it learned rows that have since turned out to be in an incident.
"""

from collections.abc import Sequence
from importlib.metadata import version
from types import MappingProxyType
from typing import NamedTuple

from adcore.checks.review import Review
from adcore.checks.scope import scopes_overlapping, time_covered
from adcore.config.digests import model_settings
from adcore.days.day import Day
from adcore.files import digest
from adcore.fitting.drift import Evidence
from adcore.night.hourly_parents import drift_evidence, find_hourly_parents
from adcore.night.lateness import LateRows, SoundHours
from adcore.night.plan import RunPlan
from adcore.night.predecessors import StoredModel, incidents_learned, taken_back_in, untainted_before, why_no_update
from adcore.store.records import LogTime

_MAX_TAINTED_SHARE = 0.1
"""A version that learned less than this share of its time from incidents still shows what bids should be.

Higher compares bids with a faulty model's; lower more often leaves no version to compare with.
"""


class Lineage(NamedTuple):
    """The earlier versions that a run relies on: the last sound version, and an update's parent."""

    last_sound: StoredModel | None
    """The latest recent version that learned no incident's rows or, failing that, the incumbent if it learned few."""
    parent: StoredModel | None
    """The version to update. Without a parent, the run trains in full."""
    why_in_full: str | None
    """Why a run that was asked to update trains in full instead."""
    tainted: Sequence[str] = ()
    """The tainted versions that an hourly update passed over, and is to undo."""
    late_rows: LateRows = LateRows()
    drift_evidence: Evidence = MappingProxyType({})
    """For an hourly update, the evidence on its features' drifts so far."""
    day_parent: StoredModel | None = None
    """For an hourly update, the version from which its day's updates began, or the last of them to be accepted."""


def find_lineage(plan: RunPlan, review: Review, newest: Day, hours: SoundHours) -> Lineage:
    """Return the last sound version and, for an update, either its parent or why it must train in full.

    An hourly update's parent may be a little older than the last sound version, so that it can take in late rows.
    """
    if plan.is_hourly:
        manifests, tainted = find_hourly_parents(plan, review)
        untainted = plan.load(manifests[0].version) if manifests else None
        usable = [manifest for manifest in manifests[1:] if hours.days and manifest.cutoff >= hours.days[0].start]
        parent = untainted and plan.load(hours.best_parent([untainted.manifest, *usable]).version)
    else:
        name = next(untainted_before(plan.store, plan.date, review, plan.calendar, plan.config.train.days), None)
        parent = untainted = plan.load(name) if name else None
        tainted = []
    why_in_full = _why_in_full(plan, parent, review, newest) if plan.is_update else None
    incumbent = plan.incumbent
    last_sound = untainted or (incumbent if incumbent and _is_slightly_tainted(plan, incumbent, review) else None)
    if not (plan.is_update and parent and untainted) or why_in_full:
        return Lineage(last_sound, None, why_in_full, tainted)
    left = hours.rows_missed_by(parent.manifest)
    late_rows = LateRows(max(hours.rows_missed_by(untainted.manifest) - left, 0), left)
    if not plan.is_hourly:
        return Lineage(last_sound, parent, None, tainted, late_rows)
    return Lineage(
        last_sound, parent, None, tainted, late_rows, drift_evidence(plan, parent.manifest), _day_parent(plan, parent)
    )


def _day_parent(plan: RunPlan, parent: StoredModel) -> StoredModel:
    """Return the day's parent of an hourly update that builds on `parent`."""
    inherited = parent.manifest.training.day_parent
    if not inherited or LogTime.of(parent.version).day < plan.date or plan.store.was_accepted(parent.version):
        return parent
    return plan.load(inherited) or parent


def name_version(plan: RunPlan, days: Sequence[Day], review: Review, lineage: Lineage) -> str:
    """Return the name of the version that training on these days makes: the log day, and a digest of what decides it.

    Only the logs' content counts, and not their layout in files. An update with nothing to add gets the name of its
    parent, or of the live version.
    """
    if lineage.parent and not days:
        return lineage.parent.version
    if plan.is_update and plan.earlier_run and _is_retrained_from(plan, plan.earlier_run, days, review):
        return plan.earlier_run.version
    config, anchored = (
        plan.config,
        any(incident.is_open and incident.finding.level is not None for incident in review.incidents),
    )
    record = {
        "trainer": version("adcore"),
        "settings": [model_settings(config), config.train.discount, config.gate.holdout_days],
        "days": [[day.content, sorted(map(list, scopes_overlapping(review.scopes, day)), key=str)] for day in days],
        "changes": [
            [change.incident, change.finding.start, change.ended] for change in review.changes if change.moves_bids
        ],
        "parent": lineage.parent and lineage.parent.version,
        "anchor": lineage.last_sound.version if lineage.last_sound and anchored else None,
        **({"drifts": lineage.drift_evidence} if lineage.drift_evidence else {}),
    }
    return plan.time.version(digest(record))


def _is_slightly_tainted(plan: RunPlan, earlier: StoredModel, review: Review) -> bool:
    """Return whether a version learned from incidents, but only closed ones that cover little of its training time."""
    training = earlier.manifest.training
    incidents = incidents_learned(earlier.manifest, review, plan.calendar)
    if not incidents or any(incident.id in review.open_ids for incident in incidents):
        return False
    start = plan.calendar.start(min(training.learned))
    return (
        time_covered([incident.finding.scope for incident in incidents], start, earlier.manifest.cutoff)
        < _MAX_TAINTED_SHARE
    )


def _why_in_full(plan: RunPlan, parent: StoredModel | None, review: Review, newest: Day) -> str | None:
    """Return why the run must train in full and not update, or None.

    An update can neither unlearn rows, go back for them, nor follow a change at once.
    """
    if not parent:
        return "every recent version has learned from rows that are now in doubt"
    if changes := parent.unfollowed(review.changes):
        return f"the change {changes[-1].incident} has {'ended' if changes[-1].ended else 'been accepted'}"
    if taken_back := taken_back_in(parent.manifest, review):
        return f"the rows of {taken_back[-1]} have been taken back in"
    return why_no_update(plan.config, parent, plan.date) or _why_levels_differ(plan, parent, newest)


def _why_levels_differ(plan: RunPlan, parent: StoredModel, newest: Day) -> str | None:
    """Return a message naming an input that the parent hashes differently from this run, or None.

    Release 0.1.0 did so with decimals, and with lists saved as text.
    """
    parent_inputs = parent.model.inputs
    for column in parent_inputs.columns:
        if column.kind in ("category", "list") and not parent_inputs.respelling(column):
            values = newest.raw_sample[column.name].combine_chunks()
            if not parent_inputs.encode(column, values).equals(plan.inputs.encode(column, values)):
                return f"{parent.version} reads the values of {column.name!r} in another way"
    return None


def _is_retrained_from(plan: RunPlan, live: StoredModel, days: Sequence[Day], review: Review) -> bool:
    """Return whether a full night has made the live version from this update's rows. The update could only be worse."""
    training = live.manifest.training
    return (
        not live.manifest.parent
        and training.settings == model_settings(plan.config)
        and {day.content for day in days} <= {day.content for day in training.days}
        and set(training.left_out) == {incident.id for incident in review.incidents}
        and not live.unfollowed(review.changes)
    )
