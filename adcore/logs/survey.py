"""What a log file holds, found in one pass and remembered for as long as the file stays the same."""

from datetime import date

from pydantic import BaseModel

from adcore.errors import LogError
from adcore.logs.calendar import HOUR_LENGTH, Calendar
from adcore.logs.database import Connection, query
from adcore.logs.roles import Roles


class Survey(BaseModel):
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


def survey_rows(database: Connection, rows: str, roles: Roles, location: str, survey: Survey) -> None:
    """Fill in the survey from a query for the file's canonical rows."""

    def at(row: int) -> str:
        return f"{location}, row {row + 1:,}" + (" of the result of logs.sql" if roles.sql else "")

    calendar = Calendar(roles.inputs.timezone)
    groups = database.sql(query("survey", rows=rows)).to_arrow_table().to_pylist()
    survey.blank = sum(group["rows"] for group in groups if group["blank"])
    quarters = sorted((group for group in groups if not group["blank"]), key=lambda each: each["faulty_row"] or 0)
    for each in quarters:
        fault = each["fault"] and f"{at(each['faulty_row'])}: {roles.explain(*each['fault'])}"
        if each["quarter"] is None:
            raise LogError(fault)
        day = calendar.day_of(each["quarter"])
        hour = each["quarter"] - (each["quarter"] - calendar.start(day)) % HOUR_LENGTH
        survey.days[day] = survey.days.get(day, 0) + each["rows"]
        survey.hours[hour] = survey.hours.get(hour, 0) + each["rows"]
        if fault:
            survey.faults.setdefault(day, fault)
    if not quarters:
        return
    survey.first, survey.last = min(each["first"] for each in quarters), max(each["last"] for each in quarters)
    minus_ones, zeros = ([each[name] for each in quarters if each[name] is not None] for name in ("minus_one", "zero"))
    if minus_ones and zeros and not roles.count:
        raise LogError(
            f"{at(min(minus_ones))}: {roles.label}: '-1' is ambiguous, since row {min(zeros) + 1:,} has '0'; "
            "use 0/1 or -1/1, or filter with logs.sql"
        )
