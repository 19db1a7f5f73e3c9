"""Reading categorical columns from Parquet as dictionary arrays: each distinct value once, and an index for each row.

DuckDB hands out a copy of the value for each row, which takes several times as long, and leaves each copy to be hashed.
So DuckDB only chooses and labels the rows, and Arrow reads these columns for them, by their *positions* in the files.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from adcore.compiled import Integers, thread_count
from adcore.errors import LogError

_MAX_BYTES_PER_ROW, _MAX_DICTIONARY_BYTES = 3, 1 << 20
"""The most that a row group's column may take, for each row and besides, to count as having few distinct values.

Higher has Arrow build large dictionaries, which is slow and takes memory; lower leaves more columns to DuckDB.
"""
_BUFFER_BYTES = 1 << 18
"""How much of each column is read from a file at a time. More takes memory; less, more system calls."""
_TEXTS = pa.string(), pa.large_string(), pa.string_view()
_ENCODINGS = {"PLAIN", "PLAIN_DICTIONARY", "RLE_DICTIONARY", "RLE", "BIT_PACKED"}
"""The encodings that Arrow can read into a dictionary. It can't do so with the DELTA ones."""


class ParquetFile(NamedTuple):
    """The local Parquet file that has a log file's rows."""

    location: str
    """The user's name for the log file."""
    path: Path
    columns: Mapping[str, str]
    """The name of each categorical input's column, by alias."""


