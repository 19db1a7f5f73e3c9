"""The exact worth of one candidate, on top of frozen scores."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from adcore.compiled import Floats
from adcore.features.levels import Feature, conjoin, gather
from adcore.fitting.design import Block, Design
from adcore.fitting.fit import ROUGH, Fit, fit
from adcore.fitting.nesting import parent_codes
from adcore.fitting.objective import Scored, at_offsets, recentred, total_loss
from adcore.memory import kept
from adcore.model.model import Weights
from adcore.rows.sums import Shards
from adcore.selection.residuals import Residuals
from adcore.selection.support import Scale


class Trial(NamedTuple):
    after: "Frozen"
    gain: float
    """In nats on the reference rows: the conditional mutual information."""
    evidence: float
    """In nats on the fit rows, by Laplace's approximation."""


@dataclass(frozen=True)
class Frozen:
    """A model's scores on the fit rows and on the reference rows."""

    design: Design
    l2: Mapping[Feature, float]
    fitted: Shards[Scored]
    reference: Shards[Scored]

    @classmethod
    def of(cls, model: Fit, reference: Shards[Block]) -> "Frozen":
        rows = shifted(at_offsets(reference), model.weights, model.l2)
        return cls(model.objective.layout.design, model.l2, model.rows, rows)

    @cached_property
    def fitted_loss(self) -> float:
        return total_loss(self.fitted)

    @cached_property
    def reference_loss(self) -> float:
        return total_loss(self.reference)

    @cached_property
    def residuals(self) -> tuple[Residuals, Residuals]:
        return Residuals.of(self.fitted), Residuals.of(self.reference)

    @property
    def scale(self) -> Scale:
        return Scale(self.fitted_loss / max(self.reference_loss, 1), ROUGH * self.fitted_loss)

    def trial(self, feature: Feature, l2: float, tolerance: float = ROUGH / 10) -> Trial:
        """Fit this feature alone."""
        alone = fit(self.design, {feature: l2}, tolerance=tolerance, base=self.fitted)
        coder = self.design.coder(feature)
        table = np.append(alone.objective.parameters[:-1], np.float32(0))  # an unseen level has the last code
        reference = _changed(self.reference, lambda block, scores: gather(*coder(block), table, scores))
        after = Frozen(self.design, {**self.l2, feature: l2}, alone.rows, reference)
        information, weights = alone.objective.information()[:-1].astype(float), alone.weights.values.astype(float)
        cost = l2 * np.sum(weights**2) + np.sum(np.log1p(information / l2) * self._new_share(feature, information))
        return Trial(
            after, self.reference_loss - after.reference_loss, self.fitted_loss - after.fitted_loss - float(cost) / 2
        )

    def _new_share(self, feature: Feature, information: Floats) -> Floats:
        """Of each level's freedom, what its members in the model haven't used already. Only that is paid for."""
        share = np.ones(len(information))
        inside = [] if self.design.column(feature).has_lists else [f for f in self.l2 if set(f) < set(feature)]
        members = [each for each in inside if not any(set(each) < set(other) for other in inside)]
        for member, codes in zip(members, parent_codes(self.design, [(feature, m) for m in members]), strict=True):
            totals = np.bincount(codes + 1, information)[codes + 1]
            share *= 1 - information / (totals + self.l2[member])
        return share


def shifted(rows: Shards[Scored], weights: Weights, features: Iterable[Feature], sign: int = 1) -> Shards[Scored]:
    """Add these features' weights, or take them away."""

    def shift(block: Block, scores: Floats) -> None:
        change: Floats = np.zeros_like(scores)
        for feature in features:
            weights.add(conjoin(block.factors, feature), change)
        scores += sign * change

    return _changed(rows, shift)


def _changed(rows: Shards[Scored], change: Callable[[Block, Floats], None]) -> Shards[Scored]:
    """The intercept is fitted afresh: a day's overall rate moves, and no feature should get credit for that."""

    def changed(part: Scored) -> Scored:
        change(part.block, scores := part.scores.copy())
        return Scored(part.block, kept(scores))

    return recentred(rows.map(changed))[0]
