"""What became of a day's events."""

from datetime import date
from typing import NamedTuple

from adcore.logs.cache import FileCache
from adcore.logs.calendar import DAY, Calendar
from adcore.logs.database import query, reading
from adcore.logs.log import Log


class EventFates(NamedTuple):
    """The keys with an event on the night's day."""

    counted: int
    outside_window: int
    without_row: int


def event_fates(cache: FileCache, logs: Log, events: Log, night: date, window: int) -> EventFates | None:
    """Rows are sought as far back as three windows and a day."""
    calendar = Calendar(logs.roles.inputs.timezone)
    rows = logs.holding(calendar.day_of(calendar.start(night) - 3 * window) - DAY, night)
    if not rows or not (todays := events.holding(night, night)):
        return None
    with reading(todays[0].location), cache.database(calendar.timezone) as cursor:
        events.define(cursor, "logged_events", todays)
        logs.define(cursor, "logged", rows)
        cursor.execute(query("events"), {"start": calendar.start(night), "stop": calendar.end(night)})
        return EventFates(*cursor.execute(query("event_fates"), {"window": window}).fetchall()[0])
