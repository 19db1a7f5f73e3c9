"""A trained model: score = intercept + Σ weight[hash mod 2^bits] over the levels of its features."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from adcore.compiled import Floats, Integers, inlined, kernel
from adcore.features.factors import Factor, factor_levels
from adcore.features.inputs import Inputs
from adcore.features.levels import Feature, Levels, conjoin, gather


@dataclass(frozen=True, eq=False)
class Weights:
    """One table of 2^bits slots, kept as the slots in use."""

    bits: int
    intercept: float
    slots: Integers
    values: Floats

    @cached_property
    def table(self) -> Floats:
        table = np.zeros(1 << self.bits, np.float32)
        table[self.slots] = self.values
        return table

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Workers get the slots in use, and build their own table."""
        return Weights, (self.bits, self.intercept, self.slots, self.values)

    def fold_into(self, bits: int) -> "Weights":
        """A start for a fit in a smaller table. Of weights that come to share a slot, one survives."""
        slots, first = np.unique(self.slots & np.uint32((1 << bits) - 1), return_index=True)
        return Weights(bits, self.intercept, slots, self.values[first])

    def slots_of(self, levels: Levels) -> Levels:
        return Levels(levels.values & np.uint32((1 << self.bits) - 1), levels.starts)

    def add(self, levels: Levels, scores: Floats) -> None:
        gather(*self.slots_of(levels), self.table, scores)


@dataclass(frozen=True, eq=False)
class Model:
    inputs: Inputs
    factors: tuple[Factor, ...]
    features: tuple[Feature, ...]
    weights: Weights

    @property
    def conjunctions(self) -> list[Feature]:
        return [feature for feature in self.features if len(feature) > 1]

    def levels(self, encoded: Mapping[str, pa.Array]) -> Iterator[Levels]:
        """The levels of each feature in turn."""
        factors = factor_levels(self.factors, encoded, self.inputs.timezone)
        return (conjoin(factors, feature) for feature in self.features)

    def scores(self, encoded: Mapping[str, pa.Array], rows: int) -> Floats:
        """Log odds on real traffic: no subsampling offset applies."""
        scores = np.full(rows, self.weights.intercept)
        for levels in self.levels(encoded):
            self.weights.add(levels, scores)
        return scores


@inlined
def sigmoid(score: float) -> float:
    return float(1 / (1 + np.exp(-score)))


@kernel
def probabilities(scores: Floats) -> Floats:
    result = np.empty(len(scores))
    for row in range(len(scores)):
        result[row] = sigmoid(scores[row])
    return result


def build_model(inputs: Inputs, factors: Iterable[Factor], features: Iterable[Feature], weights: Weights) -> Model:
    """With only those factors that the features use."""
    features = tuple(features)
    used = {name for feature in features for name in feature}
    return Model(inputs, tuple(factor for factor in factors if factor.name in used), features, weights)
