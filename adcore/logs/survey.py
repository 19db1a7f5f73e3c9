"""What a log file holds, found in one pass and remembered for as long as the file stays the same."""

from datetime import date

from pydantic import BaseModel

from adcore.errors import LogError
from adcore.logs.calendar import Calendar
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
    faults: dict[date, str] = {}
    """A bad value fails only the nights that need its day."""


def survey_rows(database: Connection, rows: str, roles: Roles, location: str, survey: Survey) -> None:
    def at(row: int) -> str:
        return f"{location}, row {row + 1:,}" + (" of the result of logs.sql" if roles.sql else "")

    calendar = Calendar(roles.inputs.timezone)
    quarters = database.execute(query("survey", rows=rows)).fetchall()
    for quarter, count, _, _, row, fault, _, _ in sorted(quarters, key=lambda each: each[4] or 0):
        if quarter is None:
            raise LogError(f"{at(row)}: {roles.explain(*fault)}")
        day = calendar.day_of(quarter)
        survey.days[day] = survey.days.get(day, 0) + count
        if fault:
            survey.faults.setdefault(day, f"{at(row)}: {roles.explain(*fault)}")
    if not quarters:
        return
    _, _, firsts, lasts, _, _, minus_ones, zeros = (
        [v for v in column if v is not None] for column in zip(*quarters, strict=True)
    )
    survey.first, survey.last = min(firsts), max(lasts)
    if minus_ones and zeros:
        raise LogError(
            f"{at(min(minus_ones))}: {roles.label}: '-1' is ambiguous, since row {min(zeros) + 1:,} has '0'; "
            "use 0/1 or -1/1, or filter with logs.sql"
        )
