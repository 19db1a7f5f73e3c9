"""A candidate's selection score, from fitting it alone on top of the model's frozen scores.

The score is in nats: what the candidate gains on the reference rows, plus the evidence of the fit rows. One reference
day can't confirm a weak effect, which all the days together can. But the fit rows are also misled by a burst from one
session, or by an effect that has ended. So they count only as far as the reference rows allow.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from adcore.compiled import Floats
from adcore.features.levels import Feature, conjoin, gather
from adcore.fitting.design import Block, Design
from adcore.fitting.fit import COARSE_TOLERANCE, Fit, fit
from adcore.fitting.hierarchies import parent_codes
from adcore.fitting.objective import ScoredBlock, offset_scores, refit_intercept, total_loss
from adcore.memory import spill_if_needed
from adcore.model.model import Weights
from adcore.rows.map_reduce import Shards
from adcore.selection.residuals import Residuals

MIN_SELECTION_SCORE = 3.0
"""In nats: twenty to one."""
MIN_REFERENCE_GAIN = -2.0
"""A gain on the reference rows below this, which no evidence makes up for."""


class SelectionScorer(NamedTuple):
    ratio: float
    """The fit rows' loss over the reference rows'."""
    slack: float
    """Fits are rough, so this much evidence may be just that of a few more steps."""

    def selection_score(self, gain: ArrayLike, promise: ArrayLike, evidence: ArrayLike) -> Floats:
        """`promise` is the gain if the fitted weights were right. It is 0 where no level recurs."""
        credit = np.clip(np.subtract(evidence, self.slack), 0, np.multiply(promise, self.ratio))
        return np.asarray(gain + np.where(np.less(gain, MIN_REFERENCE_GAIN), 0, credit))


class Trial(NamedTuple):
    after: "FrozenScores"
    gain: float
    """In nats on the reference rows: the conditional mutual information."""
    evidence: float
    """In nats on the fit rows, by Laplace's approximation."""


@dataclass(frozen=True)
class FrozenScores:
    """A model's scores on the fit rows and on the reference rows."""

    design: Design
    l2: Mapping[Feature, float]
    fitted: Shards[ScoredBlock]
    reference: Shards[ScoredBlock]

    @classmethod
    def of(cls, model: Fit, reference: Shards[Block]) -> "FrozenScores":
        rows = add_features(offset_scores(reference), model.weights, model.l2)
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
    def scale(self) -> SelectionScorer:
        return SelectionScorer(self.fitted_loss / max(self.reference_loss, 1), COARSE_TOLERANCE * self.fitted_loss)

    def trial(self, feature: Feature, l2: float, tolerance: float = COARSE_TOLERANCE / 10) -> Trial:
        """Fit this feature alone."""
        alone = fit(self.design, {feature: l2}, tolerance=tolerance, base=self.fitted)
        coder = self.design.encoder(feature)
        table = np.append(alone.objective.parameters[:-1], np.float32(0))  # an unseen level has the last code
        reference = _changed(self.reference, lambda block, scores: gather(*coder(block), table, scores))
        after = FrozenScores(self.design, {**self.l2, feature: l2}, alone.rows, reference)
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


def add_features(
    rows: Shards[ScoredBlock], weights: Weights, features: Iterable[Feature], sign: int = 1
) -> Shards[ScoredBlock]:
    """Add these features' weights, or take them away."""

    def shift(block: Block, scores: Floats) -> None:
        change: Floats = np.zeros_like(scores)
        for feature in features:
            weights.add(conjoin(block.factors, feature), change)
        scores += sign * change

    return _changed(rows, shift)


def _changed(rows: Shards[ScoredBlock], change: Callable[[Block, Floats], None]) -> Shards[ScoredBlock]:
    """The intercept is fitted afresh: a day's overall rate moves, and no feature should get credit for that."""

    def changed(part: ScoredBlock) -> ScoredBlock:
        change(part.block, scores := part.scores.copy())
        return ScoredBlock(part.block, spill_if_needed(scores))

    return refit_intercept(rows.map(changed))[0]
