"""Which negatives to keep. The choice depends on the rows alone, never on their order or their files."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy import uint64

from adcore import memory
from adcore.compiled import Floats, Integers, inlined, kernel
from adcore.features.hashing import hash_key
from adcore.features.inputs import hash_column
from adcore.rows.workers import JOBS_AT_ONCE

_FEW_NEGATIVES = 16_000
"""In an hour. A day of 200,000 rows with the usual daily peak stays whole."""
_NEGATIVES_PER_POSITIVE = 10
_BYTES_PER_NEGATIVE = 16


def negative_rates(positives: Integers, negatives: Integers) -> Floats:
    """Return the share of each hour's negatives to keep.

    Past ten negatives for each positive, more of them add under a tenth to the information.
    """
    wanted = np.maximum(_FEW_NEGATIVES, _NEGATIVES_PER_POSITIVE * positives)
    return np.asarray(np.minimum(1.0, wanted / np.maximum(negatives, 1)))


def sampled_counts(tickets: Integers, counts: Integers, rates: Floats) -> Integers:
    """Return how many of the impressions of each row are kept: its count times its rate, rounded at random."""
    return np.asarray(np.where(rates < 1, np.ceil(counts * rates - tickets / 2.0**64), counts).clip(0), np.int64)


def key_sampling_hashes(keys: pa.Array) -> Integers:
    """For each row, a number spread evenly over 64 bits."""
    tickets = np.zeros(len(keys), uint64)
    _fold(tickets, hash_column(keys, hash_key("sampling")))
    return tickets


def content_hashes(times: Integers, encoded: Iterable[pa.Array]) -> Integers:
    """Return a hash of each row's time and encoded inputs."""
    hashes = np.zeros(len(times), uint64)
    _fold(hashes, times.view(uint64))
    for column in encoded:
        if pa.types.is_nested(column.type):
            bounds = column.offsets.to_numpy()
            _fold(hashes, np.add.reduceat(column.values.to_numpy()[: bounds[-1]], bounds[:-1], dtype=uint64))
        elif not pa.types.is_timestamp(column.type):
            _fold(hashes, column.to_numpy().view(f"u{column.type.byte_width}"))
    return hashes


class SamplingHasher:
    """Tickets for rows without keys. Identical negatives are told apart by their count so far."""

    def __init__(self, negatives: int) -> None:
        """Give 0 when every row is kept: then nothing needs counting."""
        job = f"telling apart {negatives:,} negatives, which have no keys,"
        memory.require(JOBS_AT_ONCE * _BYTES_PER_NEGATIVE * negatives, job, "set logs.key")
        self._seen = np.zeros(negatives + negatives // 3 + 1 if negatives else 0, uint64)
        self._counts = np.zeros(len(self._seen), np.uint32)

    def __call__(
        self, times: Integers, encoded: Iterable[pa.Array], sampled: np.ndarray, weights: Iterable[np.ndarray]
    ) -> Integers:
        """`sampled` marks the rows that may be dropped, and `weights` are any further columns in which they differ."""
        tickets = content_hashes(times, encoded)
        if len(self._seen):
            for column in weights:
                _fold(drawn := tickets.copy(), column.view(uint64))
                tickets = np.where(sampled, drawn, tickets)
            _tell_apart(tickets, sampled, self._seen, self._counts)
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
def _tell_apart(tickets: Integers, sampled: np.ndarray, seen: Integers, counts: Integers) -> None:
    size = uint64(len(seen))
    for row in range(len(tickets)):
        if sampled[row]:
            place = (tickets[row] >> uint64(32)) * size >> uint64(32)
            while counts[place] and seen[place] != tickets[row]:
                place = place + uint64(1) if place + uint64(1) < size else uint64(0)
            seen[place] = tickets[row]
            counts[place] += 1
            tickets[row] = _scrambled(tickets[row] + uint64(counts[place]))
