"""What became of a day's events."""

from datetime import date
from typing import NamedTuple

from adcore.logs.cache import FileCache
from adcore.logs.calendar import DAY, Calendar
from adcore.logs.database import load_query, translate_errors
from adcore.logs.log import Log


class EventMatches(NamedTuple):
    """The keys with an event on the night's day."""

    counted: int
    outside_window: int
    without_row: int


def match_events(cache: FileCache, logs: Log, events: Log, night: date, window: int) -> EventMatches | None:
    """Rows are sought as far back as three windows and a day."""
    calendar = Calendar(logs.schema.inputs.timezone)
    rows = logs.files_with_rows(calendar.day_of(calendar.start(night) - 3 * window) - DAY, night)
    if not rows or not (todays := events.files_with_rows(night, night)):
        return None
    with translate_errors(todays[0].location), cache.database(calendar.timezone) as cursor:
        events.define(cursor, "logged_events", todays)
        logs.define(cursor, "logged", rows)
        cursor.execute(load_query("events"), {"start": calendar.start(night), "stop": calendar.end(night)})
        return EventMatches(*cursor.execute(load_query("event_fates"), {"window": window}).fetchall()[0])
