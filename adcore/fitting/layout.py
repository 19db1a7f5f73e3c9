"""Parameter vectors, and their products with the design matrix.

A parameter vector is the features' tables end to end, and then the intercept. Where features share a slot, the
entry of the feature that hits it most is the parameter, and the others are copies of it.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from adcore import memory
from adcore.compiled import Floats, Integers, kernel
from adcore.features.levels import Feature
from adcore.fitting import functional_dependencies
from adcore.fitting.design import Design
from adcore.fitting.functional_dependencies import find_dependencies
from adcore.fitting.products import DesignProducts
from adcore.fitting.slots import concatenate, shared_slots
from adcore.model.model import Weights

_BYTES_PER_ENTRY = 64
"""What a fit holds in memory at once. Its other vectors can go to disk."""


class ParameterLayout:
    """Where each of some features sits in a parameter vector."""

    def __init__(self, design: Design, features: Sequence[Feature]) -> None:
        columns = design.columns(features)
        ends = np.cumsum([0, *(len(column.slots) for column in columns)]).tolist()
        job = f"fitting {ends[-1]:,} weights"
        memory.require(_BYTES_PER_ENTRY * ends[-1], job, "use fewer conjunctions, days or bits")
        self.design = design
        self.tables = {feature: slice(*ends[index : index + 2]) for index, feature in enumerate(features)}
        self.slots = memory.spill_if_needed(concatenate([column.slots for column in columns], np.uint32))
        self.size = len(self.slots) + 1
        self.copies, self.originals = shared_slots(self.slots, [column.hits for column in columns], design.bits)
        self._carried = find_dependencies(design, features)
        self.products = DesignProducts(self.tables, dict(zip(features, columns, strict=True)), self._carried)

    def expand(self, parameters: Floats) -> Floats:
        """The entries that `Products.gather` takes."""
        entries = self.with_copies(parameters)
        for carrier, feature, codes in self._carried:
            functional_dependencies.push_down(codes, entries[self.tables[feature]], entries[self.tables[carrier]])
        return entries

    def collect(self, sums: Floats) -> Floats:
        """Complete what `Products.scatter` has added up, in place."""
        for carrier, feature, codes in self._carried:
            functional_dependencies.pull_up(codes, sums[self.tables[carrier]], sums[self.tables[feature]])
        return sums

    def with_copies(self, parameters: Floats) -> Floats:
        entries = parameters.copy()
        _copy(self.originals, self.copies, entries)
        return entries

    def without_copies(self, sums: Floats) -> Floats:
        """Move each copy's sum to its original, in place."""
        _move(self.copies, self.originals, sums)
        return sums

    def by_feature(self, values: Mapping[Feature, float]) -> Floats:
        """Each feature's value at its parameters. The intercept and the copies get 0."""
        vector = np.zeros(self.size, np.float32)
        for feature, table in self.tables.items():
            vector[table] = values[feature]
        vector[self.copies] = 0
        return vector

    def by_slot(self, vector: np.ndarray) -> np.ndarray:
        """Without the copies and the intercept, which leaves one entry for each slot."""
        return np.delete(vector[: len(self.slots)], self.copies)

    def weights(self, parameters: Floats) -> Weights:
        return Weights(self.design.bits, float(parameters[-1]), self.by_slot(self.slots), self.by_slot(parameters))


@kernel
def _copy(sources: Integers, targets: Integers, vector: Floats) -> None:
    for at in range(len(sources)):
        vector[targets[at]] = vector[sources[at]]


@kernel
def _move(sources: Integers, targets: Integers, vector: Floats) -> None:
    for at in range(len(sources)):
        vector[targets[at]] += vector[sources[at]]
        vector[sources[at]] = 0
