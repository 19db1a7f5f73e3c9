"""Which of the logs' rows are a day's, and their labels: all that depends on rows outside a part."""

from collections import defaultdict
from collections.abc import Sequence

from adcore.days.delays import BINS_PER_DOUBLING
from adcore.days.plan import DayPlan
from adcore.logs.calendar import DAY_LENGTH, HOUR_LENGTH, Calendar
from adcore.logs.database import Connection, load_query
from adcore.logs.finding import LogFile
from adcore.logs.log import Log

_ROWS_PER_PLANNED_COLUMN = 1500


class LabelledRows:
    """Finds a day's copied files, repeated keys and events once, and then defines the rows of any of its hours."""

    def __init__(self, cursor: Connection, plan: DayPlan) -> None:
        self._cursor, self._plan = cursor, plan
        self._file_numbers: dict[LogFile, int] = {}
        self._join_digests: dict[int, list[str]] = defaultdict(list)
        day, logs, copies = plan.day, plan.logs, copied_files(cursor, plan.logs, plan.own)
        self.files = [source for source in plan.own if source not in copies]
        self.day = day.model_copy()
        """The day's record, with what has been set aside."""
        self.day.copies = {copy.location: original.location for copy, original in copies.items()}
        self.day.copied_rows = sum(logs.files[copy].days[day.date] for copy in copies)
        self._count_unlabelled()
        if logs.schema.key:
            self._find_repeats([source for source in plan.recent if source not in copies])
        if plan.events:
            self._find_events()

    def files_between(self, start: int, stop: int) -> list[LogFile]:
        file_stats = self._plan.logs.files
        return [source for source in self.files if any(h in file_stats[source].hours for h in _hours(start, stop))]

    def join_digests(self, start: int, stop: int) -> list[list[str]]:
        """Return what changes when other hours' keys or the events give these hours other rows or labels."""
        return [self._join_digests[(hour - self.day.start) // HOUR_LENGTH] for hour in _hours(start, stop)]

    def define(self, start: int, stop: int) -> tuple[Sequence[LogFile], int | None]:
        """Define `part_rows`.

        Returns the files that its `file` column numbers and, for aggregated logs, the number of their rows in it.
        """
        cursor, plan, schema = self._cursor, self._plan, self._plan.logs.schema
        files = plan.logs.define(cursor, "part_files", self.files_between(start, stop) or self.files[:1])
        file_stats = [plan.logs.files[source] for source in files]
        whole = not self.day.gaps and all(start <= s.first and s.last < stop and not s.blank for s in file_stats)
        rows = f"FROM part_files WHERE {'true' if whole else self._between(start, stop)}"
        if self.day.duplicates:
            numbers = [self._file_numbers[source] for source in files]
            repeats = f"SELECT list_position({numbers}, file) - 1 AS file, row FROM repeats"
            rows = f"FROM ({rows}) ANTI JOIN ({repeats}) USING (file, row)"
        if plan.events:
            positives = "SELECT key, delay FROM first_events"
            rows = f"SELECT * REPLACE (delay IS NOT NULL AS label) FROM ({rows}) LEFT JOIN ({positives}) USING (key)"
        records = cursor.execute(f"SELECT count(*) FROM ({rows})").fetchall()[0][0] if schema.count else None
        # A join is done once. A plain scan is quicker done again for each column, unless planning it costs more.
        logged = sum(stats.hours.get(hour, 0) for stats in file_stats for hour in _hours(start, stop))
        small = logged < _ROWS_PER_PLANNED_COLUMN * len(schema.aliases) * len(files)
        rows = load_query("by_label", rows=rows) if schema.count else rows
        cursor.execute("DROP TABLE IF EXISTS part_table")
        if self.day.duplicates or plan.events or schema.count or small:
            cursor.execute(f"CREATE TEMP TABLE part_table AS {rows}")
            rows = "FROM part_table"
        cursor.execute(f"CREATE OR REPLACE TEMP VIEW part_rows AS {rows}")
        return files, records

    def _between(self, start: int, stop: int) -> str:
        """Return the SQL condition for these times, less the gaps."""
        outside_gaps = "".join(f" AND NOT (time >= {first} AND time < {end})" for first, end in self.day.gaps)
        return f"time >= {start} AND time < {stop}{outside_gaps}"

    def _count_unlabelled(self) -> None:
        """Count the rows whose label isn't known: their window is still open, or overlaps missing events."""
        day, logs = self.day, self._plan.logs
        end = Calendar(logs.schema.inputs.timezone).end(day.date)
        if day.gaps or day.stop < end:
            logs.define(self._cursor, "logged", self.files)
            in_gaps = f"time >= {day.start} AND time < {day.stop} AND NOT ({self._between(day.start, day.stop)})"
            counts = f"count(*) FILTER ({in_gaps}), count(*) FILTER (time >= {day.stop} AND time < {end})"
            [(day.rows_in_gaps, day.rows_after_stop)] = self._cursor.execute(f"SELECT {counts} FROM logged").fetchall()

    def _find_repeats(self, recent: Sequence[LogFile]) -> None:
        day, logs = self.day, self._plan.logs
        self._file_numbers = {file: number for number, file in enumerate(logs.define(self._cursor, "logged", recent))}
        sql = load_query(
            "repeats",
            inputs="".join(f", {alias}" for alias in logs.schema.aliases),
            in_day=self._between(day.start, day.stop),
        )
        self._cursor.execute(sql, {"since": day.start - DAY_LENGTH, "stop": day.stop})
        [(day.duplicates,)] = self._cursor.execute("SELECT count(*) FROM repeats").fetchall()
        self._digest("repeats")

    def _find_events(self) -> None:
        cursor, plan, day = self._cursor, self._plan, self.day
        if plan.events and plan.event_files:
            plan.events.define(cursor, "logged_events", plan.event_files)
            cursor.execute(load_query("events"), {"start": day.start, "stop": day.labelled_at})
        else:
            cursor.execute("CREATE TEMP TABLE events (key VARCHAR, time BIGINT)")
        cursor.execute(load_query("first_events", in_day=self._between(day.start, day.stop)), {"window": plan.window})
        day.delays = dict(
            sorted(cursor.execute(load_query("delays"), {"bins_per_doubling": BINS_PER_DOUBLING}).fetchall())
        )
        self._digest("first_events")

    def _digest(self, joined: str) -> None:
        by_hour = self._cursor.execute(load_query("join_digests", joined=joined), {"start": self.day.start}).fetchall()
        for hour, content in by_hour:
            self._join_digests[hour].append(f"{joined} {content}")


def _hours(start: int, stop: int) -> range:
    return range(start, stop, HOUR_LENGTH)


_DISTINCT_ROWS = 10
"""Files with fewer can be alike by chance."""


def copied_files(cursor: Connection, logs: Log, sources: Sequence[LogFile]) -> dict[LogFile, LogFile]:
    """Return the files that have the same rows as an earlier one, each with that one.

    Only files with the same number of rows in every hour are read.
    """
    alike: dict[object, list[LogFile]] = defaultdict(list)
    for source in sources:
        stats = logs.files[source]
        alike[stats.first, stats.last, *sorted(stats.hours.items())].append(source)
    if not (candidates := [source for group in alike.values() if len(group) > 1 for source in group]):
        return {}
    files = logs.define(cursor, "candidates", candidates)
    sql = load_query("file_digests", inputs="".join(f", {alias}" for alias in logs.schema.aliases))
    digests = {files[file]: content for file, content, n in cursor.execute(sql).fetchall() if n >= _DISTINCT_ROWS}
    firsts: dict[str, LogFile] = {}
    originals = {source: firsts.setdefault(digests[source], source) for source in candidates if source in digests}
    return {source: original for source, original in originals.items() if source != original}
