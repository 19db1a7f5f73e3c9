"""Which negatives to keep. The choice depends on the rows alone, never on their order or their files."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy import uint64

from adcore import memory
from adcore.compiled import Integers, inlined, kernel
from adcore.features.hashing import hash_key
from adcore.features.inputs import hash_column
from adcore.rows.workers import JOBS_AT_ONCE

_FEW_NEGATIVES = 200_000
_NEGATIVES_PER_POSITIVE = 10
_BYTES_PER_NEGATIVE = 16


def negative_rate(rows: int, positives: int) -> float:
    """Past ten negatives for each positive, more of them add under a tenth to the information."""
    wanted = max(_FEW_NEGATIVES, _NEGATIVES_PER_POSITIVE * positives)
    return min(1.0, wanted / max(rows - positives, 1))


def is_kept(tickets: Integers, labels: np.ndarray, rate: float) -> np.ndarray:
    return labels | (tickets < rate * 2.0**64) if rate < 1 else np.ones(len(labels), bool)


def key_tickets(keys: pa.Array) -> Integers:
    """For each row, a number spread evenly over 64 bits."""
    tickets = np.zeros(len(keys), uint64)
    _fold(tickets, hash_column(keys, hash_key("sampling")))
    return tickets


class ContentTickets:
    """Tickets for rows without keys. Identical negatives are told apart by their count so far."""

    def __init__(self, negatives: int) -> None:
        """Give 0 when every row is kept: then nothing needs counting."""
        job = f"telling apart a day's {negatives:,} negatives, which have no keys,"
        memory.require(JOBS_AT_ONCE * _BYTES_PER_NEGATIVE * negatives, job, "set logs.key")
        self._seen = np.zeros(negatives + negatives // 3 + 1 if negatives else 0, uint64)
        self._counts = np.zeros(len(self._seen), np.uint32)

    def __call__(self, times: Integers, labels: np.ndarray, encoded: Iterable[pa.Array]) -> Integers:
        tickets = np.zeros(len(times), uint64)
        _fold(tickets, times.view(uint64))
        for column in encoded:
            if pa.types.is_nested(column.type):
                starts = column.offsets.to_numpy()[:-1]
                _fold(tickets, np.add.reduceat(column.values.to_numpy(), starts, dtype=uint64))
            elif not pa.types.is_timestamp(column.type):
                _fold(tickets, column.to_numpy().view(f"u{column.type.byte_width}"))
        if len(self._seen):
            _tell_apart(tickets, labels, self._seen, self._counts)
        return tickets


@inlined
def _scrambled(word: Any) -> Any:
    """The finaliser of MurmurHash3's 64-bit variant."""
    word = (word ^ word >> uint64(33)) * uint64(0xFF51AFD7ED558CCD)
    word = (word ^ word >> uint64(33)) * uint64(0xC4CEB9FE1A85EC53)
    return word ^ word >> uint64(33)


@kernel
def _fold(tickets: Integers, values: Integers) -> None:
    for row in range(len(tickets)):
        tickets[row] = _scrambled(tickets[row] + uint64(values[row]) + uint64(1))


@kernel
def _tell_apart(tickets: Integers, labels: np.ndarray, seen: Integers, counts: Integers) -> None:
    size = uint64(len(seen))
    for row in range(len(tickets)):
        if not labels[row]:
            place = (tickets[row] >> uint64(32)) * size >> uint64(32)
            while counts[place] and seen[place] != tickets[row]:
                place = place + uint64(1) if place + uint64(1) < size else uint64(0)
            seen[place] = tickets[row]
            counts[place] += 1
            tickets[row] = _scrambled(tickets[row] + uint64(counts[place]))
