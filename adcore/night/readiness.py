"""Deciding how far a scheduled hourly update reads: up to the last hour that the logs have in full.

Times are instants. Hours are counted from the start of their day, as in `FileStats.hours`.
"""

from collections import Counter
from datetime import datetime, timedelta

from adcore.config.schema import Config
from adcore.days.extraction import scan
from adcore.logs.calendar import DAY, DAY_LENGTH, HOUR_LENGTH, MICROSECOND, MINUTE_LENGTH, Calendar, instant
from adcore.logs.log import Log
from adcore.night.predecessors import first_readable, why_no_update
from adcore.night.schedule import log_time_at
from adcore.store.records import LogTime
from adcore.store.store import Store

_WAIT_FOR_EVENTS = timedelta(hours=1)
"""How long events are waited for. Longer is slower to notice that tracking has died; shorter flags late files."""
_MIN_SHARE_OF_USUAL = 0.6
"""The share of its rows of the day before that an hour needs to count as complete, with no later rows to show it.

Higher makes a quiet hour wait for the next; lower takes some of an hour's files for all of them.
"""
_STRAY_SHARE = 0.02
"""The share of an hour's usual rows that later hours must have. Lower trusts a wrong clock; higher waits longer."""
_MAX_GAPS = 5
"""By how many mean gaps between its rows an hour's last row may fall short of its end, besides one minute.

More take a file that is still growing for complete; fewer make small logs wait for the next hour.
"""


def due_update(config: Config, scheduled: datetime) -> LogTime | str:
    """Return the log time that an hourly update scheduled for this time reads up to, or why it has nothing to do."""
    calendar, store, now = Calendar(config.logs.timezone), Store.of(config), instant(scheduled)
    pointer, today = store.last_pointer(), calendar.day_of(now)
    parents = (
        first_readable(store, names) for names in ([pointer.version] if pointer else [], store.trusted_before(today))
    )
    if all(reason := why_no_update(config, parent, today) for parent in parents):
        return f"updates wait for the next night, since {reason}"

    wait, window = config.schedule.wait // MICROSECOND, config.label.window // MICROSECOND
    logs, events = scan(config, calendar.day_of(now - wait) - DAY, today)
    closed = _complete_until(events, calendar, now, min(wait, _WAIT_FOR_EVENTS // MICROSECOND)) if events else now
    cutoff = min(_complete_until(logs, calendar, now, wait), _hour_of(calendar, closed - window))
    time = log_time_at(calendar, cutoff + window)
    if pointer and time < LogTime.of(pointer.version):
        return f"the logs have no complete hour that is new to {pointer.version}"
    return time


def _complete_until(log: Log, calendar: Calendar, now: int, patience: int) -> int:
    """Return the end of the latest hour that is over and complete, or that has been waited for long enough."""
    rows = sum((Counter(stats.hours) for stats in log.files.values()), Counter[int]())
    end = _hour_of(calendar, now)
    while end > now - patience:
        hour = _hour_of(calendar, end - 1)
        usual, later = rows[hour - DAY_LENGTH], sum(count for start, count in rows.items() if end <= start <= now)
        last = max((stats.last for stats in log.files.values() if hour in stats.hours), default=0)
        reaches_its_end = last >= end - MINUTE_LENGTH - _MAX_GAPS * HOUR_LENGTH / max(rows[hour], 1)
        if later > _STRAY_SHARE * usual or (reaches_its_end and rows[hour] >= _MIN_SHARE_OF_USUAL * usual):
            break
        end = hour
    return end


def _hour_of(calendar: Calendar, at: int) -> int:
    """Return the start of the hour in which an instant falls."""
    return at - (at - calendar.start(calendar.day_of(at))) % HOUR_LENGTH
