"""Where each row falls in a candidate's table. No table is larger than a bound, however many levels there are."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from adcore.compiled import Integers, kernel
from adcore.features.levels import Feature, Levels, conjoin
from adcore.model.design import Block, Design
from adcore.rows.sums import Shards

_IN_CACHE, _MOST = 1 << 17, 1 << 22
_SPARE_FOR_HASHING = 16


@dataclass(frozen=True)
class Cells:
    feature: Feature
    count: int
    has_lists: bool
    widths: tuple[int, ...] = ()
    """The members' numbers of codes, if each combination has a cell of its own. Otherwise rows are hashed."""

    def hit(self, block: Block) -> Levels:
        feature, shift = self.feature, np.uint32(33 - self.count.bit_length())
        if self.widths:
            cells, *others = (block.codes[name,].values for name in feature)
            for codes, width in zip(others, self.widths[1:], strict=True):
                cells = _within(cells, np.uint32(width), codes)
            return Levels(cells.astype(np.uint32, copy=False))
        if len(feature) > 1 and not self.has_lists:
            first, last = conjoin(block.factors, feature[:-1]), block.factors[feature[-1]]
            return Levels(_top_of_product(first.values, last.values, shift))
        hashes, starts = conjoin(block.factors, feature)
        return Levels(hashes >> shift, starts)


def cells_for(candidates: Sequence[Feature], design: Design, reference: Shards[Block]) -> dict[Feature, Cells]:
    rows = len(design.blocks)
    most = 1 << (max(min(4 * rows, _IN_CACHE), min(rows // 32, _MOST)) - 1).bit_length()

    def cells(feature: Feature) -> Cells:
        columns = [design.column((name,)) for name in feature]
        widths = tuple(len(column.slots) + 1 for column in columns)  # the last code is for unseen levels
        if not (has_lists := any(column.has_lists for column in columns)) and prod(widths) <= most:
            return Cells(feature, prod(widths), has_lists, widths)
        return Cells(feature, min(1 << (_SPARE_FOR_HASHING * prod(widths)).bit_length(), most), has_lists)

    for name in sorted({name for feature in candidates for name in feature}):
        design.extend_codes((name,), reference)
    return {feature: cells(feature) for feature in candidates}


@kernel
def _within(outer: Integers, width: np.uint32, inner: Integers) -> Integers:
    cells = np.empty(len(outer), np.uint32)
    for row in range(len(cells)):
        cells[row] = np.uint32(outer[row]) * width + np.uint32(inner[row])
    return cells


@kernel
def _top_of_product(first: Integers, second: Integers, shift: np.uint32) -> Integers:
    """Any hash will do here, and this one takes a single multiplication."""
    cells = np.empty(len(first), np.uint32)
    for row in range(len(cells)):
        cells[row] = np.uint32(np.uint32(first[row] | np.uint32(1)) * second[row]) >> np.uint32(shift & np.uint32(31))
    return cells
