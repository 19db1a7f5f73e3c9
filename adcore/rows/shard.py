"""A shard: labelled rows in order of time, with their inputs encoded.

A shard is lazy: it reads nothing until something asks for a column. So a night can be planned, cut and sent to the
workers by a process that never has the rows. A piece is a chunk of a shard, of up to `PIECE_ROWS` stored rows.

A stored row of an aggregated log stands for a count of identical rows. Lengths and positions are always those of the
expanded rows, so a cut may divide a count. Only a shard's arrays go by stored rows, and a sum over them needs `counts`.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, partial
from itertools import accumulate, pairwise
from mmap import mmap
from pathlib import Path
from typing import TypeVar
from weakref import WeakValueDictionary
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from adcore import memory
from adcore.compiled import Floats, Integers
from adcore.rows.counts import COUNT, RowReader, Sampler, read_between, strided_sample
from adcore.rows.counts import PIECE_ROWS as PIECE_ROWS
from adcore.rows.map_reduce import LocalShards, Shards
from adcore.rows.workers import Placement

Value = TypeVar("Value")

_NOT_INPUTS = ("time", "label", "rate", COUNT)

_open_files: WeakValueDictionary[tuple[Path, int], mmap] = WeakValueDictionary()
"""The memory maps that are in use, by their files' paths and inodes."""


def _unlocked_cached_property(function: Callable[["Shard"], Value]) -> cached_property[Value]:
    """Return a cached property without Python 3.11's lock, under which only one thread could read any shard."""
    unlocked = cached_property(function)
    vars(unlocked)["lock"] = nullcontext()
    return unlocked


