"""A trained model: score = intercept + Σ weight[hash mod 2^bits] over its features' levels + any low-rank terms."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adcore.arrow import pa
from adcore.compiled import Floats, Integers, in_place_kernel
from adcore.features.factors import Factor, factor_levels
from adcore.features.inputs import Inputs
from adcore.features.levels import Feature, Levels, conjoin, gather
from adcore.model.low_rank import LowRankTerm, with_terms


@dataclass(frozen=True, eq=False)
class Weights:
    """A model's intercept and its table of 2^bits weights, stored sparsely as the slots in use and their values."""

    bits: int
    intercept: float
    slots: Integers
    values: Floats

    @cached_property
    def table(self) -> Floats:
        """The dense table of 2^bits weights, with 0 in the unused slots."""
        table = np.zeros(1 << self.bits, np.float32)
        table[self.slots] = self.values
        return table

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Pickle only the slots in use, so that each worker builds its own dense table."""
        return Weights, (self.bits, self.intercept, self.slots, self.values)

    def fold_into(self, bits: int) -> Weights:
        """Return the weights in a smaller table of 2^bits slots, as a start for a fit.

        Of weights that come to share a slot, one survives.
        """
        slots, first = np.unique(self.slots & np.uint32((1 << bits) - 1), return_index=True)
        return Weights(bits, self.intercept, slots, self.values[first])

    def at(self, slots: Integers) -> Floats:
        """Return the weights at some slots, without building the dense table. The slots in use must be ascending."""
        places = np.searchsorted(self.slots, slots)
        return np.asarray(np.append(self.values, 0)[places] * (np.append(self.slots, -1)[places] == slots), np.float32)

    def overlaid(self, slots: Integers, values: Floats) -> Weights:
        """Return the weights with these values at these slots, which needn't be in use yet."""
        slots, first = np.unique(np.append(slots, self.slots), return_index=True)
        return Weights(self.bits, self.intercept, slots, np.append(values, self.values)[first])

    def slots_of(self, levels: Levels) -> Levels:
        """Return the slot of each hashed level."""
        return Levels(levels.values & np.uint32((1 << self.bits) - 1), levels.starts)

    def of_levels(self, levels: Levels) -> Floats:
        """Return the weight of each hashed level, which is 0 if it has none."""
        return self.table[self.slots_of(levels).values]

    def add(self, levels: Levels, scores: Floats) -> None:
        """Add the weights of each row's hashed levels to the row's score, in place."""
        gather(*self.slots_of(levels), self.table, scores)


@dataclass(frozen=True, eq=False)
class Model:
    """A trained logistic regression: its input columns, the factors and features made from them, and its weights."""

    inputs: Inputs
    factors: tuple[Factor, ...]
    features: tuple[Feature, ...]
    weights: Weights
    low_rank: tuple[LowRankTerm, ...] = ()

    @property
    def conjunctions(self) -> list[Feature]:
        return [feature for feature in self.features if len(feature) > 1]

    def levels(self, encoded: Mapping[str, pa.Array]) -> Iterator[Levels]:
        """Return an iterator over the features, giving each feature's hashed levels on rows of encoded inputs."""
        factors = factor_levels(self.factors, encoded, self.inputs.timezone)
        return (conjoin(factors, feature) for feature in self.features)

    def scores(self, encoded: Mapping[str, pa.Array], rows: int) -> Floats:
        """Return the log odds of `rows` rows of encoded inputs, as on real traffic: no subsampling offset applies."""
        return self.scores_of_levels(factor_levels(self.factors, encoded, self.inputs.timezone), rows)

    def scores_of_levels(self, factors: Mapping[str, Levels], rows: int) -> Floats:
        """Return the log odds of `rows` rows, given their hashed levels by factor."""
        scores = np.full(rows, self.weights.intercept)
        for feature in self.features:
            self.weights.add(conjoin(factors, feature), scores)
        return with_terms(scores, self.low_rank, factors)


@in_place_kernel
def sigmoid(score: float) -> float:
    """Convert log odds to a probability."""
    return float(1 / (1 + np.exp(-score)))


def probabilities(scores: Floats) -> Floats:
    """Convert an array of log odds to probabilities."""
    _fill_probabilities(scores, result := np.empty(len(scores)))
    return result


@in_place_kernel
def _fill_probabilities(scores: Floats, result: Floats) -> None:
    """Write the probability for each of the log odds into `result`."""
    for row in range(len(scores)):
        result[row] = sigmoid(scores[row])


def build_model(
    inputs: Inputs,
    factors: Iterable[Factor],
    features: Iterable[Feature],
    weights: Weights,
    low_rank: tuple[LowRankTerm, ...] = (),
) -> Model:
    """Return a model of these features, weights and low-rank terms, leaving out the factors that none of them uses."""
    features = tuple(features)
    used = {name for members in (*features, *(term.pair for term in low_rank)) for name in members}
    return Model(inputs, tuple(factor for factor in factors if factor.name in used), features, weights, low_rank)
