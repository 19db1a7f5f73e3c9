"""Rows from a few log files, read as a night reads them, before there is a config."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from adcore.compiled import Integers
from adcore.drafting import names
from adcore.drafting.options import UNKNOWN
from adcore.drafting.paths import day_of
from adcore.errors import LogError
from adcore.logs.cache import FileCache
from adcore.logs.columns import is_list, required_column
from adcore.logs.database import Connection, load_query, quote_name, translate_errors
from adcore.logs.finding import FileFinder, LogFile
from adcore.logs.schema import LogSchema, as_text
from adcore.logs.staging import Stager

_USUAL_NAMES = (*names.TIMES, *names.COUNTS, *(name for name in names.LABELS if name != "y"))
_LIKE_DATA = re.compile(r"\[?\d+[-/.]\w+[-/.]\d+.*|\d{8,}(\.\d+)?")
_DIGITS = r"^[-+0-9.,eE ]*$"


class NoHeaderError(LogError):
    pass


@dataclass(frozen=True)
class Sample:
    location: str
    """The user's name for the logs."""
    sources: list[LogFile]
    """The files with rows, the newest first."""
    table: pa.Table
    """As text, with commas between the items of an array."""
    files: Integers
    """Each row's place in `sources`."""
    types: dict[str, str]
    """As the newest file that has the column stores it."""
    newest: set[str]
    """The newest file's columns."""
    rare_words: dict[str, set[str]]
    """Texts that the files have, and the sample hasn't, in columns of numbers."""

    @property
    def columns(self) -> list[str]:
        return list(self.table.column_names)

    @property
    def days(self) -> list[date | None]:
        return [day_of(source) for source in self.sources]

    def column(self, name: str) -> str:
        """Return the files' spelling of a name that the user gave."""
        return required_column(name, self.columns, self.location)

    def values(self, name: str) -> pa.Array:
        return self.table[name].chunk(0)

    def listed(self) -> str:
        return "its columns: " + ", ".join(name[:30] for name in self.columns[:15]) + ", ..." * (len(self.columns) > 15)


@dataclass(frozen=True)
class Sampler:
    """Reads files through a night's own stage, with a cache that lasts as long as `scratch`."""

    finder: FileFinder
    lookups: Mapping[str, LogFile]
    scratch: Path

    def stage(self, schema: LogSchema) -> Stager:
        return Stager(schema, self.finder, self.lookups, FileCache(self.scratch, np.inf))

    def sample(
        self, database: Connection, schema: LogSchema, sources: Sequence[LogFile], location: str, rows: int
    ) -> Sample:
        given = tuple(name for name in schema.dialect.expected if UNKNOWN not in name)
        # A night knows the header by the config's names. The usual ones stand in, unless they turn up in a row of data.
        attempts = [schema.dialect.columns] if schema.dialect.columns else [(*given, *_USUAL_NAMES), given]
        parts: dict[LogFile, _Part] = {}
        for source in sources:
            for expected in attempts:
                stage = self.stage(replace(schema, dialect=replace(schema.dialect, expected=expected)))
                if part := _read(database, stage, source, rows // len(sources)):
                    break
            else:
                raise NoHeaderError(f"{source.location}: it has no header; name its fields with logs.columns")
            if len(part.table):
                parts[source] = part
        if not parts:
            raise LogError(f"{location}: no rows")
        return _joined(parts, location)


@dataclass(frozen=True)
class _Part:
    table: pa.Table
    types: dict[str, str]
    rare_words: dict[str, list[str]]


def _read(database: Connection, stage: Stager, source: LogFile, rows: int) -> _Part | None:
    """Return some of a file's rows, or None if what was taken for its header is data."""
    with translate_errors(source.location), stage.opened(database, source) as (cursor, types):
        if any(_LIKE_DATA.fullmatch(name) for name in types) and not any(map(names.is_time, types)):
            return None
        if not types:
            return _Part(pa.table({}), {}, {})
        columns = ", ".join(f"nullif({_text(name, kind)}, '') AS {quote_name(name)}" for name, kind in types.items())
        table = cursor.sql(load_query("sample", columns=columns, rows=str(rows))).to_arrow_table()
        # A spreadsheet writes a blank row as nothing but separators.
        table = table.filter(np.any([column.is_valid().to_numpy() for column in table.columns], axis=0))
        return _Part(table, types, _rare_words(cursor, table, types) if len(table) > rows / 2 else {})


def _text(name: str, kind: str) -> str:
    if is_list(kind):
        items = f"json_items({quote_name(name)}, ',')" if kind == "JSON" else f"{quote_name(name)}::VARCHAR[]"
        return f"array_to_string({items}, ',')"
    return as_text(quote_name(name), kind)


def _rare_words(cursor: Connection, table: pa.Table, types: Mapping[str, str]) -> dict[str, list[str]]:
    """Return the words that the whole file has in its columns of numbers. One "NA" would fail a night."""

    def is_numbers(values: pa.ChunkedArray) -> bool:
        distinct = pc.unique(values).drop_null()
        return 2 * (pc.sum(pc.match_substring_regex(distinct, _DIGITS)).as_py() or 0) > max(len(distinct), 20)

    numbers = [name for name, kind in types.items() if kind == "VARCHAR" and is_numbers(table[name])]
    if not numbers:
        return {}
    words = cursor.execute(load_query("rare_words", columns=", ".join(map(quote_name, numbers))), {"digits": _DIGITS})
    return {name: found or [] for name, found in zip(numbers, words.fetchall()[0], strict=True)}


def _joined(parts: Mapping[LogFile, _Part], location: str) -> Sample:
    """Columns are matched whatever their letter case, as in a night."""
    spellings, types, rare_words = dict[str, str](), dict[str, str](), dict[str, set[str]]()
    tables = []
    for part in parts.values():
        renamed = {name: spellings.setdefault(name.casefold(), name) for name in part.types}
        tables.append(part.table.rename_columns(list(renamed.values())))
        for name, kind in part.types.items():
            types.setdefault(renamed[name], kind)
            rare_words.setdefault(renamed[name], set()).update(part.rare_words.get(name, ()))
    table = pa.concat_tables(tables, promote_options="default").combine_chunks()
    files = np.repeat(np.arange(len(tables)), [len(each) for each in tables])
    return Sample(location, list(parts), table, files, types, set(tables[0].column_names), rare_words)
