"""Which of the logs' rows are a day's, and their labels: all that depends on rows outside a part."""

from collections import defaultdict
from collections.abc import Sequence

from adcore.days.copies import copied_files
from adcore.days.delays import BINS_PER_DOUBLING
from adcore.days.plan import Plan
from adcore.logs.calendar import DAY_LENGTH, HOUR_LENGTH, Calendar
from adcore.logs.database import Connection, query
from adcore.logs.sources import Source

_ROWS_PER_PLANNED_COLUMN = 1500


class DayRows:
    """Finds a day's copied files, repeated keys and events once, and then defines the rows of any of its hours."""

    def __init__(self, cursor: Connection, plan: Plan) -> None:
        self._cursor, self._plan = cursor, plan
        self._joined: list[Source] = []
        self._join_digests: dict[int, list[str]] = defaultdict(list)
        day, logs, copies = plan.day, plan.logs, copied_files(cursor, plan.logs, plan.own)
        self.files = [source for source in plan.own if source not in copies]
        self.day = day.model_copy()
        """The day's record, with what has been set aside."""
        self.day.copies = {copy.location: original.location for copy, original in copies.items()}
        self.day.copied_rows = sum(logs.files[copy].days[day.date] for copy in copies)
        self._count_unlabelled()
        if logs.roles.key:
            self._find_repeats([source for source in plan.recent if source not in copies])
        if plan.events:
            self._find_events()

    def files_between(self, start: int, stop: int) -> list[Source]:
        surveys = self._plan.logs.files
        return [source for source in self.files if any(h in surveys[source].hours for h in _hours(start, stop))]

    def join_digests(self, start: int, stop: int) -> list[list[str]]:
        """Return what changes when other hours' keys or the events give these hours other rows or labels."""
        return [self._join_digests[(hour - self.day.start) // HOUR_LENGTH] for hour in _hours(start, stop)]

    def define(self, start: int, stop: int) -> tuple[Sequence[Source], int | None]:
        """Define `part_rows`.

        Returns the files that its `file` column numbers and, for aggregated logs, the number of their rows in it.
        """
        cursor, plan, roles = self._cursor, self._plan, self._plan.logs.roles
        files = plan.logs.define(cursor, "part_files", self.files_between(start, stop) or self.files[:1])
        surveys = [plan.logs.files[source] for source in files]
        whole = not self.day.gaps and all(start <= s.first and s.last < stop and not s.blank for s in surveys)
        rows = f"FROM part_files WHERE {'true' if whole else self._between(start, stop)}"
        if self.day.duplicates:
            numbers = [self._joined.index(source) for source in files]
            repeats = f"SELECT list_position({numbers}, file) - 1 AS file, row FROM repeats"
            rows = f"FROM ({rows}) ANTI JOIN ({repeats}) USING (file, row)"
        if plan.events:
            positives = "SELECT key, delay FROM first_events"
            rows = f"SELECT * REPLACE (delay IS NOT NULL AS label) FROM ({rows}) LEFT JOIN ({positives}) USING (key)"
        records = cursor.execute(f"SELECT count(*) FROM ({rows})").fetchall()[0][0] if roles.count else None
        # A join is done once. A plain scan is quicker done again for each column, unless planning it costs more.
        logged = sum(survey.hours.get(hour, 0) for survey in surveys for hour in _hours(start, stop))
        small = logged < _ROWS_PER_PLANNED_COLUMN * len(roles.aliases) * len(files)
        rows = query("by_label", rows=rows) if roles.count else rows
        cursor.execute("DROP TABLE IF EXISTS part_table")
        if self.day.duplicates or plan.events or roles.count or small:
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
        end = Calendar(logs.roles.inputs.timezone).end(day.date)
        if day.gaps or day.stop < end:
            logs.define(self._cursor, "logged", self.files)
            in_gaps = f"time >= {day.start} AND time < {day.stop} AND NOT ({self._between(day.start, day.stop)})"
            counts = f"count(*) FILTER ({in_gaps}), count(*) FILTER (time >= {day.stop} AND time < {end})"
            [(day.rows_in_gaps, day.rows_after_stop)] = self._cursor.execute(f"SELECT {counts} FROM logged").fetchall()

    def _find_repeats(self, recent: Sequence[Source]) -> None:
        day, logs = self.day, self._plan.logs
        self._joined = logs.define(self._cursor, "logged", recent)
        sql = query(
            "repeats",
            inputs="".join(f", {alias}" for alias in logs.roles.aliases),
            in_day=self._between(day.start, day.stop),
        )
        self._cursor.execute(sql, {"since": day.start - DAY_LENGTH, "stop": day.stop})
        [(day.duplicates,)] = self._cursor.execute("SELECT count(*) FROM repeats").fetchall()
        self._digest("repeats")

    def _find_events(self) -> None:
        cursor, plan, day = self._cursor, self._plan, self.day
        if plan.events and plan.event_files:
            plan.events.define(cursor, "logged_events", plan.event_files)
            cursor.execute(query("events"), {"start": day.start, "stop": day.labelled_at})
        else:
            cursor.execute("CREATE TEMP TABLE events (key VARCHAR, time BIGINT)")
        cursor.execute(query("first_events", in_day=self._between(day.start, day.stop)), {"window": plan.window})
        day.delays = dict(sorted(cursor.execute(query("delays"), {"bins_per_doubling": BINS_PER_DOUBLING}).fetchall()))
        self._digest("first_events")

    def _digest(self, joined: str) -> None:
        by_hour = self._cursor.execute(query("join_digests", joined=joined), {"start": self.day.start}).fetchall()
        for hour, content in by_hour:
            self._join_digests[hour].append(f"{joined} {content}")


def _hours(start: int, stop: int) -> range:
    return range(start, stop, HOUR_LENGTH)
