"""Bringing each log file into a form that is quick to query, in a cache of bounded size.

Parquet that already is quick is read where it lies. Everything else is parsed once, into canonical Parquet.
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
from adcore.logs.checksums import matches_checksum, write_checksum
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
from adcore.logs.file_stats import FileStats, collect_stats
from adcore.logs.finding import FileFinder, LogFile
from adcore.logs.formats.detection import is_parquet
from adcore.logs.formats.reader import open_file, raw_view
from adcore.logs.schema import LogSchema
from adcore.logs.user_sql import FILE_VIEW, apply_sql, define_lookup

_DAYS_WORTH_SORTING = 4

_locks: WeakValueDictionary[str, RLock] = WeakValueDictionary()


def parquet_rows(schema: LogSchema, variable: str, stats: FileStats, first_file: int = 0) -> str:
    """A query for the canonical rows of the like files that a variable lists."""
    source = f"read_parquet(getvariable('{variable}'), hive_partitioning = false)"
    file = f"{first_file} + file_index AS file"
    if stats.direct:
        return schema.canonical_query(source, stats.types, "", f", {file}, file_row_number AS row")
    return f"SELECT *, {file}{'' if stats.is_sorted else ', file_row_number AS row'} FROM {source}"


class Stager:
    def __init__(self, schema: LogSchema, finder: FileFinder, lookups: Mapping[str, LogFile], cache: FileCache) -> None:
        self.schema, self.lookups = schema, lookups
        self._finder, self._cache = finder, cache
        self._verified: set[Path] = set()

    def file_stats(self, source: LogFile) -> FileStats:
        record = self._cache.folder / "surveys" / f"{self._key(source)}.json"
        with suppress(OSError, ValidationError):  # a damaged record is as good as none
            stats = FileStats.model_validate_json(record.read_bytes())
            record.touch()
            return stats
        with self._cache.database(self.schema.inputs.timezone) as database:
            stats = self._stage(database, source) if source.size else FileStats()
        with atomic_write(record) as draft:
            draft.write_text(stats.model_dump_json(), "utf-8")
        return stats

    def path(self, database: Connection, source: LogFile, stats: FileStats) -> Path:
        """The file to query. One that the cache has let go, or that is damaged, is made again."""
        with _locks.setdefault(source.location, RLock()):
            if stats.direct:
                return self._local(source)
            if not self._is_intact(self._staged(source)):
                self._stage(database, source)
            return self._staged(source)

    def _key(self, source: LogFile) -> str:
        return staging_key(self.schema, self.lookups, source)

    def _staged(self, source: LogFile) -> Path:
        return self._cache.path(f"{self._key(source)}.parquet")

    def _local(self, source: LogFile) -> Path:
        if not is_s3(source.location):
            return Path(source.location)
        copy = self._cache.path(download_key(source))
        with _locks.setdefault(str(copy), RLock()):
            if not self._is_intact(copy):
                with atomic_write(copy) as draft:
                    self._finder.download(source, draft)
                self._record_checksum(copy)
        return copy

    def _is_intact(self, path: Path) -> bool:
        """Return whether a file in the cache matches its checksum. It is read once, however many days it holds."""
        if path not in self._verified and matches_checksum(path):
            self._verified.add(path)
        return path in self._verified and path.exists()

    def _record_checksum(self, path: Path) -> None:
        write_checksum(path)
        self._verified.add(path)

    def _stage(self, database: Connection, source: LogFile) -> FileStats:
        schema, staged = self.schema, self._staged(source)
        with translate_errors(source.location), self.opened(database, source) as (cursor, types):
            if not types:
                return FileStats()
            stats = FileStats(types=types, absent=schema.absent(types, source.location))
            canonical = schema.canonical_query("result", types, source.location)
            path = self._local(source)
            if self._reads_in_place(cursor, path, types, source.location):
                stats.direct = True
            else:
                with atomic_write(path := staged) as draft:
                    written = _copy(cursor, canonical, draft)
                _refuse_all_blank(cursor, path, written, source.location)
                if schema.sql:
                    stats.filtered = _rows_filtered(cursor, written, source.location)
        try:
            stats = self._surveyed(database, source, path, stats)
        except BaseException:
            remove(staged)
            raise
        if not stats.direct:
            self._record_checksum(staged)
        return stats

    def _surveyed(self, database: Connection, source: LogFile, path: Path, stats: FileStats) -> FileStats:
        with translate_errors(source.location), database.cursor() as cursor:
            self.schema.declare(cursor)
            set_variables(cursor, surveyed=escape_glob(path))
            rows = parquet_rows(self.schema, "surveyed", stats)
            collect_stats(cursor, rows, self.schema, source.location, stats)
            if len(stats.days) >= _DAYS_WORTH_SORTING:  # so that reading one day skips the others
                with atomic_write(self._staged(source)) as draft:
                    _copy(cursor, f"SELECT * EXCLUDE (file) FROM ({rows}) ORDER BY time", draft)
                stats.direct, stats.is_sorted = False, True
        return stats

    @contextmanager
    def opened(self, database: Connection, source: LogFile) -> Iterator[tuple[Connection, dict[str, str]]]:
        """A connection with the view `result`: the file, after the user's SQL if there is any."""
        schema, scratch = self.schema, self._cache.folder
        with ExitStack() as stack:
            cursor = stack.enter_context(connect(schema.inputs.timezone, scratch) if schema.sql else database.cursor())
            schema.declare(cursor)
            view, path = FILE_VIEW if schema.sql else "result", self._local(source)
            types = stack.enter_context(
                open_file(cursor, view, path, source.location, schema.dialect, scratch, json_as_text=bool(schema.sql))
            )
            if schema.sql and types:
                for name, lookup in self.lookups.items():
                    define_lookup(cursor, name, self._local(lookup), lookup.location, schema.dialect, scratch)
                types = apply_sql(cursor, schema.sql, path, source.location, schema.dialect, scratch)
            yield cursor, types

    def _reads_in_place(self, cursor: Connection, path: Path, types: Mapping[str, str], location: str) -> bool:
        """Whether a file is Parquet that stores each column just as it is wanted."""
        schema = self.schema
        if schema.sql or not is_parquet(path) or not schema.has_cheap_time(types, location):
            return False
        set_variables(cursor, in_place=escape_glob(path))
        own = column_types(cursor, "FROM read_parquet(getvariable('in_place'), hive_partitioning = false)")
        time = find_column(schema.time, types, location)
        wanted = {find_column(name, types, location) for name in schema.dialect.expected}
        return time in own and all(own.get(name) == types[name] for name in wanted if name and name != time)


