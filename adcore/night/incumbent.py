"""The model that tonight's must not be worse than, and that an update builds on."""

import logging
from dataclasses import dataclass
from datetime import date

from adcore.config.digests import model_settings
from adcore.config.schema import Config
from adcore.errors import StoreError
from adcore.features.inputs import Inputs
from adcore.logs.calendar import instant
from adcore.model.model import Model
from adcore.store.artifact import POSTERIOR
from adcore.store.records import Manifest
from adcore.store.store import Store

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Incumbent:
    manifest: Manifest
    model: Model

    @property
    def version(self) -> str:
        return self.manifest.version

    @property
    def trained_until(self) -> int:
        return instant(self.manifest.trained_until)

    @property
    def learned(self) -> dict[str, int | None]:
        """The latest days that it or its ancestors have learned from, with their positives if they were whole."""
        return dict(self.manifest.training.get("learned", {}))

    def can_score(self, inputs: Inputs) -> bool:
        """Whether shards of these inputs have every column that it reads."""
        return {factor.input for factor in self.model.factors} <= set(inputs.columns)


def find_incumbent(store: Store, day: date) -> Incumbent | None:
    for version in store.trusted_before(day):
        try:
            artifact = store.artifact(version)
        except StoreError as error:
            logger.warning("passing over %s as the incumbent: %s", version, error)
        else:
            return Incumbent(artifact.manifest, artifact.model())
    return None


def why_no_update(config: Config, incumbent: Incumbent | None, day: date) -> str | None:
    if config.label.use_open_rows:
        return "with label.use_open_rows it would see each row just once, before most events have come"
    if not incumbent:
        return f"no version from before {day} has passed"
    if POSTERIOR not in incumbent.manifest.files:
        return f"{incumbent.version} has no posterior"
    if incumbent.manifest.training.get("settings") != model_settings(config):
        return f"the features, the label or the model's settings have changed since {incumbent.version}"
    if not incumbent.learned.keys().isdisjoint(map(str, config.train.exclude)):
        return f"{incumbent.version} has learned from a day that is now under train.exclude"
    return None