class DictionaryReader:
    """Reads the categorical columns that have few distinct values, and are texts or integers alike in every file."""

    def __init__(self, files: Sequence[ParquetFile]) -> None:
        self._files = files
        self._footers: list[pq.FileMetaData] = [_read_footer(file.path) for file in files]
        first, *others = (_suitable_columns(*pair) for pair in zip(files, self._footers, strict=True))
        self.types = {alias: kind for alias, kind in first.items() if all(o.get(alias) == kind for o in others)}
        """The type of each such column's values, by alias. DuckDB has to read the other columns."""

    def add_columns(self, rows: pa.RecordBatchReader, batch_rows: int) -> Iterator[pa.RecordBatch]:
        """Yield the rows with the dictionary columns added. They must come in order of `file` and `position`."""
        yield from _gathered(self._joined(rows, batch_rows), batch_rows // 2) if self.types else rows

    def _joined(self, rows: pa.RecordBatchReader, batch_rows: int) -> Iterator[pa.RecordBatch]:
        """Yield the rows with the dictionary columns added, in a batch for each that Arrow reads."""
        starts = list(accumulate((footer.num_rows for footer in self._footers), initial=0))
        queue = _RowQueue(rows, np.array(starts))
        for file, footer, start in zip(self._files, self._footers, starts, strict=False):
            try:
                yield from self._joined_in_file(queue, file, footer, start, batch_rows)
            except (OSError, pa.ArrowInvalid, pa.ArrowIndexError) as error:
                raise LogError(f"{file.location}: {' '.join(str(error).split())}") from None
        # Or the two readers may have seen different files.
        for file, footer in zip(self._files, self._footers, strict=True):
            if queue.has_rows_before(np.inf) or not ((latest := _read_footer(file.path)) and latest.equals(footer)):
                raise LogError(f"{file.location}: the day's files changed while they were being read")

    def _joined_in_file(
        self, queue: "_RowQueue", file: ParquetFile, footer: pq.FileMetaData, start: int, batch_rows: int
    ) -> Iterator[pa.RecordBatch]:
        """Yield one file's share of `_joined`. Its first row has the number `start` among all the files' rows."""
        names = list(dict.fromkeys(file.columns[alias] for alias in self.types))
        with pq.ParquetFile(
            file.path, metadata=footer, read_dictionary=names, buffer_size=_BUFFER_BYTES, pre_buffer=False
        ) as parquet:
            for group in range(footer.num_row_groups):
                stop = start + footer.row_group(group).num_rows
                if queue.has_rows_before(stop):
                    for block in parquet.iter_batches(batch_rows, [group], names, use_threads=thread_count() > 1):
                        if queue.has_rows_before(start + len(block)):
                            rows, numbers = queue.pop_before(start + len(block))
                            is_whole = np.array_equal(numbers, np.arange(start, start + len(block)))
                            yield self._with_columns(rows, block if is_whole else block.take(numbers - start), file)
                        start += len(block)
                start = stop

    def _with_columns(self, rows: pa.RecordBatch, block: pa.RecordBatch, file: ParquetFile) -> pa.RecordBatch:
        """Return the rows beside the same rows' columns from a file, as dictionary arrays under their aliases."""
        columns = []
        for alias, kind in self.types.items():
            column, wanted = block[file.columns[alias]].dictionary_encode(), pa.dictionary(pa.int32(), kind)
            column.validate(full=True)  # reading checks neither that text is UTF-8 nor that indices are in range
            columns.append(column if column.type == wanted else column.cast(wanted))
        return pa.record_batch([*rows.columns, *columns], names=[*rows.schema.names, *self.types])


class _RowQueue:
    """A stream of rows that are numbered by their positions in several files, taken one after another."""

    def __init__(self, rows: pa.RecordBatchReader, starts: Integers) -> None:
        self._batches, self._starts = iter(rows), starts
        self._waiting, self._numbers = pa.RecordBatch.from_pylist([], rows.schema), np.empty(0, np.int64)
        self._last = 0

    def has_rows_before(self, stop: float) -> bool:
        """Return whether there is a next row, and its number is below `stop`."""
        while not len(self._numbers) and (batch := next(self._batches, None)) is not None:
            self._waiting = batch
            self._numbers = self._starts[batch["file"].to_numpy()] + batch["position"].to_numpy()
            assert np.all(np.diff(self._numbers, prepend=self._last) >= 0), "rows come in the order of their files"
            self._last = self._numbers.max(initial=self._last)
        return bool(len(self._numbers) and self._numbers[0] < stop)

    def pop_before(self, stop: int) -> tuple[pa.RecordBatch, Integers]:
        """Remove and return the rows whose numbers are below `stop`, with those numbers. There must be some."""
        batches, numbers = [], []
        while self.has_rows_before(stop):
            count = int(np.searchsorted(self._numbers, stop))
            batches.append(self._waiting[:count])
            numbers.append(self._numbers[:count])
            self._waiting, self._numbers = self._waiting[count:], self._numbers[count:]
        return pa.concat_batches(batches), np.concatenate(numbers)


def _read_footer(path: Path) -> pq.FileMetaData | None:
    """Return a Parquet file's metadata, or None if Arrow can't read it. DuckDB may, and otherwise will say why not."""
    try:
        return pq.read_metadata(path)
    except (OSError, pa.ArrowException):
        return None


def _suitable_columns(file: ParquetFile, footer: pq.FileMetaData | None) -> dict[str, pa.DataType]:
    """Return, by alias, the type of each of a file's categorical columns that has few distinct texts or integers."""
    if not footer:
        return {}
    groups = [footer.row_group(group) for group in range(footer.num_row_groups)]
    leaves = {footer.schema.column(leaf).path: leaf for leaf in range(footer.num_columns)}
    if len({path.casefold() for path in leaves}) < footer.num_columns:  # DuckDB would give some of them other names
        return {}
    schema, suitable = footer.schema.to_arrow_schema(), {}
    for alias, name in file.columns.items():
        if name not in leaves or (field := schema.get_field_index(name)) < 0:
            continue
        kind = schema.field(field).type
        is_text = (kind.value_type if pa.types.is_dictionary(kind) else kind) in _TEXTS
        chunks = (group.column(leaves[name]) for group in groups)
        if (is_text or pa.types.is_integer(kind)) and all(map(_makes_small_dictionary, chunks)):
            suitable[alias] = pa.string() if is_text else kind
    return suitable


def _makes_small_dictionary(chunk: pq.ColumnChunkMetaData) -> bool:
    """Return whether Arrow can read a row group's column as a dictionary, and that dictionary can't be large."""
    is_small = chunk.total_uncompressed_size <= _MAX_BYTES_PER_ROW * chunk.num_values + _MAX_DICTIONARY_BYTES
    return is_small and _ENCODINGS.issuperset(chunk.encodings)


def _gathered(batches: Iterable[pa.RecordBatch], min_rows: int) -> Iterator[pa.RecordBatch]:
    """Yield the batches, with small ones joined until they have `min_rows`, since each column of each has its cost."""
    waiting, rows = [], 0
    for batch in batches:
        waiting.append(batch)
        rows += len(batch)
        if rows >= min_rows:
            yield pa.concat_batches(waiting) if len(waiting) > 1 else batch
            waiting, rows = [], 0
    if waiting:
        yield pa.concat_batches(waiting) if len(waiting) > 1 else waiting[0]
