"""Summing rows into a table for each candidate, for screening.

A cell is an element of such a table. Each level has its own cell where they all fit. Otherwise levels are hashed into
cells, so no table is larger than a bound, however many levels there are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from numpy import uint32, uint64

from adcore.compiled import Integers, inlined, kernel
from adcore.features.levels import Feature, conjoin, scatter, scatter_range
from adcore.fitting.design import Block, Design
from adcore.rows.map_reduce import Shards

_CELLS_IN_CACHE = 1 << 17
"""The cells that a table may have unless rows are very many. More fall out of cache; fewer make levels collide."""
_MAX_CELLS = 1 << 22
"""The most cells in any table. More cost memory and time; fewer make levels collide, which hides their effects."""
_CELLS_PER_HASHED_LEVEL = 16
"""Cells for each possible level of a candidate with lists. More cost time; fewer make levels collide."""
_GOLDEN_RATIO = 0x9E3779B1
"""The multiplier of Fibonacci hashing: a prime near 2^32 over the golden ratio."""
_BATCH_ROWS = 1024
"""The rows whose cells are computed at a time. More fall out of cache; fewer add overhead."""


@dataclass(frozen=True)
class CellIndexer:
    """Maps rows to the `count` cells of one candidate's table.

    A row's cell is (Σ code · multiplier) >> shift, over the members. Where a list is involved, it is hash >> shift.
    """

    feature: Feature
    count: int
    shift: int
    multipliers: tuple[int, ...] = ()

    def add(self, block: Block, amounts: Integers, table: Integers) -> None:
        """Add each of a block's rows' amounts to the row's cell in the table."""
        if not self.multipliers:
            hashes, starts = conjoin(block.factors, self.feature)
            return scatter(hashes >> uint32(self.shift), starts, amounts, table)
        codes = [block.codes[name,].values for name in self.feature]
        widest = np.result_type(*codes)
        same_type = tuple(member.astype(widest, copy=False) for member in codes)
        return _add_to_cells(same_type, np.array(self.multipliers, uint32), uint32(self.shift), amounts, table)


def cell_indexers(candidates: Sequence[Feature], design: Design, reference: Shards[Block]) -> list[CellIndexer]:
    """Return a `CellIndexer` for each candidate, and encode the candidates' members in the reference blocks."""
    factors = [(name,) for name in sorted({name for feature in candidates for name in feature})]
    lengths = design.levels_per_row(factors)

    def indexer_for(feature: Feature) -> CellIndexer:
        hits = round(len(design.blocks) * prod(lengths[name,] for name in feature))
        max_cells = 1 << (max(min(4 * hits, _CELLS_IN_CACHE), min(hits // 32, _MAX_CELLS)) - 1).bit_length()
        columns = [design.column((name,)) for name in feature]
        widths = [len(column.slots) + 1 for column in columns]  # the last code is for unseen levels
        # The narrowest member varies fastest, which puts a common level's cells side by side.
        narrowest_first = sorted(range(len(widths)), key=widths.__getitem__)
        strides = [
            prod(widths[other] for other in narrowest_first[: narrowest_first.index(member)])
            for member in range(len(widths))
        ]
        if any(column.has_lists for column in columns):
            count = min(1 << (_CELLS_PER_HASHED_LEVEL * prod(widths)).bit_length(), max_cells)
            return CellIndexer(feature, count, 33 - count.bit_length())
        if prod(widths) <= max_cells:
            return CellIndexer(feature, prod(widths), 0, tuple(strides))
        return CellIndexer(
            feature, max_cells, 33 - max_cells.bit_length(), tuple(_GOLDEN_RATIO * stride % 2**32 for stride in strides)
        )

    for name in factors:
        design.encode_reference(name, reference)
    return list(map(indexer_for, candidates))


@kernel
def _add_to_cells(
    codes: tuple[Integers, ...], multipliers: Integers, shift: uint32, amounts: Integers, table: Integers
) -> None:
    """Add each row's amount to the cell that its members' codes give.

    Rows go in batches, since computing their cells vectorises and adding to the cells can't.
    """
    cells = np.empty(_BATCH_ROWS, uint32)
    for start in range(0, len(amounts), _BATCH_ROWS):
        count = min(_BATCH_ROWS, len(amounts) - start)
        _compute_cells(codes, multipliers, shift, start, count, cells)
        scatter_range(cells, 0, count, amounts, start, 1, table)


@inlined
def _compute_cells(
    codes: tuple[Integers, ...], multipliers: Integers, shift: uint32, start: int, count: int, cells: Integers
) -> None:
    """Write into `cells` the cell of each of the `count` rows from `start`."""
    for row in range(count):
        cell = uint32(0)
        for member in range(len(codes)):
            cell = uint32(cell + uint32(codes[member][uint64(start + row)]) * multipliers[member])
        cells[row] = cell >> uint32(shift & uint32(31))
