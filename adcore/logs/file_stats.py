"""Statistics of one log file, which are collected in one pass and cached until the file changes."""

from datetime import date

from pydantic import BaseModel

from adcore.errors import LogError
from adcore.logs.calendar import HOUR_LENGTH, Calendar
from adcore.logs.database import Connection, load_query
from adcore.logs.schema import LogSchema


class FileStats(BaseModel):
    """A log file's column types, time range, row counts and bad values."""

    types: dict[str, str] = {}
    """The DuckDB type of each column, by name."""
    absent: list[str] = []
    """The inputs that the file has no column for."""
    direct: bool = False
    """Whether the file is queried as it is, without a parsed copy."""
    is_sorted: bool = False
    """Whether its parsed copy is sorted by time, and so stores each row's original number."""
    first: int = 0
    """The instant of its earliest row."""
    last: int = 0
    """The instant of its latest row."""
    days: dict[date, int] = {}
    """The number of rows on each day."""
    hours: dict[int, int] = {}
    """The number of rows in each hour, by the instant at which the hour starts."""
    blank: int = 0
    """The number of rows with no value in any column that is read."""
    filtered: int = 0
    """The number of rows that logs.sql leaves out."""
    faults: dict[date, str] = {}
    """The error message for each day's first bad value, which fails only the nights that need that day."""

    def is_mostly_before(self, instant: int) -> bool:
        """Return whether most of the file's rows are no later than an instant. A few out of order don't decide it."""
        earlier = sum(rows for hour, rows in self.hours.items() if hour + HOUR_LENGTH <= instant)
        return self.last <= instant or 2 * earlier > self.rows_with_times

    @property
    def rows_with_times(self) -> int:
        return sum(self.days.values())

    @property
    def rows_read(self) -> int:
        """Return the number of rows in the file, including blank and filtered rows."""
        return self.rows_with_times + self.blank + self.filtered


def collect_stats(database: Connection, rows: str, schema: LogSchema, location: str, stats: FileStats) -> None:
    """Fill in `stats` with the counts, time range and bad values of a file, whose canonical rows the SQL `rows` gives.

    An unreadable time, or labels that mix -1 and 0, raise at once.
    """

    def locate_row(row: int) -> str:
        return f"{location}, row {row + 1:,}" + (" of the result of logs.sql" if schema.sql else "")

    calendar = Calendar(schema.inputs.timezone)
    groups = database.sql(load_query("file_stats", rows=rows)).to_arrow_table().to_pylist()
    stats.blank = sum(group["rows"] for group in groups if group["blank"])
    # DuckDB's groups come in any order. Bad values go by their rows, so that the first is reported.
    quarters = sorted(
        (group for group in groups if not group["blank"]),
        key=lambda group: (group["faulty_row"] or 0, group["first"] or 0),
    )
    for group in quarters:
        fault = group["fault"] and f"{locate_row(group['faulty_row'])}: {schema.describe_fault(*group['fault'])}"
        if group["quarter"] is None:
            raise LogError(fault)
        day = calendar.day_of(group["quarter"])
        hour = group["quarter"] - (group["quarter"] - calendar.start(day)) % HOUR_LENGTH
        stats.days[day] = stats.days.get(day, 0) + group["rows"]
        stats.hours[hour] = stats.hours.get(hour, 0) + group["rows"]
        if fault:
            stats.faults.setdefault(day, fault)
    if not quarters:
        return
    stats.first, stats.last = min(group["first"] for group in quarters), max(group["last"] for group in quarters)
    minus_ones, zeros = (
        [group[name] for group in quarters if group[name] is not None] for name in ("minus_one", "zero")
    )
    if minus_ones and zeros and not schema.count:
        raise LogError(
            f"{locate_row(min(minus_ones))}: {schema.label}: '-1' is ambiguous, since row {min(zeros) + 1:,} has '0'; "
            "use 0/1 or -1/1, or filter with logs.sql"
        )
