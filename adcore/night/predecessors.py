"""Loading earlier versions, and deciding which of them a run can compare with or update.

A version is trusted if it passed and wasn't rolled back. It is tainted if it learned rows that have since turned out to
be in an incident, or follows a change that no longer stands.
"""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from itertools import takewhile

from adcore.checks.incidents import Change, Incident
from adcore.checks.review import Review
from adcore.checks.scope import Scope, time_covered
from adcore.config.digests import model_settings
from adcore.config.schema import Config
from adcore.errors import StoreError
from adcore.features.inputs import Inputs
from adcore.logs.calendar import DAY, Calendar
from adcore.model.model import Model
from adcore.store.artifact import POSTERIOR
from adcore.store.records import LogTime, Manifest, log_day
from adcore.store.store import Store

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredModel:
    """A version loaded from the store: its manifest and its model."""

    manifest: Manifest
    model: Model

    @property
    def version(self) -> str:
        return self.manifest.version

    def can_score(self, inputs: Inputs) -> bool:
        """Return whether shards of these inputs have every column that the model reads."""
        return {factor.input for factor in self.model.factors} <= set(inputs.columns)

    def unfollowed(self, changes: Iterable[Change]) -> list[Change]:
        """Return the changes to bids whose start or end the version wasn't trained with."""
        training = self.manifest.training
        return [
            change
            for change in changes
            if change.moves_bids
            and not (
                change.last_changed_at in training.changes
                and change.incident in (training.accepted or [change.incident])
            )
        ]


def first_readable(store: Store, versions: Iterable[str]) -> StoredModel | None:
    """Load the first of these versions that can be read, or return None. Each unreadable version logs a warning."""
    for version in versions:
        try:
            artifact = store.artifact(version)
        except StoreError as error:
            logger.warning("passing over %s: %s", version, error)
        else:
            return StoredModel(artifact.manifest, artifact.model())
    return None


def incidents_learned(manifest: Manifest, review: Review, calendar: Calendar) -> list[Incident]:
    """Return the review's incidents whose rows a version learned, because they weren't known when it was trained."""
    training = manifest.training
    learned = [(calendar.start(day), min(calendar.end(day), manifest.cutoff)) for day in training.learned]
    overlapping = (
        incident
        for incident in review.incident_history
        if incident.finding.check != "missing" and any(incident.finding.scope.overlap(*span) for span in learned)
    )
    return [incident for incident in overlapping if not _has_left_out(manifest, incident)]


def _has_left_out(manifest: Manifest, incident: Incident) -> bool:
    """Return whether a version knew of an incident and, if it is hourly, of all the hours that the finding now has."""
    if (scopes := manifest.training.left_out_scopes) is None or not LogTime.of(manifest.version).is_hourly:
        return incident.id in manifest.training.left_out
    start, stop, *level = incident.finding.scope
    known = [Scope(*scope[:2]) for scope in scopes if scope[2] is None or list(scope[2:]) == level]
    return time_covered(known, start, min(stop, manifest.cutoff)) == 1


def taken_back_in(manifest: Manifest, review: Review) -> list[str]:
    """Return the ids of the accepted incidents whose rows a version left out.

    Two faults of a kind on one day share an id, and one of them may be accepted while the other isn't.
    """
    training, unaccepted = manifest.training, {incident.id for incident in review.incidents}

    def was_left_out(accepted: Scope) -> bool:
        scopes = training.left_out_scopes
        return scopes is None or any(scope[2:] == accepted[2:] and accepted.overlap(*scope[:2]) for scope in scopes)

    accepted = (incident for incident in review.accepted if incident.id in training.left_out)
    return [
        incident.id for incident in accepted if incident.id not in unaccepted or was_left_out(incident.finding.scope)
    ]


def is_untainted(manifest: Manifest, review: Review, calendar: Calendar) -> bool:
    """Return whether a version learned no rows of an incident, and follows no change that has since been withdrawn."""
    changes = {change.incident for change in review.changes}
    return changes.issuperset(manifest.training.accepted or ()) and not incidents_learned(manifest, review, calendar)


def untainted_before(store: Store, day: date, review: Review, calendar: Calendar, days: int) -> Iterator[str]:
    """Yield the untainted trusted versions from before `day`, newest first, as far as `days` behind the newest."""
    versions = store.trusted_before(day)
    if newest := next(versions, None):
        for version in (newest, *takewhile(lambda older: log_day(older) >= log_day(newest) - days * DAY, versions)):
            if (manifest := store.manifest(version)) and is_untainted(manifest, review, calendar):
                yield version


def why_no_update(config: Config, parent: StoredModel | None, day: date) -> str | None:
    """Return why `parent` can't be updated under this config, or None if it can."""
    if config.label.use_open_rows:
        return "with label.use_open_rows it would see each row just once, before most events have come"
    if not parent:
        return f"no version from before {day} has passed"
    if POSTERIOR not in parent.manifest.files:
        return f"{parent.version} has no posterior"
    if parent.manifest.training.settings != model_settings(config):
        return f"the features, the label or the model's settings have changed since {parent.version}"
    if not parent.manifest.training.learned.keys().isdisjoint(config.train.exclude):
        return f"{parent.version} has learned from a day that is now under train.exclude"
    return None
