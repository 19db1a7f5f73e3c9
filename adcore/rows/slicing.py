"""Counting and cutting shards without having their rows."""

from collections.abc import Callable, Iterable, Mapping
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


class RowCount(NamedTuple):
    positives: int
    traffic: float
    """The rows that these stand for, before subsampling."""

    @property
    def rate(self) -> float:
        return self.positives / self.traffic


def count_rows(rows: Rows) -> RowCount:
    return rows.sum(lambda shard: RowCount(shard.count_where(shard.labels), float(shard.weights.sum())))


def first_time(shard: Shard) -> int:
    return rows_of([shard.slice(0, 1)]).sum(lambda row: int(row.times[0]))


def rows_before(shard: Shard, time: int) -> int:
    def earlier(piece: Shard) -> int:
        return int(piece.counts[: np.searchsorted(piece.times, time)].sum())

    return rows_of([shard]).sum(earlier) if len(shard) else 0


def rows_between(shards: Iterable[Shard], start: int | None = None, stop: int | None = None) -> list[Shard]:
    """The rows of these times, in the shards that have any."""

    def cut(shard: Shard) -> Shard:
        return shard.slice(rows_before(shard, start) if start else 0, rows_before(shard, stop) if stop else len(shard))

    return [part for part in map(cut, shards) if len(part)]


def systematic_sample(shard: Shard, most_rows: int) -> Shard:
    """Every so many rows, spread over time. Positives get up to half the room, and the rates follow.

    The sample is expanded, so it has no counts.
    """
    if len(shard) <= most_rows:
        source = partial(_every_so_many, replace(shard, placement=None), np.array([1, 1]))
        return Shard(source, 0, len(shard), shard.placement, shard.is_open) if shard.piece_ends else shard
    positives = count_rows(rows_of([shard])).positives
    negatives, positive_stride = len(shard) - positives, 2 * positives // most_rows + 1
    negative_stride = negatives // (most_rows - positives // positive_stride) + 1
    source = partial(_every_so_many, replace(shard, placement=None), np.array([negative_stride, positive_stride]))
    return Shard(source, 0, -(-positives // positive_stride) + -(-negatives // negative_stride), shard.placement)


def _every_so_many(shard: Shard, strides: np.ndarray, start: int, stop: int) -> pa.RecordBatch:
    """`strides` are those of negatives and of positives."""
    parts, passed = [], [0, 0]
    for piece in shard.pieces():
        chosen = []
        for label, stride in enumerate(strides):
            rows = np.flatnonzero(piece.labels == label)
            total = int((counts := piece.counts[rows]).sum())
            chosen.append(rows[stored_row_at(counts, np.arange(-passed[label] % stride, total, stride))])
            passed[label] += total
        batch = piece.batch.drop_columns([COUNT] if piece.has_counts else [])
        parts.append(batch.take(np.sort(np.concatenate(chosen))))
        memory.release_pages()
    kept = Shard.from_batch(pa.concat_batches(parts)).slice(start, stop)
    return kept.with_rates(kept.rates * strides[1] / strides[0]).batch


def filter_rows(shard: Shard, keep: Callable[[Shard], np.ndarray]) -> Shard:
    """Return the rows that a mask keeps. The mask is worked out for each piece when it is read."""
    return reduce_counts(shard, lambda piece: piece.counts * keep(piece))


def reduce_counts(shard: Shard, keep: Callable[[Shard], Integers]) -> Shard:
    """Return a part of the rows. `keep` says how much of each stored row's count stays."""
    sizes = dict(rows_of([shard]).sum(lambda piece: [(piece.start, int(keep(piece).sum()))])) if len(shard) else {}
    if sum(sizes.values()) == len(shard):
        return shard
    source = partial(_kept_rows, replace(shard, placement=None), keep, sizes)
    piece_ends = tuple(accumulate(size for _, size in sorted(sizes.items()))) if shard.piece_ends else ()
    return Shard(source, 0, sum(sizes.values()), shard.placement, shard.is_open, piece_ends)


def _kept_rows(
    shard: Shard, keep: Callable[[Shard], Integers], sizes: Mapping[int, int], start: int, stop: int
) -> pa.RecordBatch:
    """`sizes` has the rows that each piece keeps, by its start."""
    parts, passed = [shard.slice(0, 1).batch.slice(0, 0)], 0
    for piece in shard.pieces():
        first, end = max(start - passed, 0), min(stop - passed, sizes[piece.start])
        if first < end:
            rows = np.flatnonzero(counts := counts_between(keep(piece), first, end))
            parts.append(with_counts(piece.batch.take(rows), counts[rows]))
        passed += sizes[piece.start]
    # Unlike a day's own rows these are no file, so they count against the memory budget.
    content = memory.spill_if_needed(np.frombuffer(pa.concat_batches(parts).serialize(), np.uint8))
    return pa.ipc.read_record_batch(pa.py_buffer(content), parts[0].schema)


def last_time(shard: Shard) -> int:
    return first_time(shard.slice(len(shard) - 1, len(shard)))
