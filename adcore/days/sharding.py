"""Writing the view `part_rows` as a shard: subsampling its negatives, encoding its inputs and sorting it by time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from adcore.compiled import Floats, Integers
from adcore.days.sorting import ExternalSorter
from adcore.days.subsampling import SamplingHasher, key_sampling_hashes, sampled_counts
from adcore.days.vocabulary import Vocabulary
from adcore.errors import InputError, LogError
from adcore.features.inputs import Input, first_failure
from adcore.logs.calendar import HOUR_LENGTH
from adcore.logs.database import Connection, batch_rows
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


@dataclass(frozen=True)
class Encoder:
    """Reads a part's rows from DuckDB, and encodes their inputs as a shard stores them."""

    schema: LogSchema
    files: Sequence[LogFile]
    """The log files, in the order of the `file` column, for naming a bad row."""
    vocabularies: Mapping[str, Vocabulary]

    def read(self, cursor: Connection) -> pa.RecordBatchReader:
        """Return a reader of the view `part_rows`, in batches. An input with a vocabulary comes as DuckDB's hashes."""
        inputs = (
            f", hash({alias}) AS {alias}" if alias in self.vocabularies else f", {alias}"
            for alias in self.schema.aliases
        )
        count = ", count" if self.schema.count else ""
        rows = cursor.sql(f"SELECT file, row, time, label, rate, key{count}{''.join(inputs)} FROM part_rows")
        return rows.to_arrow_reader(batch_rows(self.schema.inputs))

    def encode(self, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        """Return a batch's encoded inputs by name. A bad value raises a `LogError` that names its file and row."""
        try:
            return self._encode(batch)
        except InputError:
            row, error = first_failure(self._encode, batch)
            file, number = (batch[name][row].as_py() for name in ("file", "row"))
            raise LogError(f"{self.files[file].location}, row {number + 1:,}: {error}") from None
        except KeyError:
            raise LogError(f"{self.files[0].location}: the day's files changed while they were being read") from None

    def _encode(self, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        """Return a batch's encoded inputs by name, looking hashes up in a vocabulary where an input has one."""
        inputs, raw = self.schema.inputs, _columns_by_input(batch, self.schema)
        known = {self.schema.aliases[alias]: vocabulary for alias, vocabulary in self.vocabularies.items()}
        return {
            c.encoded_name: pa.array(known[c].hashes(raw[c].to_numpy())) if c in known else inputs.encode(c, raw[c])
            for c in inputs.columns
        }


def write_shard(cursor: Connection, encoder: Encoder, sampling: Sampling, path: Path) -> tuple[int, int]:
    """Subsample, encode and sort the view `part_rows` into a shard file, with one batch in memory at a time.

    Return the number of rows written, and the number of keyless positives that repeat another.
    """
    content_hasher = SamplingHasher(sampling.keyless_negatives or 0)
    reader, positives = encoder.read(cursor), [np.empty(0, np.uint64)]
    empty = pa.RecordBatch.from_pylist([], reader.schema)
    with ExternalSorter(
        path, _shard_batch(empty, encoder.encode(empty), np.empty(0), np.empty(0, np.int64)).schema
    ) as sorter:
        for batch in reader:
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
                batch = batch.take(kept)
                encoded = encoded and {key: column.take(kept) for key, column in encoded.items()}
            sorter.add(_shard_batch(batch, encoded or encoder.encode(batch), rates, counts), sampling_hashes)
        del content_hasher
        rows = sorter.finish(cursor)
    return rows, int(np.sum(np.diff(np.sort(np.concatenate(positives))) == 0))


def read_raw_sample(cursor: Connection, schema: LogSchema) -> pa.Table:
    """Return a few rows of the view `part_rows` as they were logged, with a column for each input."""
    rows = cursor.sql("FROM part_rows").limit(RAW_SAMPLE_ROWS).to_arrow_table()
    return pa.table({column.name: values for column, values in _columns_by_input(rows, schema).items()})


def _columns_by_input(batch: pa.RecordBatch | pa.Table, schema: LogSchema) -> dict[Input, pa.Array]:
    """Return a batch's unencoded columns by input. A time input gets the rows' time as a timestamp."""
    times = {c: batch["time"].cast(pa.timestamp("us", "UTC")) for c in schema.inputs.columns if c.kind == "time"}
    return {column: batch[alias] for alias, column in schema.aliases.items()} | times


def _shard_batch(
    batch: pa.RecordBatch, encoded: dict[str, pa.Array], rates: Floats, counts: Integers
) -> pa.RecordBatch:
    """Return encoded rows in the layout of a shard's file, with `rates` multiplied by the upstream sampling rate."""
    times, labels, upstream = (batch[name].to_numpy(zero_copy_only=False) for name in ("time", "label", "rate"))
    stored = Shard.of(times, labels, upstream * rates, encoded).batch
    return stored.append_column("count", pa.array(counts)) if "count" in batch.schema.names else stored