@dataclass(frozen=True)
class Shard:
    """A lazily read range of labelled, encoded rows: usually one day's, or a piece of that."""

    source: RowReader
    start: int
    stop: int
    placement: Placement | None = None
    """The worker that has the rows, or None when this process can read them."""
    is_open: bool = False
    """Whether some of the rows may yet turn positive, through a late event."""
    piece_ends: tuple[int, ...] = ()
    """For rows with counts, the position at which each of the source's pieces ends."""
    origin: int | None = None
    """For a piece, the start of the shard that it was cut from."""

    @classmethod
    def of(
        cls,
        times: Integers,
        labels: Integers,
        rates: Floats,
        columns: Mapping[str, pa.Array],
        counts: Integers | None = None,
    ) -> "Shard":
        """Build a shard in memory from arrays with an element for each stored row."""
        standard = {"time": times.astype(np.int64), "label": labels.astype(np.uint8), "rate": rates.astype(float)}
        counted = {} if counts is None else {COUNT: counts.astype(np.int64)}
        return cls.from_batch(pa.record_batch(standard | dict(sorted(columns.items())) | counted))

    @classmethod
    def from_batch(cls, batch: pa.RecordBatch) -> "Shard":
        """Build a shard from an Arrow batch with times, labels, rates, encoded inputs and perhaps counts."""
        firsts = range(0, len(batch) if COUNT in batch.schema.names else 0, PIECE_ROWS)
        piece_counts = [int(np.sum(batch[COUNT].slice(first, PIECE_ROWS).to_numpy())) for first in firsts]
        return cls.from_reader(lambda start, stop: batch.slice(start, stop - start), len(batch), piece_counts)

    @classmethod
    def from_reader(cls, read_stored: RowReader, stored_rows: int, piece_counts: Sequence[int]) -> "Shard":
        """Build a lazy shard from a reader of stored rows.

        `piece_counts` has the sum of each piece's counts, and is empty if the rows have no counts.
        """
        if not (ends := tuple(accumulate(piece_counts))):
            return cls(read_stored, 0, stored_rows)
        return cls(partial(read_between, read_stored, stored_rows, ends), 0, ends[-1], piece_ends=ends)

    def __len__(self) -> int:
        """The number of expanded rows."""
        return self.stop - self.start

    @_unlocked_cached_property
    def batch(self) -> pa.RecordBatch:
        """The stored rows as an Arrow batch, read on first use."""
        assert not self.placement, "rows stay with their worker"
        return self.source(self.start, self.stop)

    @_unlocked_cached_property
    def columns(self) -> dict[str, pa.Array]:
        """The encoded input columns, by `Input.encoded_name`."""
        named = zip(self.batch.schema.names, self.batch.columns, strict=True)
        return {name: column for name, column in named if name not in _NOT_INPUTS}

    @property
    def stored_rows(self) -> int:
        """The number of stored rows, which is the length of the shard's arrays."""
        return len(self.batch)

    @property
    def has_counts(self) -> bool:
        return bool(self.batch.schema.get_field_index(COUNT) >= 0)

    @property
    def counts(self) -> Integers:
        """How many identical rows each stored row stands for."""
        return np.asarray(self.batch[COUNT]) if self.has_counts else np.broadcast_to(1, self.stored_rows)

    @property
    def times(self) -> Integers:
        """Each row's time, in microseconds since the epoch."""
        return np.asarray(self.batch["time"])

    def day(self, timezone: str) -> int:
        """Return the date of the first row in a time zone, as an ordinal."""
        return datetime.fromtimestamp(self.times[0] // 1_000_000, ZoneInfo(timezone)).toordinal()

    @property
    def labels(self) -> Integers:
        return np.asarray(self.batch["label"])

    @property
    def rates(self) -> Floats:
        """For each row, the chance that subsampling kept a negative like it, upstream and here together."""
        return np.asarray(self.batch["rate"])

    @property
    def offsets(self) -> Floats:
        """What subsampling adds to each row's log odds."""
        return -np.log(self.rates)

    @property
    def weights(self) -> Floats:
        """How many rows of traffic each stored row stands for, by its count and by subsampling."""
        weights = np.where(self.labels, 1.0, 1 / self.rates)
        return weights * self.counts if self.has_counts else weights

    def count_where(self, mask: np.ndarray) -> int:
        """Return the number of expanded rows that a mask over the stored rows selects."""
        return int(self.counts @ mask if self.has_counts else np.count_nonzero(mask))

    def sampler(self) -> Sampler:
        """Return a function that samples every n-th expanded row of this piece. It keeps only the counts alive."""
        origin = self.start if self.origin is None else self.origin
        return partial(strided_sample, self.counts if self.has_counts else None, self.start, origin)

    def slice(self, start: int, stop: int) -> "Shard":
        """Return the rows between two expanded positions, counted from this shard's start, without reading them."""
        return replace(self, start=self.start + start, stop=self.start + stop, origin=None)

    def pieces(self) -> Iterator["Shard"]:
        """Return an iterator over the shard's pieces, of up to `PIECE_ROWS` stored rows each, without reading them."""
        ends = self.piece_ends or range(PIECE_ROWS, self.stop, PIECE_ROWS)
        cuts = pairwise([self.start, *(end for end in ends if self.start < end < self.stop), self.stop])
        return (replace(self, start=start, stop=stop, origin=self.start) for start, stop in cuts if start < stop)

    def transformed(self, transform: Callable[["Shard"], "Shard"]) -> "Shard":
        """Return a shard that applies `transform` to each piece when it is read. The rows must stay the same."""
        return replace(self, source=partial(_read_transformed, self.source, transform))

    def with_rates(self, rates: Floats, **columns: pa.Array) -> "Shard":
        """Return a copy in memory with other subsampling rates, and with any given columns added or replaced."""
        counts = self.counts if self.has_counts else None
        return Shard.of(self.times, self.labels, rates, self.columns | columns, counts)

    def take(self, rows: Integers, inputs: Collection[str] | None = None) -> "Shard":
        """Return a shard in memory of the stored rows at these indices, with their counts, and all inputs or some."""
        names = [name for name in self.batch.schema.names if inputs is None or name in (*_NOT_INPUTS, *inputs)]
        return Shard.from_batch(self.batch.select(names).take(rows))


Rows = Shards[Shard]
"""The pieces of some shards, ready to be mapped and summed over."""


def rows_of(shards: Iterable[Shard]) -> Rows:
    """Return the shards' pieces, ready to be mapped over in this process or on the workers that have them."""
    pieces = [piece for shard in shards for piece in shard.pieces()]
    if pieces and (placement := pieces[0].placement):
        numbers = [piece.placement.number for piece in pieces if piece.placement]
        local = (replace(piece, placement=None) for piece in pieces)
        return placement.cluster.distribute(list(zip(numbers, local, strict=True)))
    return LocalShards(pieces, [len(piece) for piece in pieces])


def _read_transformed(reader: RowReader, transform: Callable[[Shard], Shard], start: int, stop: int) -> pa.RecordBatch:
    """Read the rows between two positions, and return them after `transform`."""
    return transform(Shard(reader, start, stop)).batch


def read_rows(path: Path, start: int, stop: int) -> pa.RecordBatch:
    """Read a range of stored rows from an Arrow file with a batch for each piece. One piece is mapped, not copied."""
    identity = path, path.stat().st_ino
    mapping = _open_files.get(identity) or _open_files.setdefault(identity, memory.map_file(path))
    file, first = pa.ipc.open_file(pa.py_buffer(mapping)), start // PIECE_ROWS
    batches = [file.get_batch(index) for index in range(first, -(-stop // PIECE_ROWS))]
    whole = (
        batches[0] if len(batches) == 1 else pa.concat_batches([pa.RecordBatch.from_pylist([], file.schema), *batches])
    )
    return whole.slice(start - first * PIECE_ROWS, stop - start)


def expected_weights(probabilities: Floats, rates: Floats) -> Floats:
    """Return how many rows of traffic each fitted row stands for, going by its probability and not by its label.

    A model scores the negatives that it was fitted on lower than those that subsampling dropped. So its mean prediction
    comes out too low under `Shard.weights`.
    """
    return 1 / (probabilities + (1 - probabilities) * rates)
