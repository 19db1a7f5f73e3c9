"""Counting and cutting shards without having their rows."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from adcore import memory
from adcore.rows.shard import Shard
from adcore.rows.sums import Rows, rows_of


class Count(NamedTuple):
    positives: int
    traffic: float
    """The rows that these stand for, before subsampling."""

    @property
    def rate(self) -> float:
        return self.positives / self.traffic


def count(rows: Rows) -> Count:
    return rows.sum(lambda shard: Count(int(shard.labels.sum()), float(shard.weights.sum())))


def first_time(shard: Shard) -> int:
    return rows_of([shard.slice(0, 1)]).sum(lambda row: int(row.times[0]))


def rows_before(shard: Shard, time: int) -> int:
    return rows_of([shard]).sum(lambda piece: int(np.searchsorted(piece.times, time))) if len(shard) else 0


def between(shards: Iterable[Shard], start: int | None = None, stop: int | None = None) -> list[Shard]:
    """The rows of these times, in the shards that have any."""

    def cut(shard: Shard) -> Shard:
        return shard.slice(rows_before(shard, start) if start else 0, rows_before(shard, stop) if stop else len(shard))

    return [part for part in map(cut, shards) if len(part)]


def thinned(shard: Shard, most_rows: int) -> Shard:
    """Every so many rows, spread over time. Positives get up to half the room, and the rates follow."""
    if len(shard) <= most_rows:
        return shard
    positives = count(rows_of([shard])).positives
    negatives, positive_stride = len(shard) - positives, 2 * positives // most_rows + 1
    negative_stride = negatives // (most_rows - positives // positive_stride) + 1
    source = partial(_every_so_many, replace(shard, home=None), np.array([negative_stride, positive_stride]))
    return Shard(source, 0, -(-positives // positive_stride) + -(-negatives // negative_stride), shard.home)


def _every_so_many(shard: Shard, strides: np.ndarray, start: int, stop: int) -> pa.RecordBatch:
    """`strides` are those of negatives and of positives."""
    parts, passed = [], [0, 0]
    for piece in shard.pieces():
        chosen = []
        for label, stride in enumerate(strides):
            rows = np.flatnonzero(piece.labels == label)
            chosen.append(rows[-passed[label] % stride :: stride])
            passed[label] += len(rows)
        parts.append(piece.batch.take(np.sort(np.concatenate(chosen))))
        memory.relieve()
    kept = Shard.holding(pa.concat_batches(parts)).slice(start, stop)
    return kept.with_rates(kept.rates * strides[1] / strides[0]).batch
