"""Earlier versions: the one to beat, and the last that learned nothing that is now in doubt."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from itertools import takewhile

from adcore.checks.incidents import Change, Incident
from adcore.checks.review import Review
from adcore.config.digests import model_settings
from adcore.config.schema import Config
from adcore.errors import StoreError
from adcore.features.inputs import Inputs
from adcore.logs.calendar import DAY, Calendar
from adcore.model.model import Model
from adcore.store.artifact import POSTERIOR
from adcore.store.records import Manifest, log_day
from adcore.store.store import Store

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredModel:
    manifest: Manifest
    model: Model

    @property
    def version(self) -> str:
        return self.manifest.version

    def can_score(self, inputs: Inputs) -> bool:
        """Whether shards of these inputs have every column that it reads."""
        return {factor.input for factor in self.model.factors} <= set(inputs.columns)

    def unfollowed(self, changes: Iterable[Change]) -> list[Change]:
        """Return the changes to bids that began or ended without its knowing."""
        training = self.manifest.training
        return [
            change
            for change in changes
            if change.moves_bids
            and not (
                change.last_step in training.changes and change.incident in (training.accepted or [change.incident])
            )
        ]


def first_readable(store: Store, versions: Iterable[str]) -> StoredModel | None:
    for version in versions:
        try:
            artifact = store.artifact(version)
        except StoreError as error:
            logger.warning("passing over %s: %s", version, error)
        else:
            return StoredModel(artifact.manifest, artifact.model())
    return None


def incidents_learned(manifest: Manifest, review: Review, calendar: Calendar) -> list[Incident]:
    """Return the findings whose rows a version learned, since it didn't know of them."""
    training = manifest.training
    learned = [(calendar.start(day), min(calendar.end(day), manifest.cutoff)) for day in training.learned]
    unknown = (each for each in review.findings if each.finding.check != "missing" and each.id not in training.left_out)
    return [each for each in unknown if any(each.finding.scope.overlap(*span) for span in learned)]


def is_untainted(manifest: Manifest, review: Review, calendar: Calendar) -> bool:
    """Whether a version learned no rows of an incident, and follows no change that has turned out not to be one."""
    changes = {change.incident for change in review.changes}
    return changes.issuperset(manifest.training.accepted or ()) and not incidents_learned(manifest, review, calendar)


def untainted_before(store: Store, day: date, review: Review, calendar: Calendar, days: int) -> Iterator[str]:
    """Yield the trusted versions that are untainted, newest first, as far as this many days behind the newest."""
    versions = store.trusted_before(day)
    if newest := next(versions, None):
        for version in (newest, *takewhile(lambda each: log_day(each) >= log_day(newest) - days * DAY, versions)):
            if (manifest := store.manifest(version)) and is_untainted(manifest, review, calendar):
                yield version


def why_no_update(config: Config, parent: StoredModel | None, day: date) -> str | None:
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
