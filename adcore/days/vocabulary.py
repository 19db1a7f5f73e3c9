"""Hashing each distinct value of a categorical column once, rather than once for each row.

Rows then leave DuckDB as its own 64-bit hashes, here called *tags*, which costs far less than their text. Tags differ
between DuckDB's versions, so they only ever stand for a value while its day is extracted.

The lookup table uses open addressing and has the shape (buckets, 2): a tag, and adcore's 32-bit hash with `_FILLED`
set.
"""

import numpy as np
from numpy import uint64

from adcore.compiled import Integers, kernel

_FILLED = uint64(1 << 32)
"""The bit that marks a bucket as in use."""


class Vocabulary:
    """A lookup table from DuckDB's hash (the tag) of each of a column's values to adcore's hash of the value."""

    def __init__(self, tags: Integers, hashes: Integers) -> None:
        self._table = np.zeros((1 << (4 * len(tags)).bit_length(), 2), uint64)
        _fill(self._table, tags, hashes)

    def hashes(self, tags: Integers) -> Integers:
        """Return adcore's hash for each tag, or raise `KeyError` for an unknown tag."""
        return _look_up(self._table, tags)


@kernel
def _fill(table: Integers, tags: Integers, hashes: Integers) -> None:
    """Insert each tag with its hash into the table, by linear probing."""
    mask = uint64(len(table) - 1)
    for at in range(len(tags)):
        bucket = tags[at] & mask
        while table[bucket, 1]:
            bucket = (bucket + uint64(1)) & mask
        table[bucket, 0], table[bucket, 1] = tags[at], _FILLED | uint64(hashes[at])


@kernel
def _look_up(table: Integers, tags: Integers) -> Integers:
    """Return the hash that the table has for each tag, or raise `KeyError` for an unknown tag."""
    hashes, mask = np.empty(len(tags), np.uint32), uint64(len(table) - 1)
    for row in range(len(tags)):
        bucket = tags[row] & mask
        while table[bucket, 0] != tags[row]:
            if not table[bucket, 1]:
                raise KeyError
            bucket = (bucket + uint64(1)) & mask
        hashes[row] = table[bucket, 1]
    return hashes
