"""Finding which features are nested in which.

A feature determines, or refines, another if its level fixes the other's: a conjunction determines its members, and a
creative its campaign. The finer feature is the child, and the coarser one the parent.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations

import numpy as np

from adcore.compiled import Integers, kernel
from adcore.features.levels import Feature, scatter
from adcore.fitting.design import Block, Design
from adcore.memory import spill_if_needed

_SAMPLE_ROWS = 4096
"""About how many rows are sampled to find hierarchies. More cost time; fewer miss those among rare levels."""
_MAX_MIXED_SHARE = 0.05
"""The share of a child's levels that may have several parents. Higher finds false hierarchies; lower misses some."""
_ENTRIES_PER_PASS = 1 << 20
"""About how many children's entries get their parents' codes in one pass. Higher costs memory; lower costs passes."""


def determination_test(design: Design, features: Sequence[Feature]) -> Callable[[Feature, Feature], bool]:
    """Return a function of (fine, coarse) that says whether fine's level fixes coarse's on nearly all rows."""
    factors = [feature for feature in features if len(feature) == 1 and not design.column(feature).has_lists]
    _find_hierarchies(design, factors)
    determined = {f[0]: {other[0] for other in factors if design.column(f).refines.get(other)} for f in factors}
    known_factors = {
        feature: set(feature).union(*(determined.get(name, ()) for name in feature)) for feature in features
    }
    return lambda fine, coarse: fine != coarse and known_factors[fine].issuperset(coarse)


def child_parent_pairs(design: Design, features: Sequence[Feature]) -> Iterator[tuple[Feature, Feature]]:
    """Yield each (child, parent) among the features where the child determines the parent, leaving out lists.

    A conjunction isn't paired with the factors that its members determine, since it reaches them through the members.
    Of two features that determine each other, the larger is the child.
    """
    without_lists = [feature for feature in features if not design.column(feature).has_lists]
    determines, fineness = (
        determination_test(design, without_lists),
        {f: (len(design.column(f).slots), len(f), f) for f in without_lists},
    )
    for child in without_lists:
        for parent in without_lists:
            direct = len(child) == 1 or len(parent) > 1 or parent[0] in child
            if (
                direct
                and determines(child, parent)
                and (fineness[child] > fineness[parent] or not determines(parent, child))
            ):
                yield child, parent


def parent_codes(design: Design, pairs: Sequence[tuple[Feature, Feature]]) -> list[Integers]:
    """Return for each (child, parent) the parent's code at each of the child's codes, or -1 where it has several."""
    new = [(child, parent) for child, parent in pairs if parent not in design.column(child).parents]
    passes = np.cumsum([len(design.column(child).slots) for child, _ in new]) // _ENTRIES_PER_PASS
    for this_pass in np.unique(passes):
        _find_parent_codes(
            design, [pair for pair, pair_pass in zip(new, passes, strict=True) if pair_pass == this_pass]
        )
    return [design.column(child).parents[parent] for child, parent in pairs]


def _find_parent_codes(design: Design, pairs: Sequence[tuple[Feature, Feature]]) -> None:
    """Compute the parents' codes for these pairs in one pass, and cache them in the children's columns.

    It takes the mean of the parent's code, which is a sum over shards, and is whole where there is just one parent.
    """

    def add_codes(block: Block, sums: Iterable[Integers]) -> None:
        for (child, parent), table in zip(pairs, sums, strict=True):
            scatter(*block.codes[child], block.times_counts(block.codes[parent].values, np.int64), table)

    sizes = [len(design.column(child).slots) for child, _ in pairs]
    totals = design.blocks.accumulate(add_codes, lambda: tuple(np.zeros(size, np.int64) for size in sizes))
    for (child, parent), sums in zip(pairs, totals, strict=True):
        means, remainders = np.divmod(sums, design.column(child).hits)
        design.column(child).parents[parent] = spill_if_needed(np.where(remainders, -1, means).astype(np.int32))


def _find_hierarchies(design: Design, factors: Sequence[Feature]) -> None:
    """Test on a sample of rows which factors determine which, and cache the answers in their columns' `refines`.

    Only a few of a child's levels may have several parents, and those levels must have under half of the rows.
    """

    def sample_codes(block: Block) -> list[Integers]:
        rows = block.sampler(stride)
        return [np.array([block.codes[factor].values[rows] for factor in finest_first], np.uint32)]

    finest_first = sorted(factors, key=lambda factor: (-len(design.column(factor).slots), factor))
    if all(parent in design.column(child).refines for child, parent in combinations(finest_first, 2)):
        return
    stride = max(1, len(design.blocks) // _SAMPLE_ROWS)
    sample = np.hstack(design.blocks.sum(sample_codes))
    for index, child in enumerate(finest_first):
        order = np.argsort(sample[index]).astype(np.uint32)
        bounds = np.flatnonzero(np.diff(sample[index, order].astype(np.int64), prepend=-1, append=-1))
        max_mixed = _MAX_MIXED_SHARE * min(len(bounds) - 1, len(order) - len(bounds) + 1)
        for parent, codes in zip(finest_first[index + 1 :], sample[index + 1 :], strict=True):
            design.column(child).refines[parent] = _has_few_mixed_levels(order, bounds, codes, max_mixed)


@kernel
def _has_few_mixed_levels(order: Integers, bounds: Integers, parents: Integers, max_mixed: float) -> bool:
    """Return whether fewer than `max_mixed` of a child's levels have several parents, on under half of the rows.

    `order` has the rows sorted by level, and `bounds` the place in it where each level starts and the last one ends.
    """
    mixed = rows = 0
    for level in range(len(bounds) - 1):
        start, stop = bounds[level], bounds[level + 1]
        for at in range(start + 1, stop):
            if parents[order[at]] != parents[order[start]]:
                mixed, rows = mixed + 1, rows + stop - start
                break
        if mixed >= max_mixed or 2 * rows >= len(order):
            return False
    return True