def _copy(cursor: Connection, rows: str, path: Path) -> int:
    [(written,)] = cursor.execute(f"COPY ({rows}) TO $path (FORMAT parquet)", {"path": str(path)}).fetchall()
    return int(written)


def _refuse_all_blank(cursor: Connection, staged: Path, rows: int, location: str) -> None:
    """A file whose values are all in columns that aren't read is not an empty one."""
    filled = "FROM read_parquet($path, hive_partitioning = false) WHERE NOT blank LIMIT 1"
    if rows and not cursor.execute(filled, {"path": escape_glob(staged)}).fetchall():
        others = " OR ".join(f"{quote_name(name)} IS NOT NULL" for name in column_types(cursor, raw_view("result")))
        if cursor.execute(f"SELECT 1 FROM {raw_view('result')} WHERE {others} LIMIT 1").fetchall():
            raise LogError(f"{location}: none of its {rows:,} rows has a time, a label or a feature")


def _rows_filtered(cursor: Connection, written: int, location: str) -> int:
    """Return how many rows the user's SQL left out."""
    [(read,)] = cursor.execute("SELECT count(*) FROM logs").fetchall()
    if written > read:
        raise LogError(f"{location}: logs.sql turns {read:,} rows into {written:,}; does a lookup repeat a key?")
    return int(read - written)
