"""Adding rows to a candidate's table. No table is larger than a bound, however many levels there are."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from numpy import uint32, uint64

from adcore.compiled import Integers, inlined, kernel
from adcore.features.levels import Feature, conjoin, scatter, scatter_run
from adcore.fitting.design import Block, Design
from adcore.rows.map_reduce import Shards

_IN_CACHE, _MOST = 1 << 17, 1 << 22
_SPARE_FOR_HASHING = 16
_GOLDEN_RATIO = 0x9E3779B1
_RUN = 1024


@dataclass(frozen=True)
class CellIndexer:
    """A row's cell is (Σ code · multiplier) >> shift. Where a list is involved, it is the hash >> shift."""

    feature: Feature
    count: int
    shift: int
    multipliers: tuple[int, ...] = ()

    def add(self, block: Block, amounts: Integers, table: Integers) -> None:
        if not self.multipliers:
            hashes, starts = conjoin(block.factors, self.feature)
            return scatter(hashes >> uint32(self.shift), starts, amounts, table)
        codes = [block.codes[name,].values for name in self.feature]
        widest = np.result_type(*codes)
        alike = tuple(each.astype(widest, copy=False) for each in codes)
        return _add(alike, np.array(self.multipliers, uint32), uint32(self.shift), amounts, table)


def cell_indexers(candidates: Sequence[Feature], design: Design, reference: Shards[Block]) -> list[CellIndexer]:
    names = [(name,) for name in sorted({name for feature in candidates for name in feature})]
    lengths = design.levels_per_row(names)

    def cells(feature: Feature) -> CellIndexer:
        hits = round(len(design.blocks) * prod(lengths[name,] for name in feature))
        most = 1 << (max(min(4 * hits, _IN_CACHE), min(hits // 32, _MOST)) - 1).bit_length()
        columns = [design.column((name,)) for name in feature]
        widths = [len(column.slots) + 1 for column in columns]  # the last code is for unseen levels
        # The narrowest member varies fastest, which puts a common level's cells side by side.
        order = sorted(range(len(widths)), key=widths.__getitem__)
        strides = [prod(widths[other] for other in order[: order.index(member)]) for member in range(len(widths))]
        if any(column.has_lists for column in columns):
            count = min(1 << (_SPARE_FOR_HASHING * prod(widths)).bit_length(), most)
            return CellIndexer(feature, count, 33 - count.bit_length())
        if prod(widths) <= most:
            return CellIndexer(feature, prod(widths), 0, tuple(strides))
        return CellIndexer(
            feature, most, 33 - most.bit_length(), tuple(_GOLDEN_RATIO * each % 2**32 for each in strides)
        )

    for name in names:
        design.encode_reference(name, reference)
    return list(map(cells, candidates))


@kernel
def _add(codes: tuple[Integers, ...], multipliers: Integers, shift: uint32, amounts: Integers, table: Integers) -> None:
    """A run of rows at a time: finding their cells vectorises, and adding to them can't."""
    cells = np.empty(_RUN, uint32)
    for start in range(0, len(amounts), _RUN):
        count = min(_RUN, len(amounts) - start)
        _find(codes, multipliers, shift, start, count, cells)
        scatter_run(cells, 0, count, amounts, start, 1, table)


@inlined
def _find(
    codes: tuple[Integers, ...], multipliers: Integers, shift: uint32, start: int, count: int, cells: Integers
) -> None:
    for row in range(count):
        cell = uint32(0)
        for member in range(len(codes)):
            cell = uint32(cell + uint32(codes[member][uint64(start + row)]) * multipliers[member])
        cells[row] = cell >> uint32(shift & uint32(31))
