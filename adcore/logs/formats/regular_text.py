"""Reading *regular* delimited text with Arrow, which takes half the time that DuckDB does.

In regular text, every line that isn't empty is a whole row, and any quotes enclose whole fields. Parsers agree on that.
Whatever else a file has is left to DuckDB, to read or to refuse, so no rule of parsing is decided here.
"""

import codecs
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from adcore import memory
from adcore.compiled import thread_count
from adcore.logs.formats.detection import read_chunks
from adcore.rows.workers import JOBS_AT_ONCE

_MAX_CHUNK_BYTES = 1 << 24
"""The most text that is parsed at a time. More takes memory; less gives small row groups, which are slow to read."""
_MEMORY_PER_BYTE = 10
"""The memory allowed for each byte of a chunk. Less risks the budget; more gives smaller chunks under a small one."""
_BLOCK_BYTES = 1 << 19
"""The text that one of Arrow's threads takes at a time. It refuses a line of two blocks, before DuckDB's limit."""


class IrregularTextError(Exception):
    """The text isn't regular, so DuckDB must read it."""


class DelimitedText(NamedTuple):
    """A UTF-8 file with plain line ends and no comments, and how its lines are split."""

    path: Path
    header_lines: int
    names: list[str]
    separator: str
    quote: str
    escape: str

    def read(self, columns: Collection[str]) -> Iterator[pa.Table]:
        """Yield some columns as text, with null for an empty field, or raise `IrregularTextError` at any point."""
        marks = self.separator + self.quote
        if len(self.names) < 2 or len(self.separator) > 1 or not marks.isascii():
            raise IrregularTextError
        reading = pyarrow.csv.ReadOptions(
            use_threads=thread_count() > 1, block_size=_BLOCK_BYTES, column_names=self.names
        )
        parsing = pyarrow.csv.ParseOptions(delimiter=self.separator, quote_char=self.quote or False)
        converting = pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(columns, pa.string()),
            include_columns=list(columns),
            null_values=[""],
            strings_can_be_null=True,
        )
        with self.path.open("rb") as file:
            above = b"".join(file.readline() for _ in range(self.header_lines))
        if self.quote and above.count(self.quote.encode()) % 2:  # the header has a line break
            raise IrregularTextError
        size = int(min(_MAX_CHUNK_BYTES, memory.working_bytes() / JOBS_AT_ONCE / _MEMORY_PER_BYTE))
        for chunk in read_chunks(self.path, max(size, _BLOCK_BYTES), len(above)):
            if not self._is_regular(chunk):
                raise IrregularTextError
            try:
                yield pyarrow.csv.read_csv(pa.py_buffer(chunk), reading, parsing, converting)
            except pa.ArrowInvalid:
                raise IrregularTextError from None

    def _is_regular(self, chunk: bytes) -> bool:
        """Return whether some lines are free of what Arrow would accept, but might read otherwise than DuckDB."""
        if b"\0" in chunk or chunk.startswith(codecs.BOM_UTF8):
            return False
        if self.escape != self.quote and self.escape.encode() in chunk:
            return False
        if not self.quote or self.quote.encode() not in chunk:
            return True
        quote, separator = (f"\\x{ord(mark):02x}" for mark in (self.quote, self.separator))
        doubled = "+" if self.escape == self.quote else ""
        field = rf"(?:(?:{quote}[^{quote}\n]*{quote}){doubled}|[^{quote}{separator}\n]*)"
        pattern = rf"\A{field}(?:[{separator}\n]{field})*\z"
        return bool(pc.match_substring_regex(pa.scalar(chunk, pa.binary()), pattern).as_py())
