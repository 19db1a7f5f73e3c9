"""Negative downsampling: choosing which negatives to keep, by the rows alone and never their order or their files.

Each row has a *sampling hash* h, spread evenly over 64 bits, from its key or else its content. Of a row with the count
n and the rate r, ceil(n r − h / 2^64) impressions are kept. Arrays have the shape (rows,), or (hours,) for
`negative_rates`.
"""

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

_MIN_NEGATIVES_PER_HOUR = 16_000
"""The fewest negatives that subsampling leaves an hour. Higher trains more slowly; lower costs small logs accuracy.

A day of 200,000 rows with the usual daily peak stays whole.
"""
_NEGATIVES_PER_POSITIVE = 10
"""How many negatives are kept for each positive. Higher trains more slowly; lower loses information."""
_BYTES_PER_NEGATIVE = 16
"""The memory that `SamplingHasher` takes for each negative."""


def negative_rates(positives: Integers, negatives: Integers) -> Floats:
    """Return the share of each hour's negatives to keep.

    Past ten negatives for each positive, more of them add under a tenth to the information.
    """
    wanted = np.maximum(_MIN_NEGATIVES_PER_HOUR, _NEGATIVES_PER_POSITIVE * positives)
    return np.asarray(np.minimum(1.0, wanted / np.maximum(negatives, 1)))


def sampled_counts(sampling_hashes: Integers, counts: Integers, rates: Floats) -> Integers:
    """Return how many of the impressions of each row are kept: its count times its rate, rounded at random."""
    return np.asarray(
        np.where(rates < 1, np.ceil(counts * rates - sampling_hashes / 2.0**64), counts).clip(0), np.int64
    )


def key_sampling_hashes(keys: pa.Array) -> Integers:
    """Return each row's 64-bit sampling hash, computed from its key."""
    hashes = np.zeros(len(keys), uint64)
    _mix_into(hashes, hash_column(keys, hash_key("sampling")))
    return hashes


def content_hashes(times: Integers, encoded: Iterable[pa.Array]) -> Integers:
    """Return a hash of each row's time and encoded inputs."""
    hashes = np.zeros(len(times), uint64)
    _mix_into(hashes, times.view(uint64))
    for column in encoded:
        if pa.types.is_nested(column.type):
            bounds = column.offsets.to_numpy()
            _mix_into(hashes, np.add.reduceat(column.values.to_numpy()[: bounds[-1]], bounds[:-1], dtype=uint64))
        elif not pa.types.is_timestamp(column.type):
            _mix_into(hashes, column.to_numpy().view(f"u{column.type.byte_width}"))
    return hashes


class SamplingHasher:
    """Computes sampling hashes for rows without keys, from their content.

    Identical negatives are told apart by their count so far, so that they aren't all kept or dropped together.
    """

    def __init__(self, negatives: int) -> None:
        """Make room to count this many negatives. Give 0 when every row is kept, since nothing then needs counting."""
        job = f"telling apart {negatives:,} negatives, which have no keys,"
        memory.require(JOBS_AT_ONCE * _BYTES_PER_NEGATIVE * negatives, job, "set logs.key")
        self._seen = np.zeros(negatives + negatives // 3 + 1 if negatives else 0, uint64)
        self._counts = np.zeros(len(self._seen), np.uint32)

    def __call__(
        self, times: Integers, encoded: Iterable[pa.Array], droppable: np.ndarray, extra_columns: Iterable[np.ndarray]
    ) -> Integers:
        """Return the sampling hash of each row of a batch.

        `droppable` marks the rows that may be dropped, and `extra_columns` are any others in which they differ.
        """
        hashes = content_hashes(times, encoded)
        if len(self._seen):
            for column in extra_columns:
                _mix_into(with_weight := hashes.copy(), column.view(uint64))
                hashes = np.where(droppable, with_weight, hashes)
            _rehash_repeats(hashes, droppable, self._seen, self._counts)
        return hashes


@inlined
def _mix64(word: Any) -> Any:
    """Mix the bits of a 64-bit word, with the finaliser of MurmurHash3's 64-bit variant."""
    word = (word ^ word >> uint64(33)) * uint64(0xFF51AFD7ED558CCD)
    word = (word ^ word >> uint64(33)) * uint64(0xC4CEB9FE1A85EC53)
    return word ^ word >> uint64(33)


@kernel
def _mix_into(hashes: Integers, values: Integers) -> None:
    """Mix each row's value into its hash, in place."""
    for row in range(len(hashes)):
        hashes[row] = _mix64(hashes[row] + uint64(values[row]) + uint64(1))


@kernel
def _rehash_repeats(hashes: Integers, droppable: np.ndarray, seen: Integers, counts: Integers) -> None:
    """Rehash each `droppable` row in place with the number of times that its hash has been seen, so repeats differ.

    `seen` and `counts` are an open-addressing hash table, which lasts from batch to batch.
    """
    size = uint64(len(seen))
    for row in range(len(hashes)):
        if droppable[row]:
            bucket = (hashes[row] >> uint64(32)) * size >> uint64(32)
            while counts[bucket] and seen[bucket] != hashes[row]:
                bucket = bucket + uint64(1) if bucket + uint64(1) < size else uint64(0)
            seen[bucket] = hashes[row]
            counts[bucket] += 1
            hashes[row] = _mix64(hashes[row] + uint64(counts[bucket]))
