"""Hashing each of a day's distinct values once.

Rows then leave DuckDB as its own hashes, here called tags, which costs far less than their text. Tags differ
between DuckDB's versions, so they only ever stand for a value while its day is extracted.
"""

import numpy as np
from numpy import uint64

from adcore.compiled import Integers, kernel

_FILLED = uint64(1 << 32)


class Vocabulary:
    """Every value of a column, as a table from its tag to its hash."""

    def __init__(self, tags: Integers, hashes: Integers) -> None:
        self._entries = np.zeros((1 << (4 * len(tags)).bit_length(), 2), uint64)
        _fill(self._entries, tags, hashes)

    def hashes(self, tags: Integers) -> Integers:
        return _look_up(self._entries, tags)


@kernel
def _fill(entries: Integers, tags: Integers, hashes: Integers) -> None:
    mask = uint64(len(entries) - 1)
    for at in range(len(tags)):
        place = tags[at] & mask
        while entries[place, 1]:
            place = (place + uint64(1)) & mask
        entries[place, 0], entries[place, 1] = tags[at], _FILLED | uint64(hashes[at])


@kernel
def _look_up(entries: Integers, tags: Integers) -> Integers:
    hashes, mask = np.empty(len(tags), np.uint32), uint64(len(entries) - 1)
    for row in range(len(tags)):
        place = tags[row] & mask
        while entries[place, 0] != tags[row]:
            if not entries[place, 1]:
                raise KeyError
            place = (place + uint64(1)) & mask
        hashes[row] = entries[place, 1]
    return hashes
