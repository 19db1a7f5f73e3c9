"""Finding rows by position in aggregated logs, without expanding them.

A stored row stands for a count of identical expanded rows. A position is an index among the expanded rows, and is found
from running totals of the counts.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from adcore.compiled import Integers

COUNT = "count"
"""The column of a shard that has the counts. Without it, each is 1."""
PIECE_ROWS = 1 << 17
"""The most stored rows in a piece. With more, a piece's scores fall out of cache; fewer add overhead.

It is fixed, so that sums round alike on every machine.
"""

RowReader = Callable[[int, int], pa.RecordBatch]
"""A function that returns the rows from a start to a stop."""
Sampler = Callable[[int], Integers | slice]
"""A function that takes a stride n, and returns an index into the stored rows of every n-th expanded row."""


def counts_between(counts: Integers, start: int, stop: int) -> Integers:
    """Return how many of each stored row's expanded rows lie between two positions."""
    return np.asarray(np.diff(np.clip(np.cumsum(counts), start, stop), prepend=start), np.int64)


def with_counts(batch: pa.RecordBatch, counts: Integers) -> pa.RecordBatch:
    """Return the batch with its counts replaced, or unchanged if it has no column of counts."""
    index = batch.schema.get_field_index(COUNT)
    return batch if index < 0 else batch.set_column(index, COUNT, pa.array(counts))


def read_between(
    read_stored: RowReader, stored_rows: int, piece_ends: Sequence[int], start: int, stop: int
) -> pa.RecordBatch:
    """Return the stored rows between two expanded positions. The first and the last may lose some of their count."""
    if start == stop:
        return read_stored(0, 1).slice(0, 0)
    first, last = bisect_right(piece_ends, start), bisect_left(piece_ends, stop)
    batch, before = read_stored(first * PIECE_ROWS, min((last + 1) * PIECE_ROWS, stored_rows)), [0, *piece_ends][first]
    if (start, stop) == (before, piece_ends[last]):
        return batch
    counts = counts_between(np.asarray(batch[COUNT]), start - before, stop - before)
    inside = np.flatnonzero(counts)
    return with_counts(batch.slice(inside[0], len(inside)), counts[inside])


def stored_row_at(counts: Integers, positions: Integers) -> Integers:
    """Return the index of the stored row at each expanded position."""
    return np.searchsorted(np.cumsum(counts), positions, side="right")


def strided_sample(counts: Integers | None, start: int, origin: int, stride: int) -> Integers | slice:
    """Return an index into a piece's stored rows of every `stride`-th expanded row. A row may occur repeatedly.

    The piece begins at `start`, and was cut from rows that begin at `origin`. The stride starts afresh wherever the
    expanded rows would have a new piece, so that aggregated and expanded logs give the same sample.
    """
    if counts is None:
        return slice(None, None, stride)
    period, stop = max(PIECE_ROWS, stride), start + int(counts.sum())
    periods = np.arange(start // period * period, stop, period)[:, None]
    positions = np.maximum(periods, origin) + np.arange(0, period, stride)
    return stored_row_at(
        counts, positions[(start <= positions) & (positions < np.minimum(periods + period, stop))] - start
    )
