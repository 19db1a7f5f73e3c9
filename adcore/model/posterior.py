"""What a model knows about its weights: each is normal, with the precision q = λ + h (Laplace's approximation).

λ is the prior precision of the slot's feature, and h = Σ p(1−p) over the rows that hit the slot.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from adcore.compiled import Floats, Integers
from adcore.features.levels import Feature
from adcore.model.model import Weights


@dataclass(frozen=True, eq=False)
class Posterior:
    weights: Weights
    """The means, in the order of their slots."""
    precision: Floats
    prior: Floats
    """Each slot's λ."""
    intercept_precision: float
    l2: Mapping[Feature, float]
    """The precision of a level that has no slot yet."""

    @classmethod
    def of(
        cls, weights: Weights, precision: Floats, prior: Floats, intercept: float, l2: Mapping[Feature, float]
    ) -> "Posterior":
        """From slots in any order."""
        order = np.argsort(weights.slots, kind="stable")
        return cls(weights, precision.astype(np.float32), prior, intercept, l2).take(order)

    def indices_of(self, slots: Integers) -> Integers:
        """Each slot's index here, or -1."""
        places = np.searchsorted(self.weights.slots, slots)
        return np.where(np.append(self.weights.slots, -1)[places] == slots, places, -1)

    def take(self, places: Integers) -> "Posterior":
        """Of just these slots, which stay in the order given."""
        weights = replace(self.weights, slots=self.weights.slots[places], values=self.weights.values[places])
        return replace(self, weights=weights, precision=self.precision[places], prior=self.prior[places])

    def with_weights(self, slots: Integers, values: Floats, feature: Feature) -> "Posterior":
        """Return a copy with these means at these distinct slots. A new slot gets the feature's prior precision."""
        places = self.indices_of(slots)
        known = places >= 0
        prior = np.full(len(slots), self.l2[feature], np.float32)
        precision = prior.copy()
        prior[known], precision[known] = self.prior[places[known]], self.precision[places[known]]
        weights = replace(self.weights, slots=slots.astype(np.uint32), values=values.astype(np.float32))
        return self.updated_with(replace(self, weights=weights, precision=precision, prior=prior))

    def with_drift(self, drift: float, days: float) -> "Posterior":
        """Each day, this share of every effect's variance is drawn afresh from its prior.

        So a level with much traffic is soon as uncertain as one with less, and follows its latest days.
        """
        lasting = np.float32((1 - drift) ** days)
        precision = 1 / (lasting / self.precision + (1 - lasting) / self.prior)
        intercept = 1 / (1 / self.intercept_precision + drift * days)
        weights = replace(self.weights, values=np.sqrt(lasting) * self.weights.values)
        return replace(self, weights=weights, precision=precision, intercept_precision=intercept)

    def updated_with(self, newer: "Posterior") -> "Posterior":
        """The newer one, and this one's slots that it lacks."""
        others = np.ones(len(self.prior) + 1, bool)
        others[self.indices_of(newer.weights.slots)] = False

        def joined(mine: np.ndarray, theirs: np.ndarray) -> np.ndarray:
            return np.concatenate([mine[others[:-1]], theirs])

        slots = joined(self.weights.slots, newer.weights.slots)
        values = joined(self.weights.values, newer.weights.values)
        precision, prior = joined(self.precision, newer.precision), joined(self.prior, newer.prior)
        weights = replace(newer.weights, slots=slots, values=values)
        return Posterior.of(weights, precision, prior, newer.intercept_precision, newer.l2)
