"""A shard: labelled rows in order of time, with their inputs encoded."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from adcore.compiled import Floats, Integers


@dataclass(frozen=True)
class Shard:
    batch: pa.RecordBatch

    @classmethod
    def of(cls, times: Integers, labels: Integers, rates: Floats, columns: Mapping[str, pa.Array]) -> "Shard":
        own = {"time": times.astype(np.int64), "label": labels.astype(np.uint8), "rate": rates.astype(float)}
        return cls(pa.record_batch(own | dict(sorted(columns.items()))))

    @classmethod
    def read(cls, path: Path) -> "Shard":
        return cls(pa.ipc.open_file(pa.memory_map(str(path))).get_batch(0))

    def write(self, path: Path) -> None:
        with pa.ipc.new_file(str(path), self.batch.schema) as file:
            file.write_batch(self.batch)

    def __len__(self) -> int:
        return len(self.batch)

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
        return Shard(self.batch.slice(start, stop - start))

    def between(self, start: int, stop: int) -> "Shard":
        first, last = np.searchsorted(self.times, [start, stop])
        return self.slice(int(first), int(max(first, last)))

    def take(self, rows: Integers) -> "Shard":
        return Shard(self.batch.take(rows))
