"""A candidate's selection score, from fitting it alone on top of the model's frozen scores.

The score is in nats: what the candidate gains on the reference rows, plus the evidence of the fit rows. One reference
day can't confirm a weak effect, which all the days together can. But the fit rows are also misled by a burst from one
session, or by an effect that has ended. So they count only as far as the reference rows allow.

The evidence is the log marginal likelihood of the fit rows with the candidate, less that without it.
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
"""The nats that count as a clear gain: odds of twenty to one. Lower keeps noise; higher drops weak effects."""
MIN_REFERENCE_GAIN = -2.0
"""The reference gain, in nats, below which no evidence counts. Lower keeps ended effects; higher drops unlucky ones."""


class SelectionScorer(NamedTuple):
    """Combines a candidate's gain on the reference rows and its evidence on the fit rows into a selection score."""

    ratio: float
    """The fit rows' loss over the reference rows', which scales a reference gain up to the fit rows."""
    slack: float
    """The nats of evidence that are ignored. Fits are rough, so a few more solver steps might gain as much."""

    def selection_score(self, gain: ArrayLike, expected_gain: ArrayLike, evidence: ArrayLike) -> Floats:
        """Return the reference gain plus as much of the evidence as the reference rows allow, in nats.

        The evidence is capped by `expected_gain`, scaled up to the fit rows. That is the reference gain if the fitted
        weights were right, and is 0 where no level recurs.
        """
        credit = np.clip(np.subtract(evidence, self.slack), 0, np.multiply(expected_gain, self.ratio))
        return np.asarray(gain + np.where(np.less(gain, MIN_REFERENCE_GAIN), 0, credit))


class Trial(NamedTuple):
    """The result of fitting one candidate on top of frozen scores."""

    after: "FrozenScores"
    """The scores with the candidate added."""
    gain: float
    """The fall in the reference rows' loss, in nats: the conditional mutual information."""
    evidence: float
    """The rise in the fit rows' log marginal likelihood, in nats, by Laplace's approximation."""


@dataclass(frozen=True)
class FrozenScores:
    """A model's scores on the fit rows and on the reference rows, on top of which candidates are tried."""

    design: Design
    l2: Mapping[Feature, float]
    fitted: Shards[ScoredBlock]
    reference: Shards[ScoredBlock]

    @classmethod
    def of(cls, model: Fit, reference: Shards[Block]) -> "FrozenScores":
        """Freeze a model's scores on the fit rows and on the reference rows, where its intercept is refitted."""
        rows = add_features(offset_scores(reference), model.weights, model.l2)
        return cls(model.objective.layout.design, model.l2, model.rows, rows)

    @cached_property
    def fitted_loss(self) -> float:
        """The summed log loss of the fit rows."""
        return total_loss(self.fitted)

    @cached_property
    def reference_loss(self) -> float:
        """The summed log loss of the reference rows."""
        return total_loss(self.reference)

    @cached_property
    def residuals(self) -> tuple[Residuals, Residuals]:
        """The packed residuals of the fit rows and of the reference rows, for screening."""
        return Residuals.of(self.fitted), Residuals.of(self.reference)

    @property
    def selection_scorer(self) -> SelectionScorer:
        """The formula for selection scores, scaled to these rows' losses."""
        return SelectionScorer(self.fitted_loss / max(self.reference_loss, 1), COARSE_TOLERANCE * self.fitted_loss)

    def trial(self, feature: Feature, l2: float, tolerance: float = COARSE_TOLERANCE / 10) -> Trial:
        """Fit one feature on top of the frozen scores, and return its gain, its evidence and the new scores."""
        alone = fit(self.design, {feature: l2}, tolerance=tolerance, base=self.fitted)
        encode = self.design.encoder(feature)
        table = np.append(alone.objective.parameters[:-1], np.float32(0))  # an unseen level has the last code
        reference = _adjust_scores(self.reference, lambda block, scores: gather(*encode(block), table, scores))
        after = FrozenScores(self.design, {**self.l2, feature: l2}, alone.rows, reference)
        information, weights = alone.objective.information()[:-1].astype(float), alone.weights.values.astype(float)
        cost = l2 * np.sum(weights**2) + np.sum(np.log1p(information / l2) * self._unused_freedom(feature, information))
        return Trial(
            after, self.reference_loss - after.reference_loss, self.fitted_loss - after.fitted_loss - float(cost) / 2
        )

    def _unused_freedom(self, feature: Feature, information: Floats) -> Floats:
        """Return the share of each level's freedom that the feature's members in the model haven't used already.

        The evidence charges a candidate for only that share.
        """
        share = np.ones(len(information))
        subsets = [] if self.design.column(feature).has_lists else [f for f in self.l2 if set(f) < set(feature)]
        members = [subset for subset in subsets if not any(set(subset) < set(other) for other in subsets)]
        for member, codes in zip(members, parent_codes(self.design, [(feature, m) for m in members]), strict=True):
            totals = np.bincount(codes + 1, information)[codes + 1]
            share *= 1 - information / (totals + self.l2[member])
        return share


def add_features(
    rows: Shards[ScoredBlock], weights: Weights, features: Iterable[Feature], sign: int = 1
) -> Shards[ScoredBlock]:
    """Return the rows with these features' weights added to their scores, and the intercept refitted.

    A `sign` of -1 subtracts the weights instead.
    """

    def shift(block: Block, scores: Floats) -> None:
        change: Floats = np.zeros_like(scores)
        for feature in features:
            weights.add(conjoin(block.factors, feature), change)
        scores += sign * change

    return _adjust_scores(rows, shift)


def _adjust_scores(rows: Shards[ScoredBlock], adjust: Callable[[Block, Floats], None]) -> Shards[ScoredBlock]:
    """Return the rows with `adjust` applied to a copy of each block's scores, and the intercept refitted.

    A day's overall rate moves, and no feature should get credit for that.
    """

    def adjust_block(scored: ScoredBlock) -> ScoredBlock:
        adjust(scored.block, scores := scored.scores.copy())
        return ScoredBlock(scored.block, spill_if_needed(scores))

    return refit_intercept(rows.map(adjust_block))[0]
