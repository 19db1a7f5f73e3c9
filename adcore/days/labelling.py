"""Deduplicating a day's rows and joining their events: the steps of extraction that look outside a single part."""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy as shallow_copy
from typing import NamedTuple

from adcore.days.delays import BINS_PER_DOUBLING
from adcore.days.key_search import DefineView
from adcore.days.plan import DayPlan
from adcore.logs.calendar import DAY_LENGTH, HOUR_LENGTH, Calendar
from adcore.logs.database import Connection, load_query
from adcore.logs.dictionaries import DictionaryReader
from adcore.logs.finding import LogFile
from adcore.logs.log import Log

_ROWS_PER_PLANNED_COLUMN = 1500
"""How many rows can be scanned in the time that DuckDB takes to plan a query on one column of one file.

A part with fewer rows per column and file is copied to a table. Higher takes more memory; lower, more planning.
"""
_MIN_DISTINCT_ROWS = 10
"""The fewest distinct rows for a file to count as a copy. Higher misses copies; lower drops files alike by chance."""


class PartRows(NamedTuple):
    """What goes with the view `part_rows`."""

    files: Sequence[LogFile]
    """The log files, in the order of its `file` column."""
    records: int | None
    """For aggregated logs, the number of the log's rows in it."""
    dictionaries: DictionaryReader
    """The reader of the input columns that it lacks."""


