"""The exact conditional mutual information of one candidate, measured on reference rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adcore.compiled import Floats
from adcore.features.levels import Feature, conjoin
from adcore.memory import kept
from adcore.model.design import Block, Design
from adcore.model.fit import ROUGH, fit
from adcore.model.model import Weights
from adcore.model.objective import Scored, at_offsets, recentred, total_loss
from adcore.rows.sums import Shards
from adcore.selection.residuals import Residuals


@dataclass(frozen=True)
class Frozen:
    """A model's scores on the fit rows and on the reference rows."""

    design: Design
    fitted: Shards[Scored]
    reference: Shards[Scored]

    @cached_property
    def residuals(self) -> tuple[Residuals, Residuals]:
        return Residuals.of(self.fitted), Residuals.of(self.reference)

    def with_feature(self, feature: Feature, l2: float, tolerance: float = ROUGH / 10) -> "Frozen":
        """The scores once this feature alone has been fitted on top of them."""
        correction = fit(self.design, {feature: l2}, tolerance=tolerance, base=self.fitted)
        return Frozen(self.design, correction.rows, shifted(self.reference, correction.weights, [feature]))

    def gain_over(self, other: "Frozen") -> float:
        """In nats, on the reference rows."""
        return total_loss(other.reference) - total_loss(self.reference)


def scored(blocks: Shards[Block], weights: Weights, features: Iterable[Feature]) -> Shards[Scored]:
    return shifted(at_offsets(blocks), weights, features)


def shifted(rows: Shards[Scored], weights: Weights, features: Iterable[Feature], sign: int = 1) -> Shards[Scored]:
    """Add these features' weights, or take them away.

    The intercept is fitted afresh: a day's overall rate moves, and no feature should get credit for that.
    """

    def shift(part: Scored) -> Scored:
        change: Floats = np.zeros_like(part.scores)
        for feature in features:
            weights.add(conjoin(part.block.factors, feature), change)
        return Scored(part.block, kept(part.scores + sign * change))

    return recentred(rows.map(shift))[0]
