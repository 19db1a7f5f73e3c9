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
from adcore.files import remove, replacing
from adcore.locations import is_s3
from adcore.logs.cache import FileCache
from adcore.logs.checksums import matches_checksum, write_checksum
from adcore.logs.columns import find_column
from adcore.logs.database import Connection, column_types, connect, literally, quoted, reading, set_variables
from adcore.logs.digests import download_key, staging_key
from adcore.logs.reader import opened, stored
from adcore.logs.roles import Roles
from adcore.logs.sources import Finder, Source
from adcore.logs.survey import Survey, survey_rows
from adcore.logs.unpacking import is_parquet
from adcore.logs.user_sql import apply_sql, define_lookup

_DAYS_WORTH_SORTING = 4

_locks: WeakValueDictionary[str, RLock] = WeakValueDictionary()


def parquet_rows(roles: Roles, variable: str, survey: Survey, first_file: int = 0) -> str:
    """A query for the canonical rows of the like files that a variable lists."""
    source = f"read_parquet(getvariable('{variable}'), hive_partitioning = false)"
    file = f"{first_file} + file_index AS file"
    if survey.direct:
        return roles.canonical(source, survey.types, "", f", {file}, file_row_number AS row")
    return f"SELECT *, {file}{'' if survey.is_sorted else ', file_row_number AS row'} FROM {source}"


class Stage:
    def __init__(self, roles: Roles, finder: Finder, lookups: Mapping[str, Source], cache: FileCache) -> None:
        self.roles, self.lookups = roles, lookups
        self._finder, self._cache = finder, cache
        self._verified: set[Path] = set()

    def survey(self, source: Source) -> Survey:
        record = self._cache.folder / "surveys" / f"{self._key(source)}.json"
        with suppress(OSError, ValidationError):  # a damaged record is as good as none
            survey = Survey.model_validate_json(record.read_bytes())
            record.touch()
            return survey
        with self._cache.database(self.roles.inputs.timezone) as database:
            survey = self._stage(database, source) if source.size else Survey()
        with replacing(record) as draft:
            draft.write_text(survey.model_dump_json(), "utf-8")
        return survey

    def path(self, database: Connection, source: Source, survey: Survey) -> Path:
        """The file to query. One that the cache has let go, or that is damaged, is made again."""
        with _locks.setdefault(source.location, RLock()):
            if survey.direct:
                return self._local(source)
            if not self._is_intact(self._staged(source)):
                self._stage(database, source)
            return self._staged(source)

    def _key(self, source: Source) -> str:
        return staging_key(self.roles, self.lookups, source)

    def _staged(self, source: Source) -> Path:
        return self._cache.path(f"{self._key(source)}.parquet")

    def _local(self, source: Source) -> Path:
        if not is_s3(source.location):
            return Path(source.location)
        copy = self._cache.path(download_key(source))
        with _locks.setdefault(str(copy), RLock()):
            if not self._is_intact(copy):
                with replacing(copy) as draft:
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

    def _stage(self, database: Connection, source: Source) -> Survey:
        roles, staged = self.roles, self._staged(source)
        with reading(source.location), self.opened(database, source) as (cursor, types):
            if not types:
                return Survey()
            survey = Survey(types=types, absent=roles.absent(types, source.location))
            canonical = roles.canonical("result", types, source.location)
            path = self._local(source)
            if self._reads_in_place(cursor, path, types, source.location):
                survey.direct = True
            else:
                with replacing(path := staged) as draft:
                    written = _copy(cursor, canonical, draft)
                _refuse_all_blank(cursor, path, written, source.location)
                if roles.sql:
                    survey.filtered = _rows_filtered(cursor, written, source.location)
        try:
            survey = self._surveyed(database, source, path, survey)
        except BaseException:
            remove(staged)
            raise
        if not survey.direct:
            self._record_checksum(staged)
        return survey

    def _surveyed(self, database: Connection, source: Source, path: Path, survey: Survey) -> Survey:
        with reading(source.location), database.cursor() as cursor:
            self.roles.declare(cursor)
            set_variables(cursor, surveyed=literally(path))
            rows = parquet_rows(self.roles, "surveyed", survey)
            survey_rows(cursor, rows, self.roles, source.location, survey)
            if len(survey.days) >= _DAYS_WORTH_SORTING:  # so that reading one day skips the others
                with replacing(self._staged(source)) as draft:
                    _copy(cursor, f"SELECT * EXCLUDE (file) FROM ({rows}) ORDER BY time", draft)
                survey.direct, survey.is_sorted = False, True
        return survey

    @contextmanager
    def opened(self, database: Connection, source: Source) -> Iterator[tuple[Connection, dict[str, str]]]:
        """A connection with the view `result`: the file, after the user's SQL if there is any."""
        roles, scratch = self.roles, self._cache.folder
        with ExitStack() as stack:
            cursor = stack.enter_context(connect(roles.inputs.timezone, scratch) if roles.sql else database.cursor())
            roles.declare(cursor)
            view = "logs" if roles.sql else "result"
            types = stack.enter_context(
                opened(cursor, view, self._local(source), source.location, roles.dialect, scratch)
            )
            if roles.sql and types:
                for name, lookup in self.lookups.items():
                    define_lookup(cursor, name, self._local(lookup), lookup.location, roles.dialect, scratch)
                types = apply_sql(cursor, roles.sql, self._local(source), source.location, roles.dialect, scratch)
            yield cursor, types

    def _reads_in_place(self, cursor: Connection, path: Path, types: Mapping[str, str], location: str) -> bool:
        """Whether a file is Parquet that stores each column just as it is wanted."""
        roles = self.roles
        if roles.sql or not is_parquet(path) or not roles.reads_quickly(types, location):
            return False
        set_variables(cursor, in_place=literally(path))
        own = column_types(cursor, "FROM read_parquet(getvariable('in_place'), hive_partitioning = false)")
        time = find_column(roles.time, types, location)
        wanted = {find_column(name, types, location) for name in roles.dialect.expected}
        return time in own and all(own.get(name) == types[name] for name in wanted if name and name != time)


def _copy(cursor: Connection, rows: str, path: Path) -> int:
    [(written,)] = cursor.execute(f"COPY ({rows}) TO $path (FORMAT parquet)", {"path": str(path)}).fetchall()
    return int(written)


def _refuse_all_blank(cursor: Connection, staged: Path, rows: int, location: str) -> None:
    """A file whose values are all in columns that aren't read is not an empty one."""
    filled = "FROM read_parquet($path, hive_partitioning = false) WHERE NOT blank LIMIT 1"
    if rows and not cursor.execute(filled, {"path": literally(staged)}).fetchall():
        others = " OR ".join(f"{quoted(name)} IS NOT NULL" for name in column_types(cursor, stored("result")))
        if cursor.execute(f"SELECT 1 FROM {stored('result')} WHERE {others} LIMIT 1").fetchall():
            raise LogError(f"{location}: none of its {rows:,} rows has a time, a label or a feature")


def _rows_filtered(cursor: Connection, written: int, location: str) -> int:
    """Return how many rows the user's SQL left out."""
    [(read,)] = cursor.execute("SELECT count(*) FROM logs").fetchall()
    if written > read:
        raise LogError(f"{location}: logs.sql turns {read:,} rows into {written:,}; does a lookup repeat a key?")
    return int(read - written)
