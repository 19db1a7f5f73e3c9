"""One log, of rows or of events: the files that a night may read, and a view over any of them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date
from functools import cached_property, partial

from adcore.errors import LogError, NoLogsError
from adcore.logs.calendar import DAY, Calendar, days_from
from adcore.logs.database import Connection, column_types, escape_glob, set_variables
from adcore.logs.file_stats import FileStats
from adcore.logs.finding import FileFinder, LogFile, fill_date, is_dated
from adcore.logs.schema import as_items, as_text
from adcore.logs.staging import Stager, parquet_rows
from adcore.progress import track
from adcore.rows.workers import Cluster, run_jobs

_STRAGGLERS = 0.01


class Log:
    def __init__(self, patterns: Sequence[str], finder: FileFinder, stage: Stager) -> None:
        self.schema = stage.schema
        self.files: dict[LogFile, FileStats] = {}
        self.last_partition = date.min
        self._patterns, self._finder, self._stage = patterns, finder, stage
        self._calendar = Calendar(stage.schema.inputs.timezone)

    def scan(self, cluster: Cluster | None, first: date, last: date, excluded: Collection[date] = ()) -> None:
        """Find the files that can hold these days. Only those of the days themselves have to be readable."""
        self._add(cluster, self._patterns, days_from(first - DAY, last), {first - DAY, *excluded})
        if self._overhang()[0]:  # partitions cut in a zone to the east
            self._add(cluster, [path for path in self._patterns if is_dated(path)], [last + DAY], excluded)

    def nothing_found(self, day: date) -> NoLogsError:
        patterns = " or ".join(self._finder.shown(fill_date(pattern, day)) for pattern in self._patterns)
        days = [day for stats in self.files.values() for day in stats.days]
        if days:
            return NoLogsError(f"{patterns}: no rows for the night of {day}; they run from {min(days)} to {max(days)}")
        return NoLogsError(f"{patterns}: {'no rows' if self.files else 'no such file'}")

    def files_with_rows(self, first: date, last: date) -> list[LogFile]:
        return [source for source, stats in self.files.items() if any(first <= day <= last for day in stats.days)]

    def files_of(self, days: Collection[date]) -> dict[LogFile, FileStats]:
        """Return the files of these days' partitions, those with rows of these days, and those of undated paths."""
        return {
            source: stats
            for source, stats in self.files.items()
            if not source.day or source.day in days or not stats.days.keys().isdisjoint(days)
        }

    def refuse_faults(self, first: date, last: date) -> None:
        for stats in self.files.values():
            for day, fault in stats.faults.items():
                if first <= day <= last:
                    raise LogError(fault)

    def lacks_partition(self, day: date) -> bool:
        """Whether a partition of the day is missing, from any path that was in use then. An empty file is not."""
        if not all(map(is_dated, self._patterns)):
            return False
        used = self._days_by_path
        # A path that stops just as another starts has been replaced by it.
        replaced = [day > max(days) and any(min(other) > max(days) for other in used) for days in used]
        due = [days for days, gone in zip(used, replaced, strict=True) if min(days) <= day and not gone]
        return not due or any(day not in days for days in due)

    def would_find(self, partition: str, day: date | None) -> bool:
        """Whether tonight's paths still lead to this partition."""
        known = {fill_date(pattern, day or date.min) for pattern in self._patterns}
        return partition in known and (day is None or day <= self.last_partition)

    def span(self, day: date) -> tuple[int, int]:
        """The times that the day's partition would hold."""
        before, after = self._overhang()
        return self._calendar.start(day) - before, self._calendar.end(day) + after

    def define(self, cursor: Connection, view: str, sources: Sequence[LogFile]) -> list[LogFile]:
        """Define a view of these files' canonical rows. Returns them in the order of its `file` column."""
        self.schema.declare(cursor)
        alike: dict[str, list[LogFile]] = defaultdict(list)
        for source in sources:
            alike[self.files[source].model_dump_json(include={"types", "direct", "is_sorted"})].append(source)
        ordered: list[LogFile] = []
        parts = [f"{view}_{index}" for index in range(len(alike))]
        for part, group in zip(parts, alike.values(), strict=True):
            paths = [escape_glob(self._stage.path(cursor, source, self.files[source])) for source in group]
            set_variables(cursor, **{part: paths})
            rows = parquet_rows(self.schema, part, self.files[group[0]], len(ordered))
            cursor.execute(f"CREATE OR REPLACE TEMP VIEW {part} AS {rows}")
            ordered += group
        types = [column_types(cursor, part) for part in parts]
        mixed = [alias for alias in self.schema.aliases if len({kinds[alias] for kinds in types}) > 1]
        selects = (self._unified(part, kinds, mixed) for part, kinds in zip(parts, types, strict=True))
        cursor.execute(f"CREATE OR REPLACE TEMP VIEW {view} AS {' UNION ALL '.join(selects)}")
        return ordered

    def _unified(self, part: str, types: dict[str, str], mixed: Collection[str]) -> str:
        """A column whose type differs between files becomes text. A union would cast it in its own way."""
        columns = []
        for alias, column in self.schema.aliases.items():
            value = as_text(alias, types[alias]) if alias in mixed else alias
            if alias in mixed and column.kind == "list":
                value = as_items(alias, types[alias])
            columns.append(f", {value} AS {alias}")
        return f"SELECT file, row, time, label, positives, count, rate, key{''.join(columns)} FROM {part}"

    def _add(
        self, cluster: Cluster | None, patterns: Sequence[str], days: list[date], excluded: Collection[date]
    ) -> None:
        self.last_partition = days[-1]
        sources = self._finder.find(patterns, days)
        jobs = [
            (s.day.toordinal() if s.day else index, partial(_survey, self._stage, s, s.day not in excluded))
            for index, s in enumerate(sources)
        ]
        for source, stats in zip(track(sources, f"Reading {self.schema.name}"), run_jobs(cluster, jobs), strict=True):
            if stats:
                self.files[source] = stats

    @cached_property
    def _days_by_path(self) -> list[set[date]]:
        found = (
            {s.day for s in self.files if s.day and s.partition == fill_date(path, s.day)} for path in self._patterns
        )
        return [days for days in found if days]

    def _overhang(self) -> tuple[int, int]:
        """How far partitions reach before and after their days, leaving a few stragglers aside."""
        dated = [(source.day, stats) for source, stats in self.files.items() if source.day and stats.days]
        few = _STRAGGLERS * sum(sum(stats.days.values()) for _, stats in dated)
        early = sum(stats.days.get(day - DAY, 0) for day, stats in dated) > few
        late = sum(stats.days.get(day + DAY, 0) for day, stats in dated) > few
        return (
            max(self._calendar.start(day) - stats.first for day, stats in dated) if early else 0,
            max(stats.last - self._calendar.end(day) for day, stats in dated) if late else 0,
        )


def _survey(stage: Stager, source: LogFile, needed: bool) -> FileStats | None:
    try:
        return stage.file_stats(source)
    except LogError:
        if needed:
            raise
        return None
