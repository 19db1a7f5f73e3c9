"""A shard: labelled rows in order of time, with their inputs encoded.

It is only a way to get them, until something asks for a column. So a night can be planned, cut and sent to the
workers by a process that never has the rows.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from mmap import mmap
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa

from adcore import memory
from adcore.compiled import Floats, Integers
from adcore.rows.workers import Home

PIECE_ROWS = 1 << 17
"""Few enough that a piece's scores stay in cache. Fixed, so that sums round alike on every machine."""


@dataclass(frozen=True)
class Shard:
    source: Callable[[int, int], pa.RecordBatch]
    """Gives the rows from one position to another."""
    start: int
    stop: int
    home: Home | None = None
    """None when the rows are in reach of this process."""
    is_open: bool = False
    """Whether some of its rows may yet get an event."""

    @classmethod
    def of(cls, times: Integers, labels: Integers, rates: Floats, columns: Mapping[str, pa.Array]) -> "Shard":
        own = {"time": times.astype(np.int64), "label": labels.astype(np.uint8), "rate": rates.astype(float)}
        return cls.holding(pa.record_batch(own | dict(sorted(columns.items()))))

    @classmethod
    def holding(cls, batch: pa.RecordBatch) -> "Shard":
        return cls(lambda start, stop: batch.slice(start, stop - start), 0, len(batch))

    def __len__(self) -> int:
        return self.stop - self.start

    @cached_property
    def batch(self) -> pa.RecordBatch:
        assert not self.home, "rows stay with their worker"
        return self.source(self.start, self.stop)

    @cached_property
    def columns(self) -> dict[str, pa.Array]:
        """Encoded inputs, by `Input.key`."""
        return dict(zip(self.batch.schema.names[3:], self.batch.columns[3:], strict=True))

    @property
    def times(self) -> Integers:
        """Microseconds since the epoch."""
        return np.asarray(self.batch["time"])

    @property
    def labels(self) -> Integers:
        return np.asarray(self.batch["label"])

    @property
    def rates(self) -> Floats:
        """The chance that a negative like this row was kept, upstream and here together."""
        return np.asarray(self.batch["rate"])

    @property
    def offsets(self) -> Floats:
        """What subsampling adds to each row's log odds."""
        return -np.log(self.rates)

    @property
    def weights(self) -> Floats:
        """How many rows of traffic each row stands for."""
        return np.where(self.labels, 1.0, 1 / self.rates)

    def slice(self, start: int, stop: int) -> "Shard":
        return replace(self, start=self.start + start, stop=self.start + stop)

    def pieces(self) -> Iterator["Shard"]:
        inner = range((self.start // PIECE_ROWS + 1) * PIECE_ROWS, self.stop, PIECE_ROWS)
        cuts = pairwise([self.start, *inner, self.stop])
        return (replace(self, start=start, stop=stop) for start, stop in cuts if start < stop)

    def changed(self, change: Callable[["Shard"], "Shard"]) -> "Shard":
        """The same rows with other columns. The change is made to each piece when it is read."""
        return replace(self, source=partial(_changed, self.source, change))

    def with_rates(self, rates: Floats, **columns: pa.Array) -> "Shard":
        return Shard.of(self.times, self.labels, rates, self.columns | columns)

    def take(self, rows: Integers) -> "Shard":
        return Shard.holding(self.batch.take(rows))


def _changed(
    source: Callable[[int, int], pa.RecordBatch], change: Callable[[Shard], Shard], start: int, stop: int
) -> pa.RecordBatch:
    return change(Shard(source, start, stop)).batch


_open_files: WeakValueDictionary[tuple[Path, int], mmap] = WeakValueDictionary()


def read_rows(path: Path, start: int, stop: int) -> pa.RecordBatch:
    """From an Arrow file with a batch for each piece. A single piece is mapped, not copied."""
    identity = path, path.stat().st_ino
    mapping = _open_files.get(identity) or _open_files.setdefault(identity, memory.mapped(path))
    file, first = pa.ipc.open_file(pa.py_buffer(mapping)), start // PIECE_ROWS
    batches = [file.get_batch(index) for index in range(first, -(-stop // PIECE_ROWS))]
    whole = (
        batches[0] if len(batches) == 1 else pa.concat_batches([pa.RecordBatch.from_pylist([], file.schema), *batches])
    )
    return whole.slice(start - first * PIECE_ROWS, stop - start)
