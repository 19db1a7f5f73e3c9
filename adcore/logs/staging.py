"""Staging: bringing each log file into a form that is quick to query, in a cache of bounded size.

Parquet that is already quick to query is read where it lies. Every other file is parsed once, into a *staged* Parquet
copy with the canonical columns.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import RLock
from weakref import WeakValueDictionary

from pydantic import ValidationError

from adcore.errors import LogError
from adcore.files import atomic_write, remove
from adcore.locations import is_s3
from adcore.logs.cache import FileCache
from adcore.logs.cache_keys import download_key, staging_key
from adcore.logs.checksums import checksum_path, matches_checksum, write_checksum
from adcore.logs.columns import find_column
from adcore.logs.database import (
    Connection,
    column_types,
    connect,
    escape_glob,
    quote_name,
    set_variables,
    translate_errors,
)
from adcore.logs.dictionaries import ParquetFile
from adcore.logs.file_stats import FileStats, collect_stats
from adcore.logs.finding import FileFinder, LogFile
from adcore.logs.formats.detection import is_parquet
from adcore.logs.formats.reader import OpenFile, open_file, raw_view
from adcore.logs.schema import LogSchema
from adcore.logs.text_copy import copy_regular_text
from adcore.logs.user_sql import FILE_VIEW, apply_sql, define_lookup
from adcore.rows.workers import fetch_from_peer, is_worker

_DAYS_WORTH_SORTING = 4
"""A file with this many days or more gets a copy sorted by time, so that reading one day skips the others.

