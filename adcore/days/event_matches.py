"""Counting how many of a day's events match a logged row, to show whether the join on keys works."""

from datetime import date
from typing import NamedTuple

from adcore.days.drafts import draft_folder
from adcore.days.key_search import KeySearch, search_keys
from adcore.days.plan import Events
from adcore.logs.cache import FileCache
from adcore.logs.calendar import DAY, Calendar
from adcore.logs.database import load_query
from adcore.logs.log import Log
from adcore.rows.workers import Cluster, run_jobs


class EventMatches(NamedTuple):
    """The numbers of keys with an event on the night's day: inside their row's window, outside it, or with no row."""

    counted: int
    outside_window: int
    without_row: int


def match_events(
    cluster: Cluster | None, cache: FileCache, logs: Log, events: Log, night: date, window: int
) -> EventMatches | None:
    """Count the keys of the night's events by whether they match a row, or return None without rows or events.

    Rows are sought as far back as three windows and a day. `window` is in microseconds.
    """
    calendar = Calendar(logs.schema.inputs.timezone)
    row_files = logs.files_with_rows(calendar.day_of(calendar.start(night) - 3 * window) - DAY, night)
    if not row_files or not (event_files := events.files_with_rows(night, night)):
        return None
    logs = logs.subset(row_files)
    tonight = Events(events.subset(event_files), event_files, (calendar.start(night), calendar.end(night)))
    first, last = min(stats.first for stats in logs.files.values()), max(stats.last for stats in logs.files.values())
    with draft_folder(cluster, cache) as folder:
        search = KeySearch(logs, row_files, (first, last + 1), tonight, wants_repeats=False, folder=folder)
        [define] = search_keys(cluster, [search])

        def count() -> EventMatches:
            with folder.database(calendar.timezone, event_files[0].location) as cursor:
                define(cursor, "logged", row_files)
                tonight.create_table(cursor)
                return EventMatches(*cursor.execute(load_query("event_matches"), {"window": window}).fetchall()[0])

        [matches] = run_jobs(cluster, [(night.toordinal(), count)])
    return matches
