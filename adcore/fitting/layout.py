"""Parameter vectors, and their products with the design matrix.

A parameter vector is the features' tables end to end, and then the intercept. Where features share a slot, the
entry of the feature that hits it most is the parameter, and the others are copies of it.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from adcore import memory
from adcore.compiled import Floats, Integers, kernel
from adcore.features.levels import Feature, gather, scatter
from adcore.fitting import carrying
from adcore.fitting.carrying import Carried, find_carriers
from adcore.fitting.design import Block, Column, Design
from adcore.fitting.fours import Four, gather_four, in_fours, scatter_four
from adcore.fitting.slots import SMALL_TABLE, concatenate, shared_slots
from adcore.model.model import Weights

_BYTES_PER_ENTRY = 64
"""What a fit holds in memory at once. Its other vectors can go to disk."""


class Layout:
    """Where each of some features sits in a parameter vector."""

    def __init__(self, design: Design, features: Sequence[Feature]) -> None:
        columns = design.columns(features)
        ends = np.cumsum([0, *(len(column.slots) for column in columns)]).tolist()
        job = f"fitting {ends[-1]:,} weights"
        memory.require(_BYTES_PER_ENTRY * ends[-1], job, "use fewer conjunctions, days or bits")
        self.design = design
        self.tables = {feature: slice(*ends[index : index + 2]) for index, feature in enumerate(features)}
        self.slots = memory.kept(concatenate([column.slots for column in columns], np.uint32))
        self.size = len(self.slots) + 1
        self.copies, self.originals = shared_slots(self.slots, [column.hits for column in columns], design.bits)
        self._carried = find_carriers(design, features)
        self.products = Products(self.tables, dict(zip(features, columns, strict=True)), self._carried)

    def for_rows(self, parameters: Floats) -> Floats:
        """The entries that `Products.gather` takes."""
        entries = self.with_copies(parameters)
        for carrier, feature, codes in self._carried:
            carrying.push_down(codes, entries[self.tables[feature]], entries[self.tables[carrier]])
        return entries

    def from_rows(self, sums: Floats) -> Floats:
        """Complete what `Products.scatter` has added up, in place."""
        for carrier, feature, codes in self._carried:
            carrying.pull_up(codes, sums[self.tables[carrier]], sums[self.tables[feature]])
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


class Products:
    """The part of a layout that goes to the rows."""

    def __init__(
        self, tables: Mapping[Feature, slice], columns: Mapping[Feature, Column], carried: Sequence[Carried]
    ) -> None:
        self._tables, self._carriers = tables, {each.feature: each.carrier for each in carried}
        own = {feature: column for feature, column in columns.items() if feature not in self._carriers}
        # Large tables go singly, to stay in cache. So do lists.
        self._fours = in_fours(
            {f: len(c.slots) for f, c in own.items() if len(c.slots) <= SMALL_TABLE and not c.has_lists}
        )
        self._singles = [feature for feature in own if not any(feature in four for four in self._fours)]

    def gather(self, block: Block, entries: Floats, per_row: Floats) -> None:
        """per_row += X · entries"""
        per_row += entries[-1]
        for four in self._fours:
            gather_four(*self._codes_and_tables(four, block, entries), per_row)
        for feature in self._singles:
            gather(*block.codes[feature], entries[self._tables[feature]], per_row)
        for feature, carrier in self._carriers.items():
            if len(exceptions := block.exceptions[carrier, feature]):
                carrying.gather_exceptions(exceptions, entries[self._tables[feature]], per_row)

    def scatter(self, block: Block, per_row: Floats, entries: Floats) -> None:
        """entries += Xᵀ · per_row"""
        entries[-1] += per_row.sum(dtype=np.float64)
        for four in self._fours:
            scatter_four(*self._codes_and_tables(four, block, entries), per_row)
        for feature in self._singles:
            scatter(*block.codes[feature], per_row, entries[self._tables[feature]])
        for feature, carrier in self._carriers.items():
            if len(exceptions := block.exceptions[carrier, feature]):
                carrying.scatter_exceptions(exceptions, per_row, entries[self._tables[feature]])

    def _codes_and_tables(self, four: Sequence[Feature], block: Block, entries: Floats) -> tuple[Four, Four]:
        return tuple(block.codes[f].values for f in four), tuple(entries[self._tables[f]] for f in four)


@kernel
def _copy(sources: Integers, targets: Integers, vector: Floats) -> None:
    for at in range(len(sources)):
        vector[targets[at]] = vector[sources[at]]


@kernel
def _move(sources: Integers, targets: Integers, vector: Floats) -> None:
    for at in range(len(sources)):
        vector[targets[at]] += vector[sources[at]]
        vector[sources[at]] = 0
