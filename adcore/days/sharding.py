"""Writing the view `part_rows` as a shard: subsampling its negatives, encoding its inputs and sorting it by time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from adcore.compiled import Floats, Integers, Result, thread_map
from adcore.days.contingency import LevelCounter, count_values
from adcore.days.sorting import ExternalSorter
from adcore.days.subsampling import SamplingHasher, key_sampling_hashes, sampled_counts
from adcore.errors import InputError, LogError
from adcore.features.inputs import Input, first_failure
from adcore.logs.calendar import HOUR_LENGTH
from adcore.logs.database import Connection, batch_rows
from adcore.logs.dictionaries import DictionaryReader
from adcore.logs.finding import LogFile
from adcore.logs.schema import LogSchema
from adcore.rows.shard import Shard

RAW_SAMPLE_ROWS = 200
"""The size of a day's sample of raw rows. More checks a model on more values, but caches more raw data."""


@dataclass(frozen=True, eq=False)
class Sampling:
    """How a part's negatives are to be subsampled."""

    start: int
    """The instant at which the day starts."""
    rates: Floats
    """The share of the negatives to keep, in each hour from the start."""
    keyless_negatives: int | None
    """An upper bound on the negatives to be subsampled by their content. None when every row has a key."""


class Encoder:
    """Reads a part's rows once, and encodes their inputs as a shard stores them.

    On the way it counts the values of the dictionary columns, and keeps a few rows as they were logged.
    """

    def __init__(
        self, cursor: Connection, schema: LogSchema, files: Sequence[LogFile], dictionaries: DictionaryReader
    ) -> None:
        """`files` are the log files in the order of the `file` column, for naming a bad row."""
        self.schema, self._files, self._dictionaries = schema, files, dictionaries
        self._aliases = schema.aliases
        self.counters = {alias: LevelCounter() for alias in dictionaries.types}
        unused = "positives" if schema.count else "positives, count"
        self._batch_rows = batch_rows(schema.inputs, len(self.counters))
        self._rows = cursor.sql(f"SELECT * EXCLUDE ({unused}) FROM part_rows").to_arrow_reader(self._batch_rows)
        empty = pa.RecordBatch.from_pylist([], pa.schema([*self._rows.schema, *dictionaries.types.items()]))
        self.raw_sample = self._as_logged(empty)
        self.no_rows = _replaced(empty, {alias: pa.array([], pa.uint32()) for alias in self.counters})
        """A batch like those of `read`, without rows."""

    def read(self) -> Iterator[pa.RecordBatch]:
        """Yield the part's rows in batches, in which the dictionary columns are already encoded."""
        for batch in self._dictionaries.add_columns(self._rows, self._batch_rows):
            counted = self._naming_row(self._count_and_hash, batch)
            for alias, (counts, _) in counted.items():
                self.counters[alias].add(counts)
            if wanted := RAW_SAMPLE_ROWS - len(self.raw_sample):
                first = batch.take(np.arange(min(wanted, len(batch))))
                first = _replaced(first, {alias: first[alias].dictionary_decode() for alias in self.counters})
                sample = self._as_logged(first)
                self.raw_sample = pa.concat_tables([self.raw_sample, sample]) if self.raw_sample else sample
            yield _replaced(batch, {alias: hashes for alias, (_, hashes) in counted.items()})

    def encode(self, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        """Return the encoded inputs, by name, of rows from `read`."""
        return self._naming_row(self._encode, batch)

    def _naming_row(self, work: Callable[[pa.RecordBatch], Result], batch: pa.RecordBatch) -> Result:
        """Return `work(batch)`. A bad value raises a `LogError` that names its file and row."""
        try:
            return work(batch)
        except InputError:
            row, error = first_failure(work, batch)
            file, number = (batch[name][row].as_py() for name in ("file", "row"))
            raise LogError(f"{self._files[file].location}, row {number + 1:,}: {error}") from None

    def _count_and_hash(self, batch: pa.RecordBatch) -> dict[str, tuple[pa.RecordBatch, pa.Array]]:
        """Return each dictionary column's counts by value, and its rows' hashes, by alias."""
        labels = batch["label"].to_numpy(zero_copy_only=False)
        counts = batch["count"].to_numpy().astype(float) if self.schema.count else np.ones(len(batch))
        traffic = counts / batch["rate"].to_numpy() if isinstance(self.schema.rate, str) else None

        def count_and_hash(alias: str) -> tuple[pa.RecordBatch, pa.Array]:
            column, hashes = self._aliases[alias], np.zeros(len(batch[alias].dictionary) + 1, np.uint32)
            by_value, used, indices = count_values(batch[alias], labels, counts, traffic)
            hashes[used] = self.schema.inputs.encode(column, by_value["level"])
            return by_value, pa.array(hashes.take(indices, mode="wrap"))

        return dict(zip(self.counters, thread_map(count_and_hash, list(self.counters)), strict=True))

    def _encode(self, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        """Return a batch's encoded inputs by name."""
        inputs, raw = self.schema.inputs, self._by_input(batch)
        hashed = {self._aliases[alias] for alias in self.counters}
        others = [column for column in inputs.columns if column not in hashed]
        raw |= zip(others, thread_map(lambda column: inputs.encode(column, raw[column]), others), strict=True)
        return {column.encoded_name: raw[column] for column in inputs.columns}

    def _as_logged(self, batch: pa.RecordBatch) -> pa.Table:
        """Return a table with a batch's column for each input, under the input's name."""
        return pa.table({column.name: values for column, values in self._by_input(batch).items()})

    def _by_input(self, batch: pa.RecordBatch) -> dict[Input, pa.Array]:
        """Return a batch's columns by input. A time input gets the rows' time as a timestamp."""
        inputs = self.schema.inputs.columns
        times = {column: batch["time"].cast(pa.timestamp("us", "UTC")) for column in inputs if column.kind == "time"}
        return {column: batch[alias] for alias, column in self._aliases.items()} | times


def write_shard(cursor: Connection, encoder: Encoder, sampling: Sampling, path: Path) -> tuple[int, int]:
    """Subsample, encode and sort the view `part_rows` into a shard file, with one batch in memory at a time.

    Return the number of rows written, and the number of keyless positives that repeat another.
    """
    content_hasher = SamplingHasher(sampling.keyless_negatives or 0)
    positives, empty = [np.empty(0, np.uint64)], encoder.no_rows
    no_counts = np.empty(0, np.int64) if encoder.schema.count else None
    with ExternalSorter(path, _shard_batch(empty, encoder.encode(empty), np.empty(0), no_counts).schema) as sorter:
        for batch in encoder.read():
            times, labels = batch["time"].to_numpy(), batch["label"].to_numpy(zero_copy_only=False)
            counts = batch["count"].to_numpy() if encoder.schema.count else np.ones(len(batch), np.int64)
            rates = sampling.rates[(times - sampling.start) // HOUR_LENGTH]
            sampling_hashes, encoded = (
                key_sampling_hashes(batch["key"]) if encoder.schema.key else np.empty(0, np.uint64),
                None,
            )
            if sampling.keyless_negatives is not None:
                keyless, encoded = batch["key"].is_null().to_numpy(zero_copy_only=False), encoder.encode(batch)
                weights = [counts] * bool(encoder.schema.count)
                weights += [batch["rate"].to_numpy()] * isinstance(encoder.schema.rate, str)
                keyless_hashes = content_hasher(times, encoded.values(), keyless & ~labels & (rates < 1), weights)
                sampling_hashes = (
                    np.where(keyless, keyless_hashes, sampling_hashes) if encoder.schema.key else keyless_hashes
                )
                positives.append(sampling_hashes[labels & keyless])
            if np.any(rates < 1):
                counts = sampled_counts(sampling_hashes, counts, np.where(labels, 1.0, rates))
                kept = np.flatnonzero(counts)
                sampling_hashes, counts, rates = sampling_hashes[kept], counts[kept], rates[kept]
                # Rows with keys are encoded only once they are known to be kept.
                batch = (batch.select(["time", "label", "rate"]) if encoded else batch).take(kept)
                encoded = encoded and {key: column.take(kept) for key, column in encoded.items()}
            stored_counts = counts if encoder.schema.count else None
            sorter.add(_shard_batch(batch, encoded or encoder.encode(batch), rates, stored_counts), sampling_hashes)
        del content_hasher
        rows = sorter.finish(cursor)
    return rows, int(np.sum(np.diff(np.sort(np.concatenate(positives))) == 0))


def _replaced(batch: pa.RecordBatch, columns: Mapping[str, pa.Array]) -> pa.RecordBatch:
    """Return a batch with some of its columns replaced."""
    return pa.record_batch(dict(zip(batch.schema.names, batch.columns, strict=True)) | dict(columns))


def _shard_batch(
    batch: pa.RecordBatch, encoded: dict[str, pa.Array], rates: Floats, counts: Integers | None
) -> pa.RecordBatch:
    """Return encoded rows in the layout of a shard's file, with `rates` multiplied by the upstream sampling rate."""
    times, labels, upstream = (batch[name].to_numpy(zero_copy_only=False) for name in ("time", "label", "rate"))
    return Shard.of(times, labels, upstream * rates, encoded, counts).batch
