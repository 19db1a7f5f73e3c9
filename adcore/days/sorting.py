"""Sorting a shard's rows on disk, however many there are and in whatever order they come.

The rows wait in a spool file. DuckDB sorts only their keys, and then each piece of the shard collects its rows.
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
"""The sort keys, in which "ticket" is the sampling hash, and lastly "place": the row's index in the spool file."""
_MAX_JOINED_BYTES, _JOINED_SHARE = 1 << 28, 0.1
"""The most bytes, and share of the working memory, for which the spool is joined into one batch, to halve the copying.

Higher takes more memory; lower, more time.
"""


class ExternalSorter(AbstractContextManager["ExternalSorter"]):
    """Writes batches of rows to a shard file, sorted by time.

    Rows of the same time go by their sampling hashes, so that the order depends on their content alone.
    """

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self._path, self._schema, self._spool = path, schema, path.with_suffix(".unsorted")
        self._file = pa.OSFile(str(self._spool), "w")
        self._writer = pa.ipc.new_stream(self._file, pa.schema([*schema, _KEYS.field("ticket"), _KEYS.field("place")]))
        self._starts = [0]

    def add(self, batch: pa.RecordBatch, sampling_hashes: Integers) -> None:
        """Append a batch of rows, with each row's sampling hash, to the spool file."""
        self._starts.append(self._starts[-1] + len(batch))
        indices = np.arange(*self._starts[-2:])
        self._writer.write_batch(
            batch.append_column("ticket", pa.array(sampling_hashes)).append_column("place", pa.array(indices))
        )

    def finish(self, cursor: Connection) -> int:
        """Sort all the rows that were added, write the shard file, and return the number of rows."""
        self._writer.close()
        batches = list(pa.ipc.open_stream(pa.py_buffer(memory.map_file(self._spool))))
        key_schema = _KEYS.insert(len(_KEYS) - 1, self._schema.field(COUNT)) if COUNT in self._schema.names else _KEYS
        keys = pa.Table.from_batches((batch.select(key_schema.names) for batch in batches), key_schema)
        order = cursor.from_arrow(keys).order(", ".join(key_schema.names[:-1])).project("place")
        batches = [batch.select(self._schema.names) for batch in batches]
        if batches and self._spool.stat().st_size < min(_MAX_JOINED_BYTES, _JOINED_SHARE * memory.working_bytes()):
            batches = [pa.concat_batches(batches)]
        with pa.ipc.new_file(str(self._path), self._schema) as file:
            for indices in _whole_pieces(order.to_arrow_reader(PIECE_ROWS)):
                file.write_batch(self._take_rows(batches, indices))
        return self._starts[-1]

    def _take_rows(self, batches: list[pa.RecordBatch], indices: Integers) -> pa.RecordBatch:
        """Return the rows at these indices of the spooled batches, in the order given, reading each batch once."""
        if len(batches) == 1:
            return batches[0].take(indices)
        order, taken = np.argsort(indices), []
        indices_by_batch = np.split(indices[order], np.searchsorted(indices[order], self._starts[1:-1]))
        for batch, start, batch_indices in zip(batches, self._starts, indices_by_batch, strict=False):
            if len(batch_indices):
                taken.append(batch.take(batch_indices - start))
                memory.release_pages()
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order))
        return pa.concat_batches(taken).take(ranks)

    def __exit__(self, *_: object) -> None:
        self._file.close()
        remove(self._spool)


def _whole_pieces(batches: pa.RecordBatchReader) -> Iterator[Integers]:
    """Yield the sorted rows' spool indices in arrays of `PIECE_ROWS`, of which only the last may be shorter."""
    waiting = np.empty(0, np.int64)
    for batch in batches:
        waiting = np.append(waiting, batch["place"])
        if len(waiting) >= PIECE_ROWS:
            yield waiting[:PIECE_ROWS]
            waiting = waiting[PIECE_ROWS:]
    if len(waiting):
        yield waiting
