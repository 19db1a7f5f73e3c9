"""A log of impressions or of events: the files that a night may read, and a view over any of them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from datetime import date
from functools import cached_property, partial

from adcore.errors import LogError, NoLogsError
from adcore.logs.calendar import DAY, HOUR_LENGTH, Calendar, days_from
from adcore.logs.database import Connection, column_types, escape_glob, set_variables
from adcore.logs.dictionaries import DictionaryReader
from adcore.logs.file_stats import FileStats
from adcore.logs.finding import FileFinder, LogFile, fill_date, is_dated
from adcore.logs.schema import as_items, as_text
from adcore.logs.staging import Stager, parquet_rows
from adcore.progress import track
from adcore.rows.workers import Cluster, run_everywhere, spread_jobs

_MAX_STRAGGLER_SHARE = 0.01
"""The share of rows that may lie outside their partitions' days without the partitions counting as shifted.

Higher misses partitions that are cut in a nearby time zone; lower takes a few late rows for such a shift.
"""
_MAX_LATE_SHARE = 0.1
"""The share of a day's rows that may arrive late among expired files, with those files still counting as expired.

Higher takes a withdrawn file for an expired one; lower lets a late batch cost a day its expired rows.
"""


class Log:
    """The files of one log with their stats, as `scan` finds them, and views of their canonical rows."""

    def __init__(self, patterns: Sequence[str], finder: FileFinder, stager: Stager) -> None:
        self.schema = stager.schema
        self.files: dict[LogFile, FileStats] = {}
        self.last_partition = date.min
        self._patterns, self._finder, self._stager = patterns, finder, stager
        self._calendar = Calendar(stager.schema.inputs.timezone)

    def scan(self, cluster: Cluster | None, first: date, last: date, excluded: Collection[date] = ()) -> None:
        """Find the files that can have rows from `first` to `last`, and add them with their stats to `files`.

        An unreadable file is skipped if its partition is of the day before `first` or of an `excluded` day.
        """
        self._add_files(cluster, self._patterns, days_from(first - DAY, last), {first - DAY, *excluded})
        if self._overhang()[0]:  # partitions cut in a zone to the east
            self._add_files(cluster, [path for path in self._patterns if is_dated(path)], [last + DAY], excluded)

    def subset(self, log_files: Sequence[LogFile]) -> "Log":
        """Return the log with only these files, which is enough to read them and far less to send to a worker."""
        log = Log(self._patterns, self._finder, self._stager)
        log.files = {log_file: self.files[log_file] for log_file in log_files}
        return log

    def no_logs_error(self, day: date, when: str = "") -> NoLogsError:
        """Return the error for a night, or for the days that `when` names, without rows. It says what was found."""
        patterns = " or ".join(self._finder.resolved(fill_date(pattern, day)) for pattern in self._patterns)
        days = [day for stats in self.files.values() for day in stats.days]
        if days:
            when = when or f"for the night of {day}"
            return NoLogsError(f"{patterns}: no rows {when}; they run from {min(days)} to {max(days)}")
        return NoLogsError(f"{patterns}: {'no rows' if self.files else 'no such file'}")

    def files_with_rows(self, first: date, last: date) -> list[LogFile]:
        """Return the files that have rows on any day from `first` to `last`, inclusive."""
        return [log_file for log_file, stats in self.files.items() if any(first <= day <= last for day in stats.days)]

    def end_before(self, limit: int) -> int | None:
        """Return the instant just after the last row that is before a limit, or None if there is no such row."""
        ends = (
            min(hour + HOUR_LENGTH, stats.last + 1, limit)
            for stats in self.files.values()
            for hour in stats.hours
            if hour < limit
        )
        return max(ends, default=None)

    def files_of(self, days: Collection[date]) -> dict[LogFile, FileStats]:
        """Return, with their stats, the files that are in these days' partitions, have rows on them, or are undated."""
        return {
            log_file: stats
            for log_file, stats in self.files.items()
            if not log_file.day or log_file.day in days or not stats.days.keys().isdisjoint(days)
        }

    def refuse_faults(self, first: date, last: date) -> None:
        """Raise if any file has a bad value on a day from `first` to `last`, inclusive."""
        for stats in self.files.values():
            for day, fault in stats.faults.items():
                if first <= day <= last:
                    raise LogError(fault)

    def lacks_partition(self, day: date) -> bool:
        """Return whether the day's partition is missing from any path then in use. An empty file isn't missing."""
        if not all(map(is_dated, self._patterns)):
            return False
        used = self._days_by_path
        # A path that stops just as another starts has been replaced by it.
        replaced = [day > max(days) and any(min(other) > max(days) for other in used) for days in used]
        due = [days for days, gone in zip(used, replaced, strict=True) if min(days) <= day and not gone]
        return not due or any(day not in days for days in due)

    def would_find(self, partition: str, day: date | None) -> bool:
        """Return whether the configured paths, over the dates scanned up to, still lead to this partition."""
        return bool(self._patterns_of(partition, day)) and (day is None or day <= self.last_partition)

    def keeps_older_rows(self, partition: str, day: date | None, last: int) -> bool:
        """Return whether the log still has rows that retention would have deleted before a file that ended at `last`.

        Those are in files of its partition that are mostly older, and in partitions that are over a day older. A
        partition that has gone altogether never has any.
        """
        files = [(file, stats) for file, stats in self.files.items() if file.partition == partition]
        rows = sum(stats.rows_with_times for _, stats in files if stats.is_mostly_before(last))
        if files and day:
            patterns = self._patterns_of(partition, day)
            rows += sum(
                stats.rows_with_times
                for file, stats in self.files.items()
                if file.day and file.day < day - DAY and file.partition in (fill_date(p, file.day) for p in patterns)
            )
        return rows > _MAX_LATE_SHARE * self._busiest_day_rows

    def _patterns_of(self, partition: str, day: date | None) -> list[str]:
        """Return the configured paths that lead to a partition."""
        return [pattern for pattern in self._patterns if fill_date(pattern, day or date.min) == partition]

    @cached_property
    def locations(self) -> set[str]:
        """The locations of the files that were found."""
        return {file.location for file in self.files}

    @cached_property
    def _busiest_day_rows(self) -> int:
        """The number of rows on the day that has most."""
        rows = Counter[date]()
        for stats in self.files.values():
            rows.update(stats.days)
        return max(rows.values(), default=0)

    def span(self, day: date) -> tuple[int, int]:
        """Return the start and end instants that the day's partition would cover, allowing for partitions' overhang."""
        before, after = self._overhang()
        return self._calendar.start(day) - before, self._calendar.end(day) + after

    def define(self, cursor: Connection, view: str, log_files: Sequence[LogFile]) -> list[LogFile]:
        """Define a view of these files' canonical rows, and return the files in the order of its `file` column."""
        self.schema.set_sql_variables(cursor)
        alike: dict[str, list[LogFile]] = defaultdict(list)
        for log_file in log_files:
            alike[self.files[log_file].model_dump_json(include={"types", "direct", "is_sorted"})].append(log_file)
        ordered: list[LogFile] = []
        group_views = [f"{view}_{index}" for index in range(len(alike))]
        for group_view, group in zip(group_views, alike.values(), strict=True):
            paths = [escape_glob(self._stager.path(log_file, self.files[log_file])) for log_file in group]
            set_variables(cursor, **{group_view: paths})
            rows = parquet_rows(self.schema, group_view, self.files[group[0]], len(ordered))
            cursor.execute(f"CREATE OR REPLACE TEMP VIEW {group_view} AS {rows}")
            ordered += group
        self.define_union(cursor, view, group_views)
        return ordered

    def define_union(self, cursor: Connection, view: str, group_views: Sequence[str]) -> None:
        """Define a view of all the canonical rows in other views, whose inputs may differ in type."""
        types = [column_types(cursor, group_view) for group_view in group_views]
        mixed = [alias for alias in self.schema.aliases if len({view_types[alias] for view_types in types}) > 1]
        selects = (
            self._unified_query(group_view, view_types, mixed)
            for group_view, view_types in zip(group_views, types, strict=True)
        )
        cursor.execute(f"CREATE OR REPLACE TEMP VIEW {view} AS {' UNION ALL '.join(selects)}")

    def dictionary_reader(self, log_files: Sequence[LogFile]) -> DictionaryReader:
        """Return a reader of categorical columns for the files that `define` returned."""
        return DictionaryReader([self._stager.parquet_file(file, self.files[file]) for file in log_files])

    def _unified_query(self, group_view: str, types: dict[str, str], mixed: Collection[str]) -> str:
        """Return a query on a view that turns the `mixed` inputs, whose types differ between files, into text.

        A union would cast them in its own way.
        """
        columns = []
        for alias, column in self.schema.aliases.items():
            value = as_text(alias, types[alias]) if alias in mixed else alias
            if alias in mixed and column.kind == "number" and types[alias] == "FLOAT":
                value = f"{alias}::DOUBLE::VARCHAR"  # widened, as it is among files that all have this type
            if alias in mixed and column.kind == "list":
                value = as_items(alias, types[alias])
            columns.append(f", {value} AS {alias}")
        canonical = "file, row, position, time, label, positives, count, rate, key"
        return f"SELECT {canonical}{''.join(columns)} FROM {group_view}"

    def _add_files(
        self, cluster: Cluster | None, patterns: Sequence[str], days: list[date], excluded: Collection[date]
    ) -> None:
        """Find the files that the patterns match on these days, and add them with their stats to `files`.

        An unreadable file raises, unless its partition's day is `excluded`.
        """
        self.last_partition = days[-1]
        log_files = self._finder.find(patterns, days)
        found: dict[LogFile, FileStats | None] = {}
        for cached in run_everywhere(cluster, partial(_cached_stats, self._stager, log_files)):
            found |= cached
        new = [log_file for log_file in log_files if log_file not in found]
        jobs = [(file.size, partial(_read_file_stats, self._stager, file, file.day not in excluded)) for file in new]
        found |= zip(track(new, f"Reading {self.schema.name}"), spread_jobs(cluster, jobs), strict=True)
        self.files |= {log_file: stats for log_file in log_files if (stats := found[log_file])}

    @cached_property
    def _days_by_path(self) -> list[set[date]]:
        """Return, for each dated path pattern that found files, the days of its partitions."""
        found = (
            {
                log_file.day
                for log_file in self.files
                if log_file.day and log_file.partition == fill_date(path, log_file.day)
            }
            for path in self._patterns
        )
        return [days for days in found if days]

    def _overhang(self) -> tuple[int, int]:
        """Return how many microseconds partitions reach before and after their days, ignoring a few stragglers."""
        dated = [(log_file.day, stats) for log_file, stats in self.files.items() if log_file.day and stats.days]
        few = _MAX_STRAGGLER_SHARE * sum(sum(stats.days.values()) for _, stats in dated)
        early = sum(stats.days.get(day - DAY, 0) for day, stats in dated) > few
        late = sum(stats.days.get(day + DAY, 0) for day, stats in dated) > few
        return (
            max(self._calendar.start(day) - stats.first for day, stats in dated) if early else 0,
            max(stats.last - self._calendar.end(day) for day, stats in dated) if late else 0,
        )


def _cached_stats(stager: Stager, log_files: Sequence[LogFile]) -> dict[LogFile, FileStats]:
    """Return the stats of those files that this process's cache has them for."""
    return {log_file: stats for log_file in log_files if (stats := stager.cached_stats(log_file))}


def _read_file_stats(stager: Stager, log_file: LogFile, needed: bool) -> FileStats | None:
    """Return a file's stats. An unreadable file raises if it is `needed`, and otherwise gives None."""
    try:
        return stager.file_stats(log_file)
    except LogError:
        if needed:
            raise
        return None
