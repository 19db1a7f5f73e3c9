"""The posterior of a model's weights: each is normal, with the precision q = λ + h (Laplace's approximation).

λ is the prior precision of the slot's feature, and h = Σ p(1−p) over the rows that hit the slot.

Every array has an element for each slot in use.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from adcore.compiled import Floats, Integers
from adcore.features.levels import Feature
from adcore.model.model import Weights


@dataclass(frozen=True, eq=False)
class Posterior:
    """An independent normal distribution for each of a model's weights."""

    weights: Weights
    """The means, in ascending order of slot."""
    precision: Floats
    """Each slot's posterior precision: one over its variance."""
    prior: Floats
    """Each slot's λ."""
    intercept_precision: float
    l2: Mapping[Feature, float]
    """Each feature's λ, which is the precision of a level that has no slot yet."""

    @classmethod
    def of(
        cls, weights: Weights, precision: Floats, prior: Floats, intercept_precision: float, l2: Mapping[Feature, float]
    ) -> "Posterior":
        """Build a posterior from arrays whose slots are in any order, by sorting them."""
        order = np.argsort(weights.slots, kind="stable")
        return cls(weights, precision.astype(np.float32), prior, intercept_precision, l2).take(order)

    def indices_of(self, slots: Integers) -> Integers:
        """Return each slot's index in this posterior's arrays, or -1 for a slot that it lacks."""
        indices = np.searchsorted(self.weights.slots, slots)
        return np.where(np.append(self.weights.slots, -1)[indices] == slots, indices, -1)

    def take(self, indices: Integers) -> "Posterior":
        """Return the posterior of only the slots at these indices, in the order given."""
        weights = replace(self.weights, slots=self.weights.slots[indices], values=self.weights.values[indices])
        return replace(self, weights=weights, precision=self.precision[indices], prior=self.prior[indices])

    def with_weights(self, slots: Integers, values: Floats, feature: Feature) -> "Posterior":
        """Return a copy with these means at these distinct slots. A new slot gets the feature's prior precision."""
        indices = self.indices_of(slots)
        known = indices >= 0
        prior = np.full(len(slots), self.l2[feature], np.float32)
        precision = prior.copy()
        prior[known], precision[known] = self.prior[indices[known]], self.precision[indices[known]]
        weights = replace(self.weights, slots=slots.astype(np.uint32), values=values.astype(np.float32))
        return self.updated_with(replace(self, weights=weights, precision=precision, prior=prior))

    def with_drift(self, drift: float, days: float, own_drifts: Mapping[Feature, float] | None = None) -> "Posterior":
        """Return the posterior aged by `days`: means shrink towards 0, and precisions towards the prior.

        Each day, the share `drift` of every effect's variance is drawn afresh from its prior. So a level with much
        traffic is soon as uncertain as one with less, and follows its latest days. Some features may have their
        `own_drifts`. A slot's feature is known by its λ.
        """
        retained = np.full(len(self.prior), (1 - drift) ** days, np.float32)
        for feature, own in (own_drifts or {}).items():
            retained[self.prior == np.float32(self.l2[feature])] = (1 - own) ** days
        precision = 1 / (retained / self.precision + (1 - retained) / self.prior)
        intercept_precision = 1 / (1 / self.intercept_precision + drift * days)
        weights = replace(self.weights, values=np.sqrt(retained) * self.weights.values)
        return replace(self, weights=weights, precision=precision, intercept_precision=intercept_precision)

    def updated_with(self, newer: "Posterior") -> "Posterior":
        """Return the newer posterior, extended by the slots that only this posterior has."""
        only_here = np.ones(len(self.prior) + 1, bool)
        only_here[self.indices_of(newer.weights.slots)] = False

        def joined(old: np.ndarray, new: np.ndarray) -> np.ndarray:
            return np.concatenate([old[only_here[:-1]], new])

        slots = joined(self.weights.slots, newer.weights.slots)
        values = joined(self.weights.values, newer.weights.values)
        precision, prior = joined(self.precision, newer.precision), joined(self.prior, newer.prior)
        weights = replace(newer.weights, slots=slots, values=values)
        return Posterior.of(weights, precision, prior, newer.intercept_precision, newer.l2)