Higher scans long files again for each day; lower pays for sorts that save little.
"""

_locks: WeakValueDictionary[str, RLock] = WeakValueDictionary()


def parquet_rows(schema: LogSchema, variable: str, stats: FileStats, first_file: int = 0) -> str:
    """Return a query for the canonical rows, with file and row numbers, of the Parquet files in a DuckDB variable.

    The files must share the types and layout in `stats`. They are numbered from `first_file`. A row's `position` is its
    number in the Parquet file, and differs from `row` in a sorted copy.
    """
    relation = f"read_parquet(getvariable('{variable}'), hive_partitioning = false)"
    file = f"{first_file} + file_index AS file, file_row_number AS position"
    if stats.direct:
        return schema.canonical_query(relation, stats.types, "", f", {file}, file_row_number AS row")
    return f"SELECT *, {file}{'' if stats.is_sorted else ', file_row_number AS row'} FROM {relation}"


class Stager:
    """Downloads and parses a log's files into the cache as they are needed, and gives their stats and local paths."""

    def __init__(self, schema: LogSchema, finder: FileFinder, lookups: Mapping[str, LogFile], cache: FileCache) -> None:
        self.schema, self.lookups = schema, lookups
        self._finder, self._cache = finder, cache
        self._verified: set[Path] = set()

    def cached_stats(self, log_file: LogFile) -> FileStats | None:
        """Return a log file's stats if the cache has them."""
        record = self._stats_path(log_file)
        with suppress(OSError, ValidationError):  # a damaged record is as good as none
            stats = FileStats.model_validate_json(record.read_bytes())
            record.touch()
            return stats
        return None

    def file_stats(self, log_file: LogFile) -> FileStats:
        """Return a log file's stats: from the cache, or else by staging the file and caching them."""
        if stats := self.cached_stats(log_file):
            return stats
        with self._cache.database(self.schema.inputs.timezone) as database:
            stats = self._stage(database, log_file) if log_file.size else FileStats()
        with atomic_write(self._stats_path(log_file)) as temporary:
            temporary.write_text(stats.model_dump_json(), "utf-8")
        return stats

    def path(self, log_file: LogFile, stats: FileStats) -> Path:
        """Return the local Parquet file to query for a log file.

        A staged copy that is missing or damaged is fetched from another worker, or else made again.
        """
        with _locks.setdefault(log_file.location, RLock()):
            if stats.direct:
                return self._local_path(log_file)
            staged = self._staged_path(log_file)
            if not self._is_intact(staged) and not self._fetch(staged):
                # A new connection keeps the rows in order, so that every copy gives them the same numbers.
                with self._cache.database(self.schema.inputs.timezone) as database:
                    self._stage(database, log_file)
            return staged

    def _fetch(self, path: Path) -> bool:
        """Copy a file and its checksum from another worker's cache, and return whether that gave an intact one."""
        self._verified.discard(path)
        return fetch_from_peer(path) and fetch_from_peer(checksum_path(path)) and self._is_intact(path)

    def _key(self, log_file: LogFile) -> str:
        """Return the cache's name for a log file's stats and staged copy."""
        return staging_key(self.schema, self.lookups, log_file)

    def _stats_path(self, log_file: LogFile) -> Path:
        """Return the path of a log file's cached stats, which may not exist yet."""
        return self._cache.folder / "surveys" / f"{self._key(log_file)}.json"

    def _staged_path(self, log_file: LogFile) -> Path:
        """Return the path of a log file's staged copy, which may not exist yet."""
        return self._cache.path(f"{self._key(log_file)}.parquet")

    def parquet_file(self, log_file: LogFile, stats: FileStats) -> ParquetFile:
        """Return the file that `path` gave for a log file, with the names that its categorical inputs have there."""
        names = {alias: column.name for alias, column in self.schema.aliases.items() if column.kind == "category"}
        if not stats.direct:
            return ParquetFile(log_file.location, self._staged_path(log_file), {alias: alias for alias in names})
        found = {alias: find_column(name, stats.types, log_file.location) for alias, name in names.items()}
        columns = {alias: name for alias, name in found.items() if name}
        return ParquetFile(log_file.location, self._local_path(log_file), columns)

    def _local_path(self, log_file: LogFile) -> Path:
        """Return a log file's local path, first downloading it if it is on S3 and has no intact copy in the cache."""
        if not is_s3(log_file.location):
            return Path(log_file.location)
        copy = self._cache.path(download_key(log_file))
        with _locks.setdefault(str(copy), RLock()):
            if not self._is_intact(copy):
                with atomic_write(copy) as temporary:
                    self._finder.download(log_file, temporary)
                self._record_checksum(copy)
        return copy

    def _is_intact(self, path: Path) -> bool:
        """Return whether a file in the cache matches its checksum. It is read once, however many days it holds."""
        if path not in self._verified and matches_checksum(path):
            self._verified.add(path)
        return path in self._verified and path.exists()

    def _record_checksum(self, path: Path) -> None:
        """Write the checksum of a new file in the cache, and note the file as verified."""
        write_checksum(path)
        self._verified.add(path)

    def _stage(self, database: Connection, log_file: LogFile) -> FileStats:
        """Write a log file's staged copy, unless the file can be queried in place, and return its stats."""
        schema, staged = self.schema, self._staged_path(log_file)
        with translate_errors(log_file.location), self.open_view(database, log_file) as (cursor, (types, text)):
            if not types:
                return FileStats()
            stats = FileStats(types=types, absent=schema.absent(types, log_file.location))
            canonical = schema.canonical_query("result", types, log_file.location)
            if schema.sql and schema.key and is_worker():  # a join's order varies, and workers name rows by number
                canonical = f"FROM ({canonical}) ORDER BY ALL"
            path = self._local_path(log_file)
            if self._reads_in_place(cursor, path, types, log_file.location):
                stats.direct = True
            else:
                with atomic_write(path := staged) as temporary:
                    written = text and copy_regular_text(cursor, text, schema, types, log_file.location, temporary)
                    written = written or _write_parquet(cursor, canonical, temporary)
                _refuse_all_blank(cursor, path, written, log_file.location)
                if schema.sql:
                    stats.filtered = _rows_filtered(cursor, written, log_file.location)
        try:
            stats = self._collect_stats_and_sort(database, log_file, path, stats)
        except BaseException:
            remove(staged)
            raise
        if not stats.direct:
            self._record_checksum(staged)
        return stats

    def _collect_stats_and_sort(
        self, database: Connection, log_file: LogFile, path: Path, stats: FileStats
    ) -> FileStats:
        """Fill in and return `stats` from the Parquet file at `path`, and stage a sorted copy if it spans many days."""
        with translate_errors(log_file.location), database.cursor() as cursor:
            self.schema.set_sql_variables(cursor)
            set_variables(cursor, surveyed=escape_glob(path))
            rows = parquet_rows(self.schema, "surveyed", stats)
            collect_stats(cursor, rows, self.schema, log_file.location, stats)
            if len(stats.days) >= _DAYS_WORTH_SORTING:  # so that reading one day skips the others
                with atomic_write(self._staged_path(log_file)) as temporary:
                    _write_parquet(cursor, f"SELECT * EXCLUDE (file, position) FROM ({rows}) ORDER BY time", temporary)
                stats.direct, stats.is_sorted = False, True
        return stats

    @contextmanager
    def open_view(self, database: Connection, log_file: LogFile) -> Iterator[tuple[Connection, OpenFile]]:
        """Yield a connection whose view `result` is the log file after any logs.sql, and what is known of that view."""
        schema, scratch = self.schema, self._cache.folder
        with ExitStack() as stack:
            cursor = stack.enter_context(connect(schema.inputs.timezone, scratch) if schema.sql else database.cursor())
            schema.set_sql_variables(cursor)
            view, path = FILE_VIEW if schema.sql else "result", self._local_path(log_file)
            file = stack.enter_context(
                open_file(cursor, view, path, log_file.location, schema.dialect, scratch, json_as_text=bool(schema.sql))
            )
            if schema.sql and file.types:
                for name, lookup in self.lookups.items():
                    define_lookup(cursor, name, self._local_path(lookup), lookup.location, schema.dialect, scratch)
                file = OpenFile(apply_sql(cursor, schema.sql, path, log_file.location, schema.dialect, scratch), None)
            yield cursor, file

    def _reads_in_place(self, cursor: Connection, path: Path, types: Mapping[str, str], location: str) -> bool:
        """Return whether a file can be queried without a staged copy: Parquet whose columns need no parsing."""
        schema = self.schema
        if schema.sql or not is_parquet(path) or not schema.has_cheap_time(types, location):
            return False
        set_variables(cursor, in_place=escape_glob(path))
        own = column_types(cursor, "FROM read_parquet(getvariable('in_place'), hive_partitioning = false)")
        if not {"file_index", "file_row_number"}.isdisjoint(map(str.lower, own)):  # they would hide DuckDB's own
            return False
        time = find_column(schema.time, types, location)
        wanted = {find_column(name, types, location) for name in schema.dialect.expected}
        return time in own and all(own.get(name) == types[name] for name in wanted if name and name != time)


