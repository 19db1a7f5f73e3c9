"""The products of a block's design matrix with a vector: X · w (gather) and Xᵀ · r (scatter).

The kernels are unrolled over four features' tables. Additions to one table wait for each other, since any two may hit
the same entry, and the other three tables fill that wait.

`entries` is a vector in a `ParameterLayout`, with the intercept last. `per_row` has an element for each stored row.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from adcore.compiled import Floats, kernel
from adcore.features.levels import Feature, gather, scatter
from adcore.fitting import functional_dependencies
from adcore.fitting.design import Block, FeatureColumn
from adcore.fitting.functional_dependencies import Dependency
from adcore.fitting.slots import SMALL_TABLE

FourArrays = tuple[np.ndarray, ...]
"""An array for each of the four features that a kernel handles together."""


class DesignProducts:
    """Multiplies blocks by a layout's design matrix. It has only what workers need of the layout."""

    def __init__(
        self,
        tables: Mapping[Feature, slice],
        columns: Mapping[Feature, FeatureColumn],
        dependencies: Sequence[Dependency],
    ) -> None:
        self._tables, self._determinants = (
            tables,
            {dependency.feature: dependency.determinant for dependency in dependencies},
        )
        direct = {feature: column for feature, column in columns.items() if feature not in self._determinants}
        # Large tables go singly, to stay in cache. So do lists.
        self._fours = group_in_fours(
            {f: len(c.slots) for f, c in direct.items() if len(c.slots) <= SMALL_TABLE and not c.has_lists}
        )
        self._singles = [feature for feature in direct if not any(feature in four for four in self._fours)]

    def gather(self, block: Block, entries: Floats, per_row: Floats) -> None:
        """Add X · entries to `per_row`, for one block. The entries must come from `ParameterLayout.expand`."""
        per_row += entries[-1]
        for four in self._fours:
            gather_four(*self._codes_and_tables(four, block, entries), per_row)
        for feature in self._singles:
            gather(*block.codes[feature], entries[self._tables[feature]], per_row)
        for feature, determinant in self._determinants.items():
            if len(exceptions := block.exceptions[determinant, feature]):
                functional_dependencies.gather_exceptions(exceptions, entries[self._tables[feature]], per_row)

    def scatter(self, block: Block, per_row: Floats, entries: Floats) -> None:
        """Add Xᵀ · per_row to `entries`, for one block. `ParameterLayout.collect` must then complete the sums."""
        entries[-1] += _total(per_row)
        for four in self._fours:
            scatter_four(*self._codes_and_tables(four, block, entries), per_row)
        for feature in self._singles:
            scatter(*block.codes[feature], per_row, entries[self._tables[feature]])
        for feature, determinant in self._determinants.items():
            if len(exceptions := block.exceptions[determinant, feature]):
                functional_dependencies.scatter_exceptions(exceptions, per_row, entries[self._tables[feature]])

    def _codes_and_tables(
        self, four: Sequence[Feature], block: Block, entries: Floats
    ) -> tuple[FourArrays, FourArrays]:
        """Return four features' codes in the block, and views of their tables in `entries`."""
        return tuple(block.codes[f].values for f in four), tuple(entries[self._tables[f]] for f in four)


def group_in_fours(sizes: Mapping[Feature, int]) -> list[list[Feature]]:
    """Split features into groups of four, each with small tables and large ones, so that a group fits in cache.

    Up to three of the largest features are left out.
    """
    count, ordered = len(sizes) // 4, sorted(sizes, key=sizes.__getitem__)
    return [ordered[first : 4 * count : count] for first in range(count)]


@kernel
def _total(per_row: Floats) -> float:
    """Return the sum of the rows' amounts, in float64. NumPy would convert them first, which takes longer."""
    total = 0.0
    for row in range(len(per_row)):
        total += per_row[row]
    return total


@kernel
def gather_four(codes: FourArrays, tables: FourArrays, per_row: Floats) -> None:
    """Add to each row the entries that its codes select from four tables."""
    (a, b, c, d), (of_a, of_b, of_c, of_d) = codes, tables
    for row in range(len(per_row)):
        per_row[row] += (of_a[a[row]] + of_b[b[row]]) + (of_c[c[row]] + of_d[d[row]])


@kernel
def scatter_four(codes: FourArrays, tables: FourArrays, per_row: np.ndarray) -> None:
    """Add each row's amount to the entries that its codes select from four tables."""
    (a, b, c, d), (of_a, of_b, of_c, of_d) = codes, tables
    for row in range(len(per_row)):
        # All reads come before any write, or the processor makes each wait for the write before it.
        i, j, k, m, amount = a[row], b[row], c[row], d[row], per_row[row]
        of_a[i], of_b[j], of_c[k], of_d[m] = of_a[i] + amount, of_b[j] + amount, of_c[k] + amount, of_d[m] + amount
