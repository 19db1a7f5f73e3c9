"""What a day is made from, and whether a cached copy still stands for it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date

from adcore.days.day import FORMAT, Day, Origin
from adcore.logs.calendar import DAY, Calendar, days_from
from adcore.logs.finding import LogFile
from adcore.logs.log import Log

_LEAST_SHARE_TO_EXTRACT_AGAIN = 0.9
"""Of a cached day's rows, still in the logs. Lower takes in more late rows and corrections, but loses expired ones."""


@dataclass(frozen=True)
class DayPlan:
    day: Day
    """As yet without rows."""
    logs: Log
    own: list[LogFile]
    recent: list[LogFile]
    """Its own files and, where rows have keys, those of the day before."""
    events: Log | None
    event_files: list[LogFile]
    window: int
    lookups: list[LogFile]

    def cached(self, stored: Sequence[Day]) -> Day | None:
        """Return the stored copy that can stand for this day."""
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
            (day for day in stored if self._is_usable(day) and self._is_all_that_is_left(day)),
            key=lambda day: (abs(day.stop - self.day.stop), abs(day.labelled_at - self.day.labelled_at)),
            default=None,
        )

    def outlives_its_files(self, day: Day) -> bool:
        return any(origin.own for origin in set(day.origins) - set(self.day.origins))

    def _is_usable(self, day: Day) -> bool:
        """Open rows are of no use to a night that takes them for closed."""
        return day.labelled_at in (day.stop + self.window, self.day.labelled_at)

    def _is_all_that_is_left(self, day: Day) -> bool:
        """Return whether a copy has many rows that the logs have lost by expiry, and not by correction."""
        lost = [origin for origin in set(day.origins) - set(self.day.origins) if origin.own]
        replaced = [origin for origin in lost if not self._has_expired(origin)]
        # Another day's file may be rewritten without saying anything about this day.
        if replaced and (replaced == lost or any(origin.day in (None, day.date) for origin in replaced)):
            return False
        remaining = sum(self.logs.files[source].days[day.date] for source in self.own)
        return not self.own or (bool(lost) and remaining < _LEAST_SHARE_TO_EXTRACT_AGAIN * day.records_read)

    def _has_expired(self, origin: Origin) -> bool:
        """Retention deletes the oldest files first. Any other file was removed on purpose."""
        logs = [log for log in (self.logs, self.events) if log]
        if not any(log.would_find(origin.partition, origin.day) for log in logs):
            return False
        return not any(
            source.location == origin.location
            or (source.partition == origin.partition and stats.days and stats.first < origin.last)
            for log in logs
            for source, stats in log.files.items()
        )


def plan_day(
    day: date, cutoff: int, now: int, logs: Log, events: Log | None, window: int, lookups: list[LogFile]
) -> DayPlan:
    calendar = Calendar(logs.schema.inputs.timezone)
    start, stop = calendar.start(day), min(calendar.end(day), cutoff)
    labelled_at = min(stop + window, now)
    own = logs.files_with_rows(day, day)
    recent = logs.files_with_rows(day - DAY, day) if logs.schema.key else own
    origins = [*_origins(logs, recent, set(own)), *(Origin.of(source, 0, own=False) for source in lookups)]
    event_files, gaps = [], []
    if events:
        last = calendar.day_of(labelled_at - 1)
        event_files = events.files_with_rows(day, last)
        origins += _origins(events, event_files, ())
        missing = [
            events.span(each)
            for each in days_from(day - DAY, min(last + DAY, events.last_partition))
            if events.lacks_partition(each)
        ]
        gaps = [(first - window, end) for first, end in missing if first - window < stop and end > start]
    absent = sorted(set.intersection(*(set(logs.files[source].absent) for source in own))) if own else []
    record = Day(date=day, start=start, stop=stop, labelled_at=labelled_at, gaps=gaps, origins=origins, absent=absent)
    return DayPlan(record, logs, own, recent, events, event_files, window, lookups)


def _origins(log: Log, sources: Sequence[LogFile], own: Collection[LogFile]) -> list[Origin]:
    return [Origin.of(source, log.files[source].last, own=source in own) for source in sources]
