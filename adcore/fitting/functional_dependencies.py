"""Sparing a pass the features whose level follows from another's.

If a creative decides its campaign, the campaign's weights can be added to the creative's table once, instead of to
every row. Sums go back the same way. The few rows where the rule fails are listed and put right, so nothing is
approximated.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from adcore.compiled import Floats, Integers, kernel
from adcore.features.levels import Feature
from adcore.fitting.design import Block, Design
from adcore.fitting.hierarchies import determination_test, parent_codes
from adcore.memory import spill_if_needed

_LEAST_ROWS_PER_LEVEL = 6
_MOST_EXCEPTIONS = 0.08


class Dependency(NamedTuple):
    determinant: Feature
    feature: Feature
    codes: Integers
    """The feature's code at each of the carrier's, or -1 for none."""


def find_dependencies(design: Design, features: Sequence[Feature]) -> list[Dependency]:
    """Each feature gets the smallest carrier that will do. No carrier is carried itself."""
    plain = [feature for feature in features if not design.column(feature).has_lists]
    covers, pairs = determination_test(design, plain), []
    carriers: list[Feature] = []
    for feature in sorted(plain, key=lambda feature: (-len(design.column(feature).slots), -len(feature), feature)):
        if carrier := next((each for each in reversed(carriers) if covers(each, feature)), None):
            pairs.append((carrier, feature))
        elif _LEAST_ROWS_PER_LEVEL * len(design.column(feature).slots) <= design.stored_rows:
            carriers.append(feature)
    hopeful = [Dependency(*pair, codes) for pair, codes in zip(pairs, parent_codes(design, pairs), strict=True)]
    _list_exceptions(
        design, [each for each in hopeful if each.feature not in design.column(each.determinant).exceptions]
    )
    most = _MOST_EXCEPTIONS * design.stored_rows
    return [each for each in hopeful if design.column(each.determinant).exceptions[each.feature] <= most]


def _list_exceptions(design: Design, new: Sequence[Dependency]) -> None:
    def list_them(block: Block) -> Integers:
        for carrier, feature, codes in new:
            found = _mismatches(block.codes[carrier].values, block.codes[feature].values, codes)
            block.exceptions[carrier, feature] = spill_if_needed(found.copy())
        return np.array([len(block.exceptions[carrier, feature]) for carrier, feature, _ in new])

    for (carrier, feature, _), count in zip(new, design.blocks.sum(list_them) if new else (), strict=True):
        design.column(carrier).exceptions[feature] = int(count)


@kernel
def _mismatches(carriers: Integers, actual: Integers, codes: Integers) -> Integers:
    """For each: its row, the right code, and the code that the carrier gives."""
    found, count = np.empty((len(actual), 3), np.int32), 0
    for row in range(len(actual)):
        if codes[carriers[row]] != actual[row]:
            found[count, 0], found[count, 1], found[count, 2] = row, actual[row], codes[carriers[row]]
            count += 1
    return found[:count]


@kernel
def push_down(codes: Integers, table: Floats, carriers: Floats) -> None:
    for at in range(len(codes)):
        if codes[at] >= 0:
            carriers[at] += table[np.uint32(codes[at])]


@kernel
def pull_up(codes: Integers, carriers: Floats, table: Floats) -> None:
    for at in range(len(codes)):
        if codes[at] >= 0:
            table[np.uint32(codes[at])] += carriers[at]


@kernel
def gather_exceptions(exceptions: Integers, table: Floats, per_row: Floats) -> None:
    for at in range(len(exceptions)):
        row, right, wrong = exceptions[at, 0], exceptions[at, 1], exceptions[at, 2]
        per_row[row] += table[right] - (table[wrong] if wrong >= 0 else 0)


@kernel
def scatter_exceptions(exceptions: Integers, per_row: Floats, table: Floats) -> None:
    for at in range(len(exceptions)):
        row, right, wrong = exceptions[at, 0], exceptions[at, 1], exceptions[at, 2]
        table[right] += per_row[row]
        if wrong >= 0:
            table[wrong] -= per_row[row]