class LabelledRows:
    """A day's deduplicated and labelled rows, as a view of any span of its hours.

    Copied files, repeated keys and events are found once, when it is created. `define_keyed` gives it
    at least those of the recent rows whose keys repeat or have events.
    """

    def __init__(self, cursor: Connection, plan: DayPlan, define_keyed: DefineView) -> None:
        self._cursor, self._plan = cursor, plan
        self._file_numbers: dict[LogFile, int] = {}
        self._join_digests: dict[int, list[str]] = defaultdict(list)
        day, logs, copies = plan.day, plan.logs, copied_files(cursor, plan.logs, plan.own)
        self.files = [log_file for log_file in plan.own if log_file not in copies]
        self.day = day.model_copy()
        """The day's record, with what has been set aside."""
        self.day.copies = {copy.location: original.location for copy, original in copies.items()}
        self.day.copied_rows = sum(logs.files[copy].days[day.date] for copy in copies)
        self._count_unlabelled()
        if logs.schema.key:
            self._find_repeats([log_file for log_file in plan.recent if log_file not in copies], define_keyed)
        if plan.events:
            self._find_events()

    def __getstate__(self) -> dict[str, object]:
        """Pickle what was found, without the connection and the plan, which `on` gives back."""
        return {name: value for name, value in vars(self).items() if name not in ("_cursor", "_plan")}

    def on(self, cursor: Connection, plan: DayPlan) -> "LabelledRows":
        """Return a copy that works on another connection, which must have the `joined_tables`."""
        rows = shallow_copy(self)
        rows._cursor, rows._plan = cursor, plan
        return rows

    def joined_tables(self) -> list[str]:
        """Return the names of the tables in the connection that `define` needs."""
        return ["repeats"] * bool(self.day.duplicates) + ["first_events"] * bool(self._plan.events)

    def files_between(self, start: int, stop: int) -> list[LogFile]:
        """Return the day's files, without copies, that have rows in the hours between two instants."""
        file_stats = self._plan.logs.files
        return [
            log_file
            for log_file in self.files
            if any(hour in file_stats[log_file].hours for hour in _hours(start, stop))
        ]

    def join_digests(self, start: int, stop: int) -> list[list[str]]:
        """Return, for each hour between two instants, digests of its repeated keys and its matched events.

        They change when other hours' keys or the events give the hour other rows or labels.
        """
        return [self._join_digests[(hour - self.day.start) // HOUR_LENGTH] for hour in _hours(start, stop)]

    def define(self, start: int, stop: int) -> PartRows:
        """Define the view `all_columns` as the deduplicated, labelled rows between two instants.

        The view `part_rows` has the same rows, without the columns that Arrow reads, and in the order that it needs.
        """
        cursor, plan, schema = self._cursor, self._plan, self._plan.logs.schema
        files = plan.logs.define(cursor, "part_files", self.files_between(start, stop) or self.files[:1])
        file_stats = [plan.logs.files[log_file] for log_file in files]
        whole = not self.day.gaps and all(
            start <= stats.first and stats.last < stop and not stats.blank for stats in file_stats
        )
        rows = f"FROM part_files WHERE {'true' if whole else self._time_condition(start, stop)}"
        if self.day.duplicates:
            numbers = [self._file_numbers[log_file] for log_file in files]
            repeats = f"SELECT list_position({numbers}, file) - 1 AS file, row, key FROM repeats"
            # With the key, a copy that numbers its rows otherwise fails the day's count, and loses no other row.
            rows = f"FROM ({rows}) ANTI JOIN ({repeats}) USING (file, row, key)"
        if plan.events:
            positives = "SELECT key, delay FROM first_events"
            rows = f"SELECT * REPLACE (delay IS NOT NULL AS label) FROM ({rows}) LEFT JOIN ({positives}) USING (key)"
        records = cursor.execute(f"SELECT count(*) FROM ({rows})").fetchall()[0][0] if schema.count else None
        rows = load_query("by_label", rows=rows) if schema.count else rows
        cursor.execute(f"CREATE OR REPLACE TEMP VIEW all_columns AS {rows}")
        dictionaries = plan.logs.dictionary_reader(files)
        rows = f"SELECT * EXCLUDE ({', '.join(dictionaries.types)}) FROM all_columns" if dictionaries.types else rows
        # A join is done once. A plain scan is quicker done again for each column, unless planning it costs more.
        logged = sum(stats.hours.get(hour, 0) for stats in file_stats for hour in _hours(start, stop))
        is_small = logged < _ROWS_PER_PLANNED_COLUMN * len(schema.aliases) * len(files)
        is_joined = self.day.duplicates or plan.events or schema.count
        cursor.execute("SET preserve_insertion_order = true; DROP TABLE IF EXISTS part_table")
        if is_joined or is_small:
            order = " ORDER BY file, position" if is_joined and dictionaries.types else ""
            cursor.execute(f"CREATE TEMP TABLE part_table AS {rows}{order}")
            rows = "FROM part_table"
        cursor.execute(f"CREATE OR REPLACE TEMP VIEW part_rows AS {rows}")
        return PartRows(files, records, dictionaries)

    def _time_condition(self, start: int, stop: int) -> str:
        """Return the SQL condition that a row's time is between two instants and in none of the day's gaps."""
        outside_gaps = "".join(f" AND NOT (time >= {first} AND time < {end})" for first, end in self.day.gaps)
        return f"time >= {start} AND time < {stop}{outside_gaps}"

    def _count_unlabelled(self) -> None:
        """Record how many of the day's rows have no known label: their window is open, or overlaps missing events."""
        day, logs = self.day, self._plan.logs
        end = Calendar(logs.schema.inputs.timezone).end(day.date)
        cut_off = [log_file for log_file in self.files if day.stop < end and logs.files[log_file].last >= day.stop]
        if files := self.files if day.gaps else cut_off:
            logs.define(self._cursor, "logged", files)
            in_gaps = f"time >= {day.start} AND time < {day.stop} AND NOT ({self._time_condition(day.start, day.stop)})"
            counts = f"count(*) FILTER ({in_gaps}), count(*) FILTER (time >= {day.stop} AND time < {end})"
            [(day.rows_in_gaps, day.rows_after_stop)] = self._cursor.execute(f"SELECT {counts} FROM logged").fetchall()

    def _find_repeats(self, recent: Sequence[LogFile], define: DefineView) -> None:
        """Create the table `repeats`, of the rows whose key came earlier that day or the day before, and count them."""
        day, logs = self.day, self._plan.logs
        self._file_numbers = {file: number for number, file in enumerate(define(self._cursor, "logged", recent))}
        sql = load_query(
            "repeats",
            inputs="".join(f", {alias}" for alias in logs.schema.aliases),
            in_day=self._time_condition(day.start, day.stop),
        )
        self._cursor.execute(sql, {"since": day.start - DAY_LENGTH, "stop": day.stop})
        [(day.duplicates,)] = self._cursor.execute("SELECT count(*) FROM repeats").fetchall()
        self._record_join_digests("repeats")

    def _find_events(self) -> None:
        """Create the table `first_events`, of the day's positives, and record the histogram of their delays."""
        cursor, plan, day = self._cursor, self._plan, self.day
        if plan.day_events:
            plan.day_events.create_table(cursor)
        else:
            cursor.execute("CREATE TEMP TABLE events (key VARCHAR, time BIGINT)")
        cursor.execute(
            load_query("first_events", in_day=self._time_condition(day.start, day.stop)), {"window": plan.window}
        )
        day.delays = dict(
            sorted(cursor.execute(load_query("delays"), {"bins_per_doubling": BINS_PER_DOUBLING}).fetchall())
        )
        self._record_join_digests("first_events")

    def _record_join_digests(self, joined: str) -> None:
        """Record a digest of each hour's rows in the table `joined`, for `join_digests`."""
        by_hour = self._cursor.execute(load_query("join_digests", joined=joined), {"start": self.day.start}).fetchall()
        for hour, content in by_hour:
            self._join_digests[hour].append(f"{joined} {content}")


def _hours(start: int, stop: int) -> range:
    """Return the instant at which each hour starts, from `start` up to `stop`."""
    return range(start, stop, HOUR_LENGTH)


def copied_files(cursor: Connection, logs: Log, log_files: Sequence[LogFile]) -> dict[LogFile, LogFile]:
    """Return a mapping from each file that has the same rows as an earlier file to that original.

    Only files that match another in their number of rows in every hour are read.
    """
    alike: dict[object, list[LogFile]] = defaultdict(list)
    for log_file in log_files:
        stats = logs.files[log_file]
        alike[stats.first, stats.last, *sorted(stats.hours.items())].append(log_file)
    if not (candidates := [log_file for group in alike.values() if len(group) > 1 for log_file in group]):
        return {}
    files = logs.define(cursor, "candidates", candidates)
    sql = load_query("file_digests", inputs="".join(f", {alias}" for alias in logs.schema.aliases))
    digests = {files[file]: content for file, content, n in cursor.execute(sql).fetchall() if n >= _MIN_DISTINCT_ROWS}
    firsts: dict[str, LogFile] = {}
    originals = {
        log_file: firsts.setdefault(digests[log_file], log_file) for log_file in candidates if log_file in digests
    }
    return {log_file: original for log_file, original in originals.items() if log_file != original}
