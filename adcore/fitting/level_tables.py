"""Small tables with a value for each level of a column, which go by the levels' slots or hashes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from adcore.compiled import Integers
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
    """Return the slots of a column's distinct hashes, and each row's index into them."""
    encoded = hashes.dictionary_encode()
    return encoded.dictionary.to_numpy() & np.uint32((1 << bits) - 1), encoded.indices.to_numpy()
