"""From the view `day_rows` to a shard: subsample, encode, and put in order."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from adcore.errors import InputError, LogError
from adcore.logs.database import Connection
from adcore.logs.roles import Roles
from adcore.logs.sampling import ContentTickets, is_kept, key_tickets
from adcore.logs.sorting import Sorter
from adcore.logs.sources import Source
from adcore.rows.shard import Shard

Result = TypeVar("Result")

_BATCH_ROWS = 1 << 16
_PROBE_ROWS = 200


class Sharded(NamedTuple):
    rows: int
    probe: pa.Table
    identical_positives: int


def write_shard(
    cursor: Connection, roles: Roles, files: Sequence[Source], rate: float, keyless_negatives: int | None, path: Path
) -> Sharded:
    """`keyless_negatives` is None when every row has a key. Only a batch of rows is in memory at a time."""

    def encode(batch: pa.RecordBatch) -> dict[str, pa.Array]:
        raw = _by_input(batch, roles)
        return {column.key: roles.inputs.encode(column, raw[column.name]) for column in roles.inputs.columns}

    by_content = ContentTickets((keyless_negatives or 0) if rate < 1 else 0)
    reader = cursor.sql("FROM day_rows").to_arrow_reader(_BATCH_ROWS)
    probe = pa.RecordBatch.from_pylist([], reader.schema)
    positives = [np.empty(0, np.uint64)]
    with Sorter(path, _shard(probe, encode(probe), rate).batch.schema) as sorter:
        for batch in reader:
            labels = batch["label"].to_numpy(zero_copy_only=False)
            if keyless_negatives is None:
                drawn = key_tickets(batch["key"])
                kept = is_kept(drawn, labels, rate)
                batch = batch.filter(kept) if rate < 1 else batch
                part = _shard(batch, _located(encode, batch, files), rate)
            else:
                encoded = _located(encode, batch, files)
                drawn = by_content(batch["time"].to_numpy(), labels, encoded.values())
                kept = is_kept(drawn, labels, rate)
                part = _shard(batch, encoded, rate)
                part = part.take(np.flatnonzero(kept)) if rate < 1 else part
                positives.append(drawn[labels])
            sorter.add(part.batch, drawn[kept])
            probe = probe if len(probe) else batch.take(np.arange(len(batch))[:_PROBE_ROWS])
        del by_content
        rows = sorter.finish(cursor)
    identical = np.sum(np.diff(np.sort(np.concatenate(positives))) == 0)
    return Sharded(rows, pa.table(_by_input(probe, roles)), int(identical))


def _by_input(batch: pa.RecordBatch, roles: Roles) -> dict[str, pa.Array]:
    times = {c.name: batch["time"].cast(pa.timestamp("us", "UTC")) for c in roles.inputs.columns if c.kind == "time"}
    return {column.name: batch[alias] for alias, column in roles.aliases.items()} | times


def _shard(batch: pa.RecordBatch, encoded: dict[str, pa.Array], rate: float) -> Shard:
    times, labels, upstream = (batch[name].to_numpy(zero_copy_only=False) for name in ("time", "label", "rate"))
    return Shard.of(times, labels, upstream * rate, encoded)


def _located(work: Callable[[pa.RecordBatch], Result], batch: pa.RecordBatch, files: Sequence[Source]) -> Result:
    try:
        return work(batch)
    except InputError:
        row, error = first_failure(work, batch)
        file, number = (batch[name][row].as_py() for name in ("file", "row"))
        raise LogError(f"{files[file].location}, row {number + 1:,}: {error}") from None


def first_failure(work: Callable[[pa.RecordBatch], object], batch: pa.RecordBatch) -> tuple[int, InputError]:
    """The first row of a failing batch that the work fails on, found by halving."""
    good, bad = 0, len(batch) + 1
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            work(batch.take(np.arange(good, middle)))
            good = middle
        except InputError as error:
            bad, cause = middle, error
    return good, cause
