"""Which features refine which: a conjunction its members, a creative its campaign."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations

import numpy as np

from adcore.compiled import Integers
from adcore.features.levels import Feature, scatter
from adcore.fitting.design import Block, Design
from adcore.memory import spill_if_needed

_SAMPLE_ROWS = 4096
_EXCEPTIONS = 0.05
_ENTRIES_IN_A_PASS = 1 << 20


def determination_test(design: Design, features: Sequence[Feature]) -> Callable[[Feature, Feature], bool]:
    """A test of whether one feature's level decides another's, on nearly all rows."""
    factors = [feature for feature in features if len(feature) == 1 and not design.column(feature).has_lists]
    _find_hierarchies(design, factors)
    decided = {f[0]: {other[0] for other in factors if design.column(f).refines.get(other)} for f in factors}
    reach = {feature: set(feature).union(*(decided.get(name, ()) for name in feature)) for feature in features}
    return lambda fine, coarse: fine != coarse and reach[fine].issuperset(coarse)


def child_parent_pairs(design: Design, features: Sequence[Feature]) -> Iterator[tuple[Feature, Feature]]:
    """Each child and parent. A conjunction reaches the ancestors of its members through those."""
    plain = [feature for feature in features if not design.column(feature).has_lists]
    covers, order = determination_test(design, plain), {f: (len(design.column(f).slots), len(f), f) for f in plain}
    for child in plain:
        for parent in plain:
            direct = len(child) == 1 or len(parent) > 1 or parent[0] in child
            if direct and covers(child, parent) and (order[child] > order[parent] or not covers(parent, child)):
                yield child, parent


def parent_codes(design: Design, pairs: Sequence[tuple[Feature, Feature]]) -> list[Integers]:
    """For each child and parent: the parent's code at each of the child's, or -1 where it has several."""
    new = [(child, parent) for child, parent in pairs if parent not in design.column(child).parents]
    passes = np.cumsum([len(design.column(child).slots) for child, _ in new]) // _ENTRIES_IN_A_PASS
    for number in np.unique(passes):
        _find_parent_codes(design, [pair for pair, its in zip(new, passes, strict=True) if its == number])
    return [design.column(child).parents[parent] for child, parent in pairs]


def _find_parent_codes(design: Design, pairs: Sequence[tuple[Feature, Feature]]) -> None:
    """The mean of the parent's code is a sum over shards, and is whole where there is just one."""

    def add(block: Block, sums: Iterable[Integers]) -> None:
        for (child, parent), table in zip(pairs, sums, strict=True):
            scatter(*block.codes[child], block.times_counts(block.codes[parent].values, np.int64), table)

    sizes = [len(design.column(child).slots) for child, _ in pairs]
    totals = design.blocks.accumulate(add, lambda: tuple(np.zeros(size, np.int64) for size in sizes))
    for (child, parent), sums in zip(pairs, totals, strict=True):
        means, remainders = np.divmod(sums, design.column(child).hits)
        design.column(child).parents[parent] = spill_if_needed(np.where(remainders, -1, means).astype(np.int32))


def _find_hierarchies(design: Design, factors: Sequence[Feature]) -> None:
    """On a sample of the rows, in which few of a child's levels may have several parents, and not most of its rows."""

    def sampled(block: Block) -> list[Integers]:
        rows = block.sampler(stride)
        return [np.array([block.codes[factor].values[rows] for factor in finest_first])]

    finest_first = sorted(factors, key=lambda factor: (-len(design.column(factor).slots), factor))
    if all(parent in design.column(child).refines for child, parent in combinations(finest_first, 2)):
        return
    stride = max(1, len(design.blocks) // _SAMPLE_ROWS)
    sample = np.hstack(design.blocks.sum(sampled))
    for index, child in enumerate(finest_first):
        ordered = sample[index:].take(np.argsort(sample[index]), axis=1)
        firsts = np.flatnonzero(np.diff(ordered[0].astype(np.int64), prepend=-1))
        mixed = np.minimum.reduceat(ordered[1:], firsts, axis=1) != np.maximum.reduceat(ordered[1:], firsts, axis=1)
        rows = np.diff(firsts, append=sample.shape[1])
        few = mixed.sum(axis=1) < _EXCEPTIONS * min(len(rows), rows.sum() - len(rows))
        refines = few & (2 * mixed @ rows < rows.sum())
        design.column(child).refines.update(zip(finest_first[index + 1 :], refines, strict=True))
