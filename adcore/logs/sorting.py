"""Writing a shard's rows in order, however many there are and in whatever order they come."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path

import pyarrow as pa

from adcore.compiled import Integers
from adcore.files import remove
from adcore.logs.database import Connection
from adcore.rows.shard import PIECE_ROWS


class Sorter(AbstractContextManager["Sorter"]):
    """By time. Rows of the same time go by their tickets, so that the order depends on their content alone."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self._path, self._schema, self._spool = path, schema, path.with_suffix(".unsorted")
        self._names = ["time", "label", "rate", *(f"x{index}" for index in range(len(schema) - 3)), "ticket"]
        self._file = pa.OSFile(str(self._spool), "w")
        self._writer = pa.ipc.new_stream(
            self._file, pa.schema(zip(self._names, [*schema.types, pa.uint64()], strict=True))
        )

    def add(self, batch: pa.RecordBatch, tickets: Integers) -> None:
        self._writer.write_batch(pa.record_batch([*batch.columns, pa.array(tickets)], self._names))

    def finish(self, cursor: Connection) -> int:
        """Returns the number of rows."""
        self._writer.close()
        rows = 0
        with pa.OSFile(str(self._spool)) as spool, pa.ipc.new_file(str(self._path), self._schema) as file:
            unsorted = cursor.from_arrow(pa.ipc.open_stream(spool).__arrow_c_stream__())
            ordered = unsorted.order("time, ticket, label, rate").project("* EXCLUDE (ticket)")
            for piece in _whole_pieces(ordered.to_arrow_reader(PIECE_ROWS)):
                file.write_batch(piece.rename_columns(self._schema.names).cast(self._schema))
                rows += len(piece)
        return rows

    def __exit__(self, *_: object) -> None:
        self._file.close()
        remove(self._spool)


def _whole_pieces(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    waiting: list[pa.RecordBatch] = []
    for batch in batches:
        waiting.append(batch)
        if sum(map(len, waiting)) >= PIECE_ROWS:
            yield pa.concat_batches([*waiting[:-1], batch.slice(0, taken := PIECE_ROWS - sum(map(len, waiting[:-1])))])
            waiting = [batch.slice(taken)]
    if sum(map(len, waiting)):
        yield pa.concat_batches(waiting)
