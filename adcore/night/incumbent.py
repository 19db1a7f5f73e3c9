"""The model that tonight's must not be worse than."""

import logging
from dataclasses import dataclass
from datetime import date

from adcore.errors import StoreError
from adcore.features.inputs import Inputs
from adcore.logs.calendar import instant
from adcore.model.model import Model
from adcore.store.store import Store

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Incumbent:
    version: str
    model: Model
    trained_until: int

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
            return Incumbent(version, artifact.model(), instant(artifact.manifest.trained_until))
    return None
