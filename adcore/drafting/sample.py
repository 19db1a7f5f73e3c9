"""Sampling rows from a few log files, read as a night reads them, before there is a config."""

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
"""A date or a long number, which as a column's name shows that a row of data was taken for the header."""
_DIGITS = r"^[-+0-9.,eE ]*$"


class NoHeaderError(LogError):
    """Raised when a file's first line is data, and no column names were given."""


@dataclass(frozen=True)
class Sample:
    """Rows sampled from a log's recent files, with every column as text."""

    location: str
    """The user's name for the logs."""
    log_files: list[LogFile]
    """The files with rows, the newest first."""
    table: pa.Table
    """The rows as text, with commas between the items of an array."""
    files: Integers
    """Each row's index in `log_files`."""
    types: dict[str, str]
    """Each column's DuckDB type, in the newest file that has the column."""
    newest: set[str]
    """The newest file's columns."""
    rare_words: dict[str, set[str]]
    """For each text column of numbers, some texts that aren't numbers, from the whole files and not just the sample."""

    @property
    def columns(self) -> list[str]:
        return list(self.table.column_names)

    @property
    def days(self) -> list[date | None]:
        """Return the date in each file's path, or None where it has none."""
        return [day_of(log_file) for log_file in self.log_files]

    def column(self, name: str) -> str:
        """Return the files' spelling of a column name that the user gave, or raise if there is no such column."""
        return required_column(name, self.columns, self.location)

    def values(self, name: str) -> pa.Array:
        """Return a column's text for each row."""
        return self.table[name].chunk(0)

    def listed(self) -> str:
        """Return a phrase for error messages that lists the first columns' names."""
        return "its columns: " + ", ".join(name[:30] for name in self.columns[:15]) + ", ..." * (len(self.columns) > 15)


@dataclass(frozen=True)
class Sampler:
    """Samples log files with the `Stager` that a night uses, and a temporary cache in `scratch`."""

    finder: FileFinder
    lookups: Mapping[str, LogFile]
    scratch: Path

    def stage(self, schema: LogSchema) -> Stager:
        """Return a `Stager` for this schema, with an unlimited cache in the scratch folder."""
        return Stager(schema, self.finder, self.lookups, FileCache(self.scratch, np.inf))

    def sample(
        self, database: Connection, schema: LogSchema, log_files: Sequence[LogFile], location: str, rows: int
    ) -> Sample:
        """Return a sample of at most `rows` rows, drawn equally from the files. Raise if they lack a header or rows."""
        given = tuple(name for name in schema.dialect.expected if UNKNOWN not in name)
        # A night knows the header by the config's names. The usual ones stand in, unless they turn up in a row of data.
        attempts = [schema.dialect.columns] if schema.dialect.columns else [(*given, *_USUAL_NAMES), given]
        file_samples: dict[LogFile, _FileSample] = {}
        for log_file in log_files:
            for expected in attempts:
                stager = self.stage(replace(schema, dialect=replace(schema.dialect, expected=expected)))
                if file_sample := _sample_file(database, stager, log_file, rows // len(log_files)):
                    break
            else:
                raise NoHeaderError(f"{log_file.location}: it has no header; name its fields with logs.columns")
            if len(file_sample.table):
                file_samples[log_file] = file_sample
        if not file_samples:
            raise LogError(f"{location}: no rows")
        return _combine_samples(file_samples, location)


@dataclass(frozen=True)
class _FileSample:
    """The rows sampled from one file, with its column types and the words among its numbers."""

    table: pa.Table
    types: dict[str, str]
    rare_words: dict[str, list[str]]


def _sample_file(database: Connection, stager: Stager, log_file: LogFile, rows: int) -> _FileSample | None:
    """Return a sample of one file's rows, or None if what was taken for its header is data."""
    with translate_errors(log_file.location), stager.open_view(database, log_file) as (cursor, (types, _)):
        if any(_LIKE_DATA.fullmatch(name) for name in types) and not any(map(names.is_time, types)):
            return None
        if not types:
            return _FileSample(pa.table({}), {}, {})
        columns = ", ".join(
            f"nullif({_text_sql(name, sql_type)}, '') AS {quote_name(name)}" for name, sql_type in types.items()
        )
        table = cursor.sql(load_query("sample", columns=columns, rows=str(rows))).to_arrow_table()
        # A spreadsheet writes a blank row as nothing but separators.
        table = table.filter(np.any([column.is_valid().to_numpy() for column in table.columns], axis=0))
        return _FileSample(table, types, _rare_words(cursor, table, types) if len(table) > rows / 2 else {})


def _text_sql(name: str, sql_type: str) -> str:
    """Return the SQL that reads a column as text, with commas between a list's items."""
    if is_list(sql_type):
        items = f"json_items({quote_name(name)}, ',')" if sql_type == "JSON" else f"{quote_name(name)}::VARCHAR[]"
        return f"array_to_string({items}, ',')"
    return as_text(quote_name(name), sql_type)


def _rare_words(cursor: Connection, table: pa.Table, types: Mapping[str, str]) -> dict[str, list[str]]:
    """Return the words that the whole file has in its columns of numbers. One "NA" would fail a night."""

    def is_numbers(values: pa.ChunkedArray) -> bool:
        distinct = pc.unique(values).drop_null()
        return 2 * (pc.sum(pc.match_substring_regex(distinct, _DIGITS)).as_py() or 0) > max(len(distinct), 20)

    numbers = [name for name, sql_type in types.items() if sql_type == "VARCHAR" and is_numbers(table[name])]
    if not numbers:
        return {}
    words = cursor.execute(load_query("rare_words", columns=", ".join(map(quote_name, numbers))), {"digits": _DIGITS})
    return {name: found or [] for name, found in zip(numbers, words.fetchall()[0], strict=True)}


def _combine_samples(file_samples: Mapping[LogFile, _FileSample], location: str) -> Sample:
    """Combine the files' samples into one, matching columns whatever their letter case, as a night does."""
    spellings, types, rare_words = dict[str, str](), dict[str, str](), dict[str, set[str]]()
    tables = []
    for file_sample in file_samples.values():
        renamed = {name: spellings.setdefault(name.casefold(), name) for name in file_sample.types}
        tables.append(file_sample.table.rename_columns(list(renamed.values())))
        for name, sql_type in file_sample.types.items():
            types.setdefault(renamed[name], sql_type)
            rare_words.setdefault(renamed[name], set()).update(file_sample.rare_words.get(name, ()))
    table = pa.concat_tables(tables, promote_options="default").combine_chunks()
    files = np.repeat(np.arange(len(tables)), [len(file_table) for file_table in tables])
    return Sample(location, list(file_samples), table, files, types, set(tables[0].column_names), rare_words)
