"""Which features refine which: a conjunction its members, a creative its campaign."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from adcore.compiled import Floats, Integers
from adcore.features.levels import Feature, scatter
from adcore.model.design import Block, Design

_SAMPLE_ROWS = 4096
_EXCEPTIONS = 0.05


def nestings(design: Design, features: Sequence[Feature]) -> Iterator[tuple[Feature, Feature, Integers]]:
    """Each (child, parent, the parent's code at each of the child's, or -1 where it has several)."""
    plain = [feature for feature in features if not design.column(feature).has_lists]
    factors = [feature for feature in plain if len(feature) == 1]
    _find_hierarchies(design, factors)
    for child in plain:
        parents = design.column(child).parents
        for parent in plain:
            if parent not in parents and set(parent) < set(child):
                parents[parent] = _parent_codes(design, child, parent)
            if (codes := parents.get(parent)) is not None:
                yield child, parent, codes


def _find_hierarchies(design: Design, factors: Sequence[Feature]) -> None:
    finest_first = sorted(factors, key=lambda factor: -len(design.column(factor).slots))
    pairs = [pair for pair in combinations(finest_first, 2) if pair[1] not in design.column(pair[0]).parents]
    if not pairs:
        return
    stride = max(1, len(design.blocks) // _SAMPLE_ROWS)
    pieces = design.blocks.sum(lambda block: [[block.codes[factor].values[::stride] for factor in factors]])
    sample = dict(zip(factors, np.hstack(pieces).astype(np.int64), strict=True))
    levels = {factor: _distinct(codes) for factor, codes in sample.items()}
    for child, parent in pairs:
        exceptions = _distinct(sample[child] << 32 | sample[parent]) - levels[child]
        nested = exceptions < _EXCEPTIONS * min(levels[child], len(sample[child]) - levels[child])
        design.column(child).parents[parent] = _parent_codes(design, child, parent) if nested else None


def _distinct(codes: Integers) -> int:
    return int(np.count_nonzero(np.diff(np.sort(codes)))) + 1


def _parent_codes(design: Design, child: Feature, parent: Feature) -> Integers:
    """The mean of the parent's code is a sum over shards, and is whole where there is just one."""

    def add(block: Block, sums: Floats) -> None:
        scatter(*block.codes[child], block.codes[parent].values, sums)  # type: ignore[arg-type]

    hits = design.column(child).hits
    means = design.blocks.accumulate(add, lambda: np.zeros(len(hits))) / hits
    return np.where(means == np.floor(means), means, -1).astype(np.int32)
