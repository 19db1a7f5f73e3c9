"""Speeding up passes over the rows by skipping each feature whose level follows from another's.

If a creative (the determinant) fixes its campaign (the dependent), the campaign's weights can be added to the
creative's table once, instead of to every row. Sums go back the same way. The few rows that break the rule, the
exceptions, are listed and corrected, so nothing is approximated.

An array of exceptions has the shape (n, 3): the row, the dependent's actual code, and the code that the determinant
implies, or -1.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from adcore.compiled import Floats, Integers, kernel
from adcore.features.levels import Feature
from adcore.fitting.design import Block, Design
from adcore.fitting.hierarchies import determination_test, parent_codes
from adcore.memory import spill_if_needed

_MIN_ROWS_PER_LEVEL = 6
"""The stored rows per level that a determinant needs. Lower costs more in tables than it saves; higher saves less."""
_MAX_EXCEPTION_SHARE = 0.08
"""The largest share of rows that may be exceptions. Higher makes corrections too dear; lower saves less."""


class Dependency(NamedTuple):
    """A feature whose level follows from that of another, its determinant, on nearly all rows."""

    determinant: Feature
    feature: Feature
    codes: Integers
    """The dependent feature's code at each of the determinant's codes, or -1 for none."""


def find_dependencies(design: Design, features: Sequence[Feature]) -> list[Dependency]:
    """Return the dependencies that are worth using among the features, and list their exceptions in the blocks.

    Each dependent gets the smallest determinant that will do. No determinant is itself a dependent.
    """
    without_lists = [feature for feature in features if not design.column(feature).has_lists]
    determines, pairs = determination_test(design, without_lists), []
    determinants: list[Feature] = []
    for feature in sorted(
        without_lists, key=lambda feature: (-len(design.column(feature).slots), -len(feature), feature)
    ):
        if determinant := next((finer for finer in reversed(determinants) if determines(finer, feature)), None):
            pairs.append((determinant, feature))
        elif _MIN_ROWS_PER_LEVEL * len(design.column(feature).slots) <= design.stored_rows:
            determinants.append(feature)
    possible = [Dependency(*pair, codes) for pair, codes in zip(pairs, parent_codes(design, pairs), strict=True)]
    _list_exceptions(
        design,
        [
            dependency
            for dependency in possible
            if dependency.feature not in design.column(dependency.determinant).exceptions
        ],
    )
    max_exceptions = _MAX_EXCEPTION_SHARE * design.stored_rows
    return [
        dependency
        for dependency in possible
        if design.column(dependency.determinant).exceptions[dependency.feature] <= max_exceptions
    ]


def _list_exceptions(design: Design, dependencies: Sequence[Dependency]) -> None:
    """Store each block's exceptions to these dependencies, and their number in the determinants' columns."""

    def list_in_block(block: Block) -> Integers:
        for determinant, dependent, codes in dependencies:
            found = _find_exceptions(block.codes[determinant].values, block.codes[dependent].values, codes)
            block.exceptions[determinant, dependent] = spill_if_needed(found.copy())
        return np.array([len(block.exceptions[determinant, dependent]) for determinant, dependent, _ in dependencies])

    for (determinant, dependent, _), count in zip(
        dependencies, design.blocks.sum(list_in_block) if dependencies else (), strict=True
    ):
        design.column(determinant).exceptions[dependent] = int(count)


@kernel
def _find_exceptions(determinant_codes: Integers, actual: Integers, implied: Integers) -> Integers:
    """Return the exceptions: the rows whose actual code isn't the one that their determinant implies."""
    found, count = np.empty((len(actual), 3), np.int32), 0
    for row in range(len(actual)):
        if implied[determinant_codes[row]] != actual[row]:
            found[count, 0], found[count, 1], found[count, 2] = row, actual[row], implied[determinant_codes[row]]
            count += 1
    return found[:count]


@kernel
def push_down(codes: Integers, dependent_table: Floats, determinant_table: Floats) -> None:
    """Add a dependent's weights to the entries of its determinant's table that imply them."""
    for at in range(len(codes)):
        if codes[at] >= 0:
            determinant_table[at] += dependent_table[np.uint32(codes[at])]


@kernel
def pull_up(codes: Integers, determinant_table: Floats, dependent_table: Floats) -> None:
    """Add the sums in a determinant's table to the entries of the dependent's table that they imply."""
    for at in range(len(codes)):
        if codes[at] >= 0:
            dependent_table[np.uint32(codes[at])] += determinant_table[at]


@kernel
def gather_exceptions(exceptions: Integers, table: Floats, per_row: Floats) -> None:
    """Correct a gather on the exception rows: add the actual code's weight, and subtract the implied code's."""
    for at in range(len(exceptions)):
        row, actual, implied = exceptions[at, 0], exceptions[at, 1], exceptions[at, 2]
        per_row[row] += table[actual] - (table[implied] if implied >= 0 else 0)


@kernel
def scatter_exceptions(exceptions: Integers, per_row: Floats, table: Floats) -> None:
    """Correct a scatter for the exception rows: move their amounts from the implied code to the actual code."""
    for at in range(len(exceptions)):
        row, actual, implied = exceptions[at, 0], exceptions[at, 1], exceptions[at, 2]
        table[actual] += per_row[row]
        if implied >= 0:
            table[implied] -= per_row[row]