def _write_parquet(cursor: Connection, rows: str, path: Path) -> int:
    """Write the result of the query `rows` to a Parquet file, and return the number of rows written."""
    [(written,)] = cursor.execute(f"COPY ({rows}) TO $path (FORMAT parquet)", {"path": str(path)}).fetchall()
    return int(written)


def _refuse_all_blank(cursor: Connection, staged: Path, rows: int, location: str) -> None:
    """Raise if a file has values, but only in columns that aren't read, lest it pass for an empty file."""
    filled = "FROM read_parquet($path, hive_partitioning = false) WHERE NOT blank LIMIT 1"
    if rows and not cursor.execute(filled, {"path": escape_glob(staged)}).fetchall():
        others = " OR ".join(f"{quote_name(name)} IS NOT NULL" for name in column_types(cursor, raw_view("result")))
        if cursor.execute(f"SELECT 1 FROM {raw_view('result')} WHERE {others} LIMIT 1").fetchall():
            raise LogError(f"{location}: none of its {rows:,} rows has a time, a label or a feature")


def _rows_filtered(cursor: Connection, written: int, location: str) -> int:
    """Return how many rows the user's SQL left out, or raise if it added rows."""
    [(read,)] = cursor.execute("SELECT count(*) FROM logs").fetchall()
    if written > read:
        raise LogError(f"{location}: logs.sql turns {read:,} rows into {written:,}; does a lookup repeat a key?")
    return int(read - written)
