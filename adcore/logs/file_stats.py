"""What a log file holds, found in one pass and remembered for as long as the file stays the same."""

from datetime import date

from pydantic import BaseModel

from adcore.errors import LogError
from adcore.logs.calendar import HOUR_LENGTH, Calendar
from adcore.logs.database import Connection, load_query
from adcore.logs.schema import LogSchema


class FileStats(BaseModel):
    types: dict[str, str] = {}
    absent: list[str] = []
    """The inputs that it has no column for."""
    direct: bool = False
    is_sorted: bool = False
    first: int = 0
    last: int = 0
    days: dict[date, int] = {}
    """The number of rows on each."""
    hours: dict[int, int] = {}
    """The number of rows in each, by the instant at which it starts."""
    blank: int = 0
    """Rows with no value in any column that is read."""
    filtered: int = 0
    """Rows that logs.sql leaves out."""
    faults: dict[date, str] = {}
    """A bad value fails only the nights that need its day."""

    @property
    def rows_read(self) -> int:
        return sum(self.days.values()) + self.blank + self.filtered


def collect_stats(database: Connection, rows: str, schema: LogSchema, location: str, stats: FileStats) -> None:
    """Fill in the stats from a query for the file's canonical rows."""

    def at(row: int) -> str:
        return f"{location}, row {row + 1:,}" + (" of the result of logs.sql" if schema.sql else "")

    calendar = Calendar(schema.inputs.timezone)
    groups = database.sql(load_query("survey", rows=rows)).to_arrow_table().to_pylist()
    stats.blank = sum(group["rows"] for group in groups if group["blank"])
    quarters = sorted((group for group in groups if not group["blank"]), key=lambda each: each["faulty_row"] or 0)
    for each in quarters:
        fault = each["fault"] and f"{at(each['faulty_row'])}: {schema.describe_fault(*each['fault'])}"
        if each["quarter"] is None:
            raise LogError(fault)
        day = calendar.day_of(each["quarter"])
        hour = each["quarter"] - (each["quarter"] - calendar.start(day)) % HOUR_LENGTH
        stats.days[day] = stats.days.get(day, 0) + each["rows"]
        stats.hours[hour] = stats.hours.get(hour, 0) + each["rows"]
        if fault:
            stats.faults.setdefault(day, fault)
    if not quarters:
        return
    stats.first, stats.last = min(each["first"] for each in quarters), max(each["last"] for each in quarters)
    minus_ones, zeros = ([each[name] for each in quarters if each[name] is not None] for name in ("minus_one", "zero"))
    if minus_ones and zeros and not schema.count:
        raise LogError(
            f"{at(min(minus_ones))}: {schema.label}: '-1' is ambiguous, since row {min(zeros) + 1:,} has '0'; "
            "use 0/1 or -1/1, or filter with logs.sql"
        )
