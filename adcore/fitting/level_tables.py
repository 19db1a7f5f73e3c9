"""Small tables with a value for each level of a column, which go by the levels' slots or hashes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy import uint32

from adcore.compiled import Integers, kernel
from adcore.features.inputs import Input
from adcore.rows.shard import Shard


class LevelTable(NamedTuple):
    """A value for each of some levels of a column."""

    levels: Integers
    values: np.ndarray

    def lookup(self, hashes: pa.Array, bits: int, default: float) -> np.ndarray:
        """Return the value of each row's hashed level, or `default`. The levels must be slots, in ascending order."""
        slots, codes = distinct_slots(hashes, bits)
        at = np.minimum(np.searchsorted(self.levels, slots), len(self.levels) - 1)
        return np.asarray(np.where(self.levels[at] == slots, self.values[at], default)[codes])


def add_up(tables: Sequence[LevelTable]) -> LevelTable:
    """Return the sum of each level's values in some tables, with the levels in ascending order."""
    levels, codes = np.unique(np.concatenate([table.levels for table in tables]), return_inverse=True)
    return LevelTable(levels, np.bincount(codes, np.concatenate([table.values for table in tables])).astype(float))


def encoded_column(shard: Shard, column: str) -> pa.Array:
    """Return the hashed levels of a shard's categorical column."""
    return shard.columns[Input(column, "category").encoded_name]


def distinct_slots(hashes: pa.Array, bits: int) -> tuple[Integers, Integers]:
    """Return the distinct slots of a column's hashes, and each row's index into them."""
    buckets = np.zeros(1 << min(len(hashes).bit_length() + 1, bits + 1), np.uint32)
    slots, codes = np.empty((2, len(hashes)), np.uint32)
    count = _number_slots(hashes.to_numpy(), np.uint32((1 << bits) - 1), buckets, slots, codes)
    return slots[:count].copy(), codes


@kernel
def _number_slots(hashes: Integers, mask: np.uint32, buckets: Integers, slots: Integers, codes: Integers) -> int:
    """Write the distinct slots in order of appearance and each row's index into them, and return their number.

    `buckets` is an empty open-addressing hash table, which gets each slot's index plus one.
    """
    count, last = uint32(0), uint32(len(buckets) - 1)
    for row in range(len(hashes)):
        slot = uint32(hashes[row] & mask)
        at = uint32(slot & last)
        while buckets[at] and slots[uint32(buckets[at] - 1)] != slot:
            at = uint32((at + 1) & last)
        if not buckets[at]:
            slots[count] = slot
            count = buckets[at] = uint32(count + 1)
        codes[row] = buckets[at] - 1
    return int(count)
