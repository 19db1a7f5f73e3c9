"""Positions among expanded rows, where each stored row stands for a count of identical ones. Nothing is expanded."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from adcore.compiled import Integers

COUNT = "count"
"""The column of a shard that has the counts. Without it, each is 1."""
PIECE_ROWS = 1 << 17
"""Stored rows: few enough that a piece's scores stay in cache. Fixed, so that sums round alike on every machine."""

RowReader = Callable[[int, int], pa.RecordBatch]
"""Gives the rows from one position to another."""
Sampler = Callable[[int], Integers | slice]
"""Gives an index of every so many rows."""


def counts_between(counts: Integers, start: int, stop: int) -> Integers:
    """Return how much of each count lies between two positions."""
    return np.asarray(np.diff(np.clip(np.cumsum(counts), start, stop), prepend=start), np.int64)


def with_counts(batch: pa.RecordBatch, counts: Integers) -> pa.RecordBatch:
    """Return the batch with other counts, unless it has no column for them."""
    index = batch.schema.get_field_index(COUNT)
    return batch if index < 0 else batch.set_column(index, COUNT, pa.array(counts))


def read_between(
    stored: RowReader, stored_rows: int, piece_ends: Sequence[int], start: int, stop: int
) -> pa.RecordBatch:
    """Return the stored rows between two expanded positions. The first and the last may lose some of their count."""
    if start == stop:
        return stored(0, 1).slice(0, 0)
    first, last = bisect_right(piece_ends, start), bisect_left(piece_ends, stop)
    batch, before = stored(first * PIECE_ROWS, min((last + 1) * PIECE_ROWS, stored_rows)), [0, *piece_ends][first]
    if (start, stop) == (before, piece_ends[last]):
        return batch
    counts = counts_between(np.asarray(batch[COUNT]), start - before, stop - before)
    inside = np.flatnonzero(counts)
    return with_counts(batch.slice(inside[0], len(inside)), counts[inside])


def stored_row_at(counts: Integers, positions: Integers) -> Integers:
    """Return the index of the stored row at each expanded position."""
    return np.searchsorted(np.cumsum(counts), positions, side="right")


def strided_sample(counts: Integers | None, start: int, origin: int, stride: int) -> Integers | slice:
    """Return an index of every so many expanded rows of a piece. It may name a stored row several times.

    The piece begins at `start`, and was cut from rows that begin at `origin`. The stride starts afresh wherever the
    expanded rows would have a new piece, so that both forms give the same sample.
    """
    if counts is None:
        return slice(None, None, stride)
    period, stop = max(PIECE_ROWS, stride), start + int(counts.sum())
    periods = np.arange(start // period * period, stop, period)[:, None]
    positions = np.maximum(periods, origin) + np.arange(0, period, stride)
    return stored_row_at(
        counts, positions[(start <= positions) & (positions < np.minimum(periods + period, stop))] - start
    )
