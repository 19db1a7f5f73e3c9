"""The design matrix, stored by column: for each feature and row, a code into the feature's own table.

A parameter vector is those tables end to end, and then the intercept. Where features share a slot, the
entry of the feature that hits it most is the parameter, and the others are copies of it.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from adcore.compiled import Floats, Integers, kernel
from adcore.features.factors import Factor, factor_levels
from adcore.features.levels import Feature, Levels, conjoin, gather, scatter
from adcore.model.model import Weights
from adcore.model.slots import SMALL_TABLE, Numbering, SlotSet, concatenate, shared_slots
from adcore.rows.shard import Shard
from adcore.rows.sums import Rows

_Four = tuple[np.ndarray, ...]


@dataclass
class Block:
    """What stays with one shard for as long as its rows are being fitted."""

    labels: Floats
    offsets: Floats
    factors: dict[str, Levels]
    codes: dict[Feature, Levels] = field(default_factory=dict)


@dataclass(frozen=True)
class Column:
    slots: Integers
    hits: Integers
    has_lists: bool
    parents: dict[Feature, Integers | None] = field(default_factory=dict)
    """Filled by `nesting`: for a coarser feature, its code at each of these codes."""


class Design:
    """Rows, with a column laid out for each feature when it is first asked for."""

    def __init__(self, rows: Rows, factors: Sequence[Factor], timezone: str, bits: int) -> None:
        def block(shard: Shard) -> Block:
            levels = factor_levels(factors, shard.columns, timezone)
            return Block(shard.labels.astype(np.float32), shard.offsets.astype(np.float32), levels)

        self.blocks = rows.map(block)
        self.bits = bits
        self._lists = {factor.name for factor in factors if factor.input.kind == "list"}
        self._columns: dict[Feature, Column] = {}

    def column(self, feature: Feature) -> Column:
        if feature not in self._columns:
            self._columns[feature] = self._lay_out(feature)
        return self._columns[feature]

    def keep_only(self, features: Iterable[Feature]) -> None:
        """Free the memory of every other column."""
        for feature in self._columns.keys() - features:
            del self._columns[feature]
            self.blocks.map(lambda block, feature=feature: block.codes.pop(feature))  # type: ignore[misc]

    def _lay_out(self, feature: Feature) -> Column:
        def mark(block: Block, used: SlotSet) -> None:
            block.codes[feature] = conjoin(block.factors, feature)
            used.add(block.codes[feature].values)

        def number(block: Block, hits: Floats) -> None:
            hashes, starts = block.codes[feature]
            block.codes[feature] = Levels(numbering.codes(hashes), starts)
            scatter(*block.codes[feature], np.ones_like(block.labels), hits)

        numbering = Numbering(self.blocks.accumulate(mark, lambda: SlotSet.empty(self.bits)))
        hits = self.blocks.accumulate(number, lambda: np.zeros(len(numbering.slots)))
        return Column(numbering.slots, hits.astype(np.int64), not self._lists.isdisjoint(feature))


class Layout:
    """Where each of some features sits in a parameter vector."""

    def __init__(self, design: Design, features: Sequence[Feature]) -> None:
        columns = [design.column(feature) for feature in features]
        ends = np.cumsum([0, *(len(column.slots) for column in columns)]).tolist()
        self.design = design
        self.tables = {feature: slice(*ends[index : index + 2]) for index, feature in enumerate(features)}
        self.slots = concatenate([column.slots for column in columns], np.uint32)
        self.size = len(self.slots) + 1
        hits = concatenate([column.hits for column in columns], np.int64)
        self.copies, self.originals = shared_slots(self.slots, hits, design.bits)
        self._fours, self._singles = _in_fours(dict(zip(features, columns, strict=True)))

    def with_copies(self, parameters: Floats) -> Floats:
        entries = parameters.copy()
        entries[self.copies] = parameters[self.originals]
        return entries

    def without_copies(self, sums: Floats) -> Floats:
        """Move each copy's sum to its original, in place."""
        np.add.at(sums, self.originals, sums[self.copies])
        sums[self.copies] = 0
        return sums

    def gather(self, block: Block, entries: Floats, per_row: Floats) -> None:
        """per_row += X · entries"""
        per_row += entries[-1]
        for four in self._fours:
            _gather_four(*self._codes_and_tables(four, block, entries), per_row)
        for feature in self._singles:
            gather(*block.codes[feature], entries[self.tables[feature]], per_row)

    def scatter(self, block: Block, per_row: Floats, entries: Floats) -> None:
        """entries += Xᵀ · per_row"""
        entries[-1] += per_row.sum(dtype=np.float64)
        for four in self._fours:
            _scatter_four(*self._codes_and_tables(four, block, entries), per_row)
        for feature in self._singles:
            scatter(*block.codes[feature], per_row, entries[self.tables[feature]])

    def _codes_and_tables(self, four: Sequence[Feature], block: Block, entries: Floats) -> tuple[_Four, _Four]:
        return tuple(block.codes[f].values for f in four), tuple(entries[self.tables[f]] for f in four)

    def weights(self, parameters: Floats) -> Weights:
        slots, values = np.delete(self.slots, self.copies), np.delete(parameters[:-1], self.copies)
        return Weights(self.design.bits, float(parameters[-1]), slots, values)


def _in_fours(columns: Mapping[Feature, Column]) -> tuple[list[Sequence[Feature]], list[Feature]]:
    """Additions to a small table wait for each other, and four tables at once fill that wait.

    Large tables go singly, to stay in cache, and so do lists.
    """
    small = [f for f, column in columns.items() if len(column.slots) <= SMALL_TABLE and not column.has_lists]
    small.sort(key=lambda feature: len(columns[feature].slots))
    grouped = small[: len(small) // 4 * 4]
    fours: list[Sequence[Feature]] = [grouped[first :: len(grouped) // 4] for first in range(len(grouped) // 4)]
    return fours, [feature for feature in columns if feature not in grouped]


@kernel
def _gather_four(codes: _Four, tables: _Four, per_row: Floats) -> None:
    (a, b, c, d), (of_a, of_b, of_c, of_d) = codes, tables
    for row in range(len(per_row)):
        per_row[row] += (of_a[a[row]] + of_b[b[row]]) + (of_c[c[row]] + of_d[d[row]])


@kernel
def _scatter_four(codes: _Four, tables: _Four, per_row: Floats) -> None:
    (a, b, c, d), (of_a, of_b, of_c, of_d) = codes, tables
    for row in range(len(per_row)):
        amount = np.float64(per_row[row])
        of_a[a[row]] += amount
        of_b[b[row]] += amount
        of_c[c[row]] += amount
        of_d[d[row]] += amount
