"""Counting, cutting, sampling and filtering shards, wherever their rows are. The shards returned are lazy."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from adcore import memory
from adcore.compiled import Integers
from adcore.rows.counts import COUNT, counts_between, stored_row_at, with_counts
from adcore.rows.shard import Rows, Shard, rows_of

_RECENT_ROWS = 16_000
"""The rows in a sample of recent traffic. More cost time; fewer miss more of the rarer levels."""
_RECENT_DAYS = 7
"""The days in a sample of recent traffic. Fewer follow the traffic sooner, but miss some days of the week."""


class RowCount(NamedTuple):
    """The positives among some rows, and the traffic that the rows stand for."""

    positives: int
    traffic: float
    """The number of rows before subsampling."""

    @property
    def rate(self) -> float:
        """The positive rate on real traffic."""
        return self.positives / self.traffic


def count_rows(rows: Rows) -> RowCount:
    """Return the rows' number of positives, and the traffic that they stand for before subsampling."""
    return rows.sum(lambda shard: RowCount(shard.count_where(shard.labels), float(shard.weights.sum())))


def first_time(shard: Shard) -> int:
    """Return the time of a shard's first row, in microseconds since the epoch."""
    return rows_of([shard.slice(0, 1)]).sum(lambda row: int(row.times[0]))


def last_time(shard: Shard) -> int:
    """Return the time of a shard's last row, in microseconds since the epoch."""
    return first_time(shard.slice(len(shard) - 1, len(shard)))


def count_rows_before(shard: Shard, instant: int) -> int:
    """Return the number of a shard's expanded rows that are earlier than an instant."""

    def count_earlier(piece: Shard) -> int:
        return int(piece.counts[: np.searchsorted(piece.times, instant)].sum())

    return rows_of([shard]).sum(count_earlier) if len(shard) else 0


def rows_between(shards: Iterable[Shard], start: int | None = None, stop: int | None = None) -> list[Shard]:
    """Return the shards cut to the instants from `start` up to but not including `stop`, without any left empty."""

    def cut(shard: Shard) -> Shard:
        return shard.slice(
            count_rows_before(shard, start) if start else 0, count_rows_before(shard, stop) if stop else len(shard)
        )

    return [remainder for remainder in map(cut, shards) if len(remainder)]


def systematic_sample(shard: Shard, max_rows: int) -> Shard:
    """Return an evenly spaced sample of about `max_rows` of a shard's rows, or all of them if it has no more.

    Positives get up to half of the sample, and the subsampling rates are adjusted to match. The sample is expanded, so
    it has no counts.
    """
    if len(shard) <= max_rows:
        reader = partial(_read_sample, replace(shard, placement=None), np.array([1, 1]))
        return Shard(reader, 0, len(shard), shard.placement, shard.is_open) if shard.piece_ends else shard
    positives = count_rows(rows_of([shard])).positives
    negatives, positive_stride = len(shard) - positives, 2 * positives // max_rows + 1
    negative_stride = negatives // (max_rows - positives // positive_stride) + 1
    reader = partial(_read_sample, replace(shard, placement=None), np.array([negative_stride, positive_stride]))
    return Shard(reader, 0, -(-positives // positive_stride) + -(-negatives // negative_stride), shard.placement)


def recent_sample(shards: Sequence[Shard]) -> list[Shard]:
    """Return a small sample of the latest days' rows in this process, as pieces of one day each, oldest first."""

    def fetch(piece: Shard) -> list[tuple[int, pa.RecordBatch]]:
        # A slice would be pickled with all that it was cut from.
        return [(int(piece.times[0]), piece.batch.take(np.arange(piece.stored_rows)))]

    recent = [shard for shard in shards if len(shard)][-_RECENT_DAYS:]
    pieces = rows_of(systematic_sample(shard, _RECENT_ROWS // len(recent)) for shard in recent).sum(fetch)
    return [Shard.from_batch(batch) for _, batch in sorted(pieces, key=lambda piece: piece[0])]


def _read_sample(shard: Shard, strides: np.ndarray, start: int, stop: int) -> pa.RecordBatch:
    """Read the rows from `start` to `stop` of a systematic sample of a shard, with their rates adjusted.

    `strides` has the sampling stride of the negatives, and then that of the positives.
    """
    batches, passed = [], [0, 0]
    for piece in shard.pieces():
        chosen = []
        for label, stride in enumerate(strides):
            rows = np.flatnonzero(piece.labels == label)
            total = int((counts := piece.counts[rows]).sum())
            chosen.append(rows[stored_row_at(counts, np.arange(-passed[label] % stride, total, stride))])
            passed[label] += total
        batch = piece.batch.drop_columns([COUNT] if piece.has_counts else [])
        batches.append(batch.take(np.sort(np.concatenate(chosen))))
        memory.release_pages()
    sample = Shard.from_batch(pa.concat_batches(batches)).slice(start, stop)
    return sample.with_rates(sample.rates * strides[1] / strides[0]).batch


def filter_rows(shard: Shard, keep: Callable[[Shard], np.ndarray]) -> Shard:
    """Return a shard of the rows where the mask from `keep` is true. It is computed for each piece when read."""
    return reduce_counts(shard, lambda piece: piece.counts * keep(piece))


def reduce_counts(shard: Shard, keep: Callable[[Shard], Integers]) -> Shard:
    """Return a shard with a subset of the expanded rows. `keep` gives each stored row's new count, where 0 drops it."""
    sizes = dict(rows_of([shard]).sum(lambda piece: [(piece.start, int(keep(piece).sum()))])) if len(shard) else {}
    if sum(sizes.values()) == len(shard):
        return shard
    reader = partial(_read_reduced, replace(shard, placement=None), keep, sizes)
    piece_ends = tuple(accumulate(size for _, size in sorted(sizes.items()))) if shard.piece_ends else ()
    return Shard(reader, 0, sum(sizes.values()), shard.placement, shard.is_open, piece_ends)


def _read_reduced(
    shard: Shard, keep: Callable[[Shard], Integers], sizes: Mapping[int, int], start: int, stop: int
) -> pa.RecordBatch:
    """Read the rows from `start` to `stop` of a shard whose counts `keep` reduces.

    `sizes` has the number of expanded rows that remain of each piece, by the piece's start.
    """
    batches, passed = [shard.slice(0, 1).batch.slice(0, 0)], 0
    for piece in shard.pieces():
        first, end = max(start - passed, 0), min(stop - passed, sizes[piece.start])
        if first < end:
            rows = np.flatnonzero(counts := counts_between(keep(piece), first, end))
            batches.append(with_counts(piece.batch.take(rows), counts[rows]))
        passed += sizes[piece.start]
    # Unlike a day's own rows these aren't backed by a file, so they count against the memory budget.
    content = memory.spill_if_needed(np.frombuffer(pa.concat_batches(batches).serialize(), np.uint8))
    return pa.ipc.read_record_batch(pa.py_buffer(content), batches[0].schema)
