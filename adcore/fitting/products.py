"""The products of a block's design matrix with a vector: X · w (gather) and Xᵀ · r (scatter).

The kernels are unrolled over four features' tables. Additions to one table wait for each other, since any two may hit
the same entry, and the other three tables fill that wait.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from adcore.compiled import Floats, kernel
from adcore.features.levels import Feature, gather, scatter
from adcore.fitting import functional_dependencies
from adcore.fitting.design import Block, FeatureColumn
from adcore.fitting.functional_dependencies import Dependency
from adcore.fitting.slots import SMALL_TABLE

Four = tuple[np.ndarray, ...]


class DesignProducts:
    """The part of a layout that goes to the rows."""

    def __init__(
        self, tables: Mapping[Feature, slice], columns: Mapping[Feature, FeatureColumn], carried: Sequence[Dependency]
    ) -> None:
        self._tables, self._carriers = tables, {each.feature: each.determinant for each in carried}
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
                functional_dependencies.gather_exceptions(exceptions, entries[self._tables[feature]], per_row)

    def scatter(self, block: Block, per_row: Floats, entries: Floats) -> None:
        """entries += Xᵀ · per_row"""
        entries[-1] += per_row.sum(dtype=np.float64)
        for four in self._fours:
            scatter_four(*self._codes_and_tables(four, block, entries), per_row)
        for feature in self._singles:
            scatter(*block.codes[feature], per_row, entries[self._tables[feature]])
        for feature, carrier in self._carriers.items():
            if len(exceptions := block.exceptions[carrier, feature]):
                functional_dependencies.scatter_exceptions(exceptions, per_row, entries[self._tables[feature]])

    def _codes_and_tables(self, four: Sequence[Feature], block: Block, entries: Floats) -> tuple[Four, Four]:
        return tuple(block.codes[f].values for f in four), tuple(entries[self._tables[f]] for f in four)


def in_fours(sizes: Mapping[Feature, int]) -> list[list[Feature]]:
    """Each with small tables and large ones, to share the cache. Up to three of the largest are left over."""
    count, ordered = len(sizes) // 4, sorted(sizes, key=sizes.__getitem__)
    return [ordered[first : 4 * count : count] for first in range(count)]


@kernel
def gather_four(codes: Four, tables: Four, per_row: Floats) -> None:
    (a, b, c, d), (of_a, of_b, of_c, of_d) = codes, tables
    for row in range(len(per_row)):
        per_row[row] += (of_a[a[row]] + of_b[b[row]]) + (of_c[c[row]] + of_d[d[row]])


@kernel
def scatter_four(codes: Four, tables: Four, per_row: np.ndarray) -> None:
    (a, b, c, d), (of_a, of_b, of_c, of_d) = codes, tables
    for row in range(len(per_row)):
        # All reads come before any write, or the processor makes each wait for the write before it.
        i, j, k, m, amount = a[row], b[row], c[row], d[row], per_row[row]
        of_a[i], of_b[j], of_c[k], of_d[m] = of_a[i] + amount, of_b[j] + amount, of_c[k] + amount, of_d[m] + amount
