"""From the view `part_rows` to a shard: subsample, encode, and put in order."""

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


@dataclass(frozen=True, eq=False)
class Sampling:
    start: int
    """Of the day."""
    rates: Floats
    """The share of the negatives to keep, in each hour from the start."""
    keyless_negatives: int | None
    """At most this many are subsampled by their content. None when every row has a key."""


@dataclass(frozen=True)
class Encoder:
    schema: LogSchema
    files: Sequence[LogFile]
    vocabularies: Mapping[str, Vocabulary]

    def read(self, cursor: Connection) -> pa.RecordBatchReader:
        inputs = (
            f", hash({alias}) AS {alias}" if alias in self.vocabularies else f", {alias}"
            for alias in self.schema.aliases
        )
        count = ", count" if self.schema.count else ""
        rows = cursor.sql(f"SELECT file, row, time, label, rate, key{count}{''.join(inputs)} FROM part_rows")
        return rows.to_arrow_reader(batch_rows(self.schema.inputs))

    def encode(self, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        try:
            return self._encode(batch)
        except InputError:
            row, error = first_failure(self._encode, batch)
            file, number = (batch[name][row].as_py() for name in ("file", "row"))
            raise LogError(f"{self.files[file].location}, row {number + 1:,}: {error}") from None
        except KeyError:
            raise LogError(f"{self.files[0].location}: the day's files changed while they were being read") from None

    def _encode(self, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        inputs, raw = self.schema.inputs, _by_input(batch, self.schema)
        known = {self.schema.aliases[alias]: vocabulary for alias, vocabulary in self.vocabularies.items()}
        return {
            c.encoded_name: pa.array(known[c].hashes(raw[c].to_numpy())) if c in known else inputs.encode(c, raw[c])
            for c in inputs.columns
        }


def write_shard(cursor: Connection, encoder: Encoder, sampling: Sampling, path: Path) -> tuple[int, int]:
    """Return the number of rows written, and that of the keyless positives that repeat another.

    Only a batch of rows is in memory at a time.
    """
    by_content = SamplingHasher(sampling.keyless_negatives or 0)
    reader, positives = encoder.read(cursor), [np.empty(0, np.uint64)]
    empty = pa.RecordBatch.from_pylist([], reader.schema)
    with ExternalSorter(
        path, _stored(empty, encoder.encode(empty), np.empty(0), np.empty(0, np.int64)).schema
    ) as sorter:
        for batch in reader:
            times, labels = batch["time"].to_numpy(), batch["label"].to_numpy(zero_copy_only=False)
            counts = batch["count"].to_numpy() if encoder.schema.count else np.ones(len(batch), np.int64)
            rates = sampling.rates[(times - sampling.start) // HOUR_LENGTH]
            drawn, encoded = key_sampling_hashes(batch["key"]) if encoder.schema.key else np.empty(0, np.uint64), None
            if sampling.keyless_negatives is not None:
                keyless, encoded = batch["key"].is_null().to_numpy(zero_copy_only=False), encoder.encode(batch)
                weights = [counts] * bool(encoder.schema.count)
                weights += [batch["rate"].to_numpy()] * isinstance(encoder.schema.rate, str)
                own = by_content(times, encoded.values(), keyless & ~labels & (rates < 1), weights)
                drawn = np.where(keyless, own, drawn) if encoder.schema.key else own
                positives.append(drawn[labels & keyless])
            if np.any(rates < 1):
                counts = sampled_counts(drawn, counts, np.where(labels, 1.0, rates))
                kept = np.flatnonzero(counts)
                drawn, counts, rates = drawn[kept], counts[kept], rates[kept]
                # Rows with keys are encoded only once they are known to be kept.
                batch = batch.take(kept)
                encoded = encoded and {key: column.take(kept) for key, column in encoded.items()}
            sorter.add(_stored(batch, encoded or encoder.encode(batch), rates, counts), drawn)
        del by_content
        rows = sorter.finish(cursor)
    return rows, int(np.sum(np.diff(np.sort(np.concatenate(positives))) == 0))


def read_raw_sample(cursor: Connection, schema: LogSchema) -> pa.Table:
    rows = cursor.sql("FROM part_rows").limit(RAW_SAMPLE_ROWS).to_arrow_table()
    return pa.table({column.name: values for column, values in _by_input(rows, schema).items()})


def _by_input(batch: pa.RecordBatch | pa.Table, schema: LogSchema) -> dict[Input, pa.Array]:
    times = {c: batch["time"].cast(pa.timestamp("us", "UTC")) for c in schema.inputs.columns if c.kind == "time"}
    return {column: batch[alias] for alias, column in schema.aliases.items()} | times


def _stored(batch: pa.RecordBatch, encoded: dict[str, pa.Array], rates: Floats, counts: Integers) -> pa.RecordBatch:
    """Return the rows as a shard's file has them."""
    times, labels, upstream = (batch[name].to_numpy(zero_copy_only=False) for name in ("time", "label", "rate"))
    stored = Shard.of(times, labels, upstream * rates, encoded).batch
    return stored.append_column("count", pa.array(counts)) if "count" in batch.schema.names else stored
