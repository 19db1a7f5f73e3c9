"""Planning a day: which files and times it is made from, and whether a cached copy can be used instead."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date

from adcore.days.day import FORMAT, Day, Origin
from adcore.logs.calendar import DAY, Calendar, days_from
from adcore.logs.finding import LogFile
from adcore.logs.log import Log

_MIN_SHARE_TO_EXTRACT_AGAIN = 0.9
"""The share of a cached day's rows that must still be in the logs for the day to be extracted again.

Lower takes in more late rows and corrections, but loses expired rows. Higher does the reverse.
"""


@dataclass(frozen=True)
class DayPlan:
    """The files and times from which one day would be extracted tonight."""

    day: Day
    """The day's record, with its times and origins but as yet no rows or counts."""
    logs: Log
    own: list[LogFile]
    """The log files that have rows on the day."""
    recent: list[LogFile]
    """The day's own files and, where rows have keys, the files of the day before."""
    events: Log | None
    event_files: list[LogFile]
    window: int
    """The label window, in microseconds."""
    lookups: list[LogFile]

    def cached(self, stored: Sequence[Day]) -> Day | None:
        """Return the cached copy to use in place of extracting the day, or None.

        A copy serves if it was made from the planned files and times, apart from files that have since expired. Failing
        that, a copy serves if much of the day has expired from the logs.
        """
        current = set(self.day.origins)
        for day in stored if self.own else ():
            lost = set(day.origins) - current
            same_times = (day.stop, day.labelled_at) == (self.day.stop, self.day.labelled_at)
            # An empty events file is no origin, but its arrival closes a gap.
            same = same_times and set(day.gaps) <= set(self.day.gaps)
            same &= day.format == FORMAT or bool(lost)
            if same and current <= set(day.origins) and all(map(self._has_expired, lost)):
                return day
        return min(
            (day for day in stored if self._has_usable_labels(day) and self._has_many_expired_rows(day)),
            key=lambda day: (abs(day.stop - self.day.stop), abs(day.labelled_at - self.day.labelled_at)),
            default=None,
        )

    def has_lost_files(self, day: Day) -> bool:
        """Return whether a cached copy has rows from a log file that has since gone or changed."""
        return any(origin.own for origin in set(day.origins) - set(self.day.origins))

    def _has_usable_labels(self, day: Day) -> bool:
        """Return whether a cached copy's labels are complete, or were taken at the same time as the plan's.

        Open rows are of no use to a night that takes them for closed.
        """
        return day.labelled_at in (day.stop + self.window, self.day.labelled_at)

    def _has_many_expired_rows(self, day: Day) -> bool:
        """Return whether a copy has many rows that the logs have lost by expiry, and not by correction."""
        lost = [origin for origin in set(day.origins) - set(self.day.origins) if origin.own]
        replaced = [origin for origin in lost if not self._has_expired(origin)]
        # Another day's file may be rewritten without saying anything about this day.
        if replaced and (replaced == lost or any(origin.day in (None, day.date) for origin in replaced)):
            return False
        remaining = sum(self.logs.files[log_file].days[day.date] for log_file in self.own)
        return not self.own or (bool(lost) and remaining < _MIN_SHARE_TO_EXTRACT_AGAIN * day.records_read)

    def _has_expired(self, origin: Origin) -> bool:
        """Return whether a file that a cached day came from seems to have been deleted for its age.

        Retention deletes the oldest files first. Any other file was removed on purpose.
        """
        logs = [log for log in (self.logs, self.events) if log]
        if not any(log.would_find(origin.partition, origin.day) for log in logs):
            return False
        return not any(
            log_file.location == origin.location
            or (log_file.partition == origin.partition and stats.days and stats.first < origin.last)
            for log in logs
            for log_file, stats in log.files.items()
        )


def plan_day(
    day: date, cutoff: int, now: int, logs: Log, events: Log | None, window: int, lookups: list[LogFile]
) -> DayPlan:
    """Work out a day's time span, log and event files, and gaps from missing events, without reading any rows.

    Rows count up to the instant `cutoff`, and events up to the instant `now`.
    """
    calendar = Calendar(logs.schema.inputs.timezone)
    start, stop = calendar.start(day), min(calendar.end(day), cutoff)
    labelled_at = min(stop + window, now)
    own = logs.files_with_rows(day, day)
    recent = logs.files_with_rows(day - DAY, day) if logs.schema.key else own
    origins = [*_origins(logs, recent, set(own)), *(Origin.of(log_file, 0, own=False) for log_file in lookups)]
    event_files, gaps = [], []
    if events:
        last = calendar.day_of(labelled_at - 1)
        event_files = events.files_with_rows(day, last)
        origins += _origins(events, event_files, ())
        missing = [
            events.span(event_day)
            for event_day in days_from(day - DAY, min(last + DAY, events.last_partition))
            if events.lacks_partition(event_day)
        ]
        gaps = [(first - window, end) for first, end in missing if first - window < stop and end > start]
    absent = sorted(set.intersection(*(set(logs.files[log_file].absent) for log_file in own))) if own else []
    record = Day(date=day, start=start, stop=stop, labelled_at=labelled_at, gaps=gaps, origins=origins, absent=absent)
    return DayPlan(record, logs, own, recent, events, event_files, window, lookups)


def _origins(log: Log, log_files: Sequence[LogFile], own: Collection[LogFile]) -> list[Origin]:
    """Return the origin of each of these files, marking the files in `own` as having rows of the day."""
    return [Origin.of(log_file, log.files[log_file].last, own=log_file in own) for log_file in log_files]
