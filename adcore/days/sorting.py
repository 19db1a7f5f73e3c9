"""Writing a shard's rows in order, however many there are and in whatever order they come.

The rows wait in a file. DuckDB sorts only their keys, and then each piece of the shard collects its rows.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np
import pyarrow as pa

from adcore import memory
from adcore.compiled import Integers
from adcore.files import remove
from adcore.logs.database import Connection
from adcore.rows.counts import COUNT
from adcore.rows.shard import PIECE_ROWS

_KEYS = pa.schema(
    {"time": pa.int64(), "ticket": pa.uint64(), "label": pa.uint8(), "rate": pa.float64(), "place": pa.int64()}
)


class ExternalSorter(AbstractContextManager["ExternalSorter"]):
    """By time. Rows of the same time go by their tickets, so that the order depends on their content alone."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self._path, self._schema, self._spool = path, schema, path.with_suffix(".unsorted")
        self._file = pa.OSFile(str(self._spool), "w")
        self._writer = pa.ipc.new_stream(self._file, pa.schema([*schema, _KEYS.field("ticket"), _KEYS.field("place")]))
        self._starts = [0]

    def add(self, batch: pa.RecordBatch, tickets: Integers) -> None:
        self._starts.append(self._starts[-1] + len(batch))
        places = np.arange(*self._starts[-2:])
        self._writer.write_batch(
            batch.append_column("ticket", pa.array(tickets)).append_column("place", pa.array(places))
        )

    def finish(self, cursor: Connection) -> int:
        """Returns the number of rows."""
        self._writer.close()
        batches = list(pa.ipc.open_stream(pa.py_buffer(memory.map_file(self._spool))))
        key_schema = _KEYS.insert(len(_KEYS) - 1, self._schema.field(COUNT)) if COUNT in self._schema.names else _KEYS
        keys = pa.Table.from_batches((batch.select(key_schema.names) for batch in batches), key_schema)
        order = cursor.from_arrow(keys).order(", ".join(key_schema.names[:-1])).project("place")
        with pa.ipc.new_file(str(self._path), self._schema) as file:
            for places in _whole_pieces(order.to_arrow_reader(PIECE_ROWS)):
                file.write_batch(self._collected(batches, places))
        return self._starts[-1]

    def _collected(self, batches: list[pa.RecordBatch], places: Integers) -> pa.RecordBatch:
        order, parts = np.argsort(places), []
        shares = np.split(places[order], np.searchsorted(places[order], self._starts[1:-1]))
        for batch, start, share in zip(batches, self._starts, shares, strict=False):
            if len(share):
                parts.append(batch.select(self._schema.names).take(share - start))
                memory.release_pages()
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order))
        return pa.concat_batches(parts).take(ranks)

    def __exit__(self, *_: object) -> None:
        self._file.close()
        remove(self._spool)


def _whole_pieces(batches: pa.RecordBatchReader) -> Iterator[Integers]:
    waiting = np.empty(0, np.int64)
    for batch in batches:
        waiting = np.append(waiting, batch["place"])
        if len(waiting) >= PIECE_ROWS:
            yield waiting[:PIECE_ROWS]
            waiting = waiting[PIECE_ROWS:]
    if len(waiting):
        yield waiting
