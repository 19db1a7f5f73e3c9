"""Parameter vectors: where each feature's weights lie, and how they map to slots.

A parameter vector is the features' tables end to end, and then the intercept. Its elements are called entries. Where
features share a slot, the entry of the feature that hits it most is the parameter (the original), and the others are
copies of it.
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
"""The memory that a fit needs at once for each entry. Its other vectors can go to disk.

Higher refuses fits that would have worked; lower lets a fit overrun the memory budget.
"""


class ParameterLayout:
    """The positions of some features' weights in a parameter vector. `tables` has each feature's slice."""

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
        self._dependencies = find_dependencies(design, features)
        self.products = DesignProducts(self.tables, dict(zip(features, columns, strict=True)), self._dependencies)

    def expand(self, parameters: Floats) -> Floats:
        """Return the entries that `DesignProducts.gather` takes for these parameters.

        Copies are filled in, and each dependent feature's weights are added to its determinant's table.
        """
        entries = self.with_copies(parameters)
        for determinant, dependent, codes in self._dependencies:
            functional_dependencies.push_down(codes, entries[self.tables[dependent]], entries[self.tables[determinant]])
        return entries

    def collect(self, sums: Floats) -> Floats:
        """Complete the sums from `DesignProducts.scatter` in place, by giving dependents their determinants' sums."""
        for determinant, dependent, codes in self._dependencies:
            functional_dependencies.pull_up(codes, sums[self.tables[determinant]], sums[self.tables[dependent]])
        return sums

    def with_copies(self, parameters: Floats) -> Floats:
        """Return a new vector in which each copy has the value of its original."""
        entries = parameters.copy()
        _copy_entries(self.originals, self.copies, entries)
        return entries

    def without_copies(self, sums: Floats) -> Floats:
        """Add each copy's sum to its original's and zero the copy, in place. Return the same vector."""
        _move_entries(self.copies, self.originals, sums)
        return sums

    def by_feature(self, values: Mapping[Feature, float]) -> Floats:
        """Return a vector with each feature's value at all its entries. The intercept and the copies get 0."""
        vector = np.zeros(self.size, np.float32)
        for feature, table in self.tables.items():
            vector[table] = values[feature]
        vector[self.copies] = 0
        return vector

    def by_slot(self, vector: np.ndarray) -> np.ndarray:
        """Return the vector without the copies and the intercept, which leaves one entry for each slot."""
        return np.delete(vector[: len(self.slots)], self.copies)

    def weights(self, parameters: Floats) -> Weights:
        """Convert a parameter vector to a model's weights."""
        return Weights(self.design.bits, float(parameters[-1]), self.by_slot(self.slots), self.by_slot(parameters))


@kernel
def _copy_entries(sources: Integers, targets: Integers, vector: Floats) -> None:
    """Copy the vector's entries at the indices `sources` to the indices `targets`."""
    for at in range(len(sources)):
        vector[targets[at]] = vector[sources[at]]


@kernel
def _move_entries(sources: Integers, targets: Integers, vector: Floats) -> None:
    """Add the vector's entries at the indices `sources` to those at `targets`, and zero the sources."""
    for at in range(len(sources)):
        vector[targets[at]] += vector[sources[at]]
        vector[sources[at]] = 0
