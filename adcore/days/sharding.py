"""From the view `day_rows` to a shard: subsample, encode, and put in order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from adcore.days.sampling import ContentTickets, is_kept, key_tickets
from adcore.days.sorting import Sorter
from adcore.days.vocabulary import Vocabulary
from adcore.errors import InputError, LogError
from adcore.features.inputs import Input, first_failure
from adcore.logs.database import Connection, batch_rows
from adcore.logs.roles import Roles
from adcore.logs.sources import Source
from adcore.rows.shard import Shard

PROBE_ROWS = 200


@dataclass(frozen=True)
class Encoder:
    roles: Roles
    files: Sequence[Source]
    vocabularies: Mapping[str, Vocabulary]

    def read(self, cursor: Connection) -> pa.RecordBatchReader:
        inputs = (
            f", hash({alias}) AS {alias}" if alias in self.vocabularies else f", {alias}"
            for alias in self.roles.aliases
        )
        rows = cursor.sql(f"SELECT file, row, time, label, rate, key{''.join(inputs)} FROM day_rows")
        return rows.to_arrow_reader(batch_rows(self.roles.inputs))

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
        inputs, raw = self.roles.inputs, _by_input(batch, self.roles)
        known = {self.roles.aliases[alias]: vocabulary for alias, vocabulary in self.vocabularies.items()}
        return {
            c.key: pa.array(known[c].hashes(raw[c].to_numpy())) if c in known else inputs.encode(c, raw[c])
            for c in inputs.columns
        }


def write_shard(
    cursor: Connection, encoder: Encoder, rate: float, keyless_negatives: int | None, path: Path
) -> tuple[int, int]:
    """Returns its rows, and the positives that repeat another. Only a batch of rows is in memory at a time.

    `keyless_negatives` is None when every row has a key.
    """
    by_content = ContentTickets((keyless_negatives or 0) if rate < 1 else 0)
    reader, positives = encoder.read(cursor), [np.empty(0, np.uint64)]
    empty = pa.RecordBatch.from_pylist([], reader.schema)
    with Sorter(path, _shard(empty, encoder.encode(empty), rate).batch.schema) as sorter:
        for batch in reader:
            labels = batch["label"].to_numpy(zero_copy_only=False)
            if keyless_negatives is None:
                drawn = key_tickets(batch["key"])
                kept = is_kept(drawn, labels, rate)
                batch = batch.filter(kept) if rate < 1 else batch
                part = _shard(batch, encoder.encode(batch), rate)
            else:
                encoded = encoder.encode(batch)
                drawn = by_content(batch["time"].to_numpy(), labels, encoded.values())
                kept = is_kept(drawn, labels, rate)
                part = _shard(batch, encoded, rate)
                part = part.take(np.flatnonzero(kept)) if rate < 1 else part
                positives.append(drawn[labels])
            sorter.add(part.batch, drawn[kept])
        del by_content
        rows = sorter.finish(cursor)
    return rows, int(np.sum(np.diff(np.sort(np.concatenate(positives))) == 0))


def read_probe(cursor: Connection, roles: Roles) -> pa.Table:
    rows = cursor.sql("FROM day_rows").limit(PROBE_ROWS).to_arrow_table()
    return pa.table({column.name: values for column, values in _by_input(rows, roles).items()})


def _by_input(batch: pa.RecordBatch | pa.Table, roles: Roles) -> dict[Input, pa.Array]:
    times = {c: batch["time"].cast(pa.timestamp("us", "UTC")) for c in roles.inputs.columns if c.kind == "time"}
    return {column: batch[alias] for alias, column in roles.aliases.items()} | times


def _shard(batch: pa.RecordBatch, encoded: dict[str, pa.Array], rate: float) -> Shard:
    times, labels, upstream = (batch[name].to_numpy(zero_copy_only=False) for name in ("time", "label", "rate"))
    return Shard.of(times, labels, upstream * rate, encoded)
