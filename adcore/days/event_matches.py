"""Counting how many of a day's events match a logged row, to show whether the join on keys works."""

from datetime import date
from typing import NamedTuple

from adcore.logs.cache import FileCache
from adcore.logs.calendar import DAY, Calendar
from adcore.logs.database import load_query, translate_errors
from adcore.logs.log import Log


class EventMatches(NamedTuple):
    """The numbers of keys with an event on the night's day: inside their row's window, outside it, or with no row."""

    counted: int
    outside_window: int
    without_row: int


def match_events(cache: FileCache, logs: Log, events: Log, night: date, window: int) -> EventMatches | None:
    """Count the keys of the night's events by whether they match a row, or return None without rows or events.

    Rows are sought as far back as three windows and a day. `window` is in microseconds.
    """
    calendar = Calendar(logs.schema.inputs.timezone)
    row_files = logs.files_with_rows(calendar.day_of(calendar.start(night) - 3 * window) - DAY, night)
    if not row_files or not (event_files := events.files_with_rows(night, night)):
        return None
    with translate_errors(event_files[0].location), cache.database(calendar.timezone) as cursor:
        events.define(cursor, "logged_events", event_files)
        logs.define(cursor, "logged", row_files)
        cursor.execute(load_query("events"), {"start": calendar.start(night), "stop": calendar.end(night)})
        return EventMatches(*cursor.execute(load_query("event_matches"), {"window": window}).fetchall()[0])
