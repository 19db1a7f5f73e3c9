"""Planning a day: which files and times it is made from, and whether a cached copy can be used instead."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import NamedTuple

from adcore.days.day import FORMAT, Day, Origin
from adcore.logs.calendar import DAY, Calendar, Span, days_from
from adcore.logs.database import Connection, load_query
from adcore.logs.finding import LogFile
from adcore.logs.log import Log

_MAX_IGNORED_EVENTS = 0.02
"""The late events, as a share of a cached day's positives, that are passed over to keep its expired rows or events.

Higher loses positives; lower lets a few late events cost the day those rows.
"""


class Events(NamedTuple):
    """The events in some files that lie within a span of time."""

    log: Log
    files: Sequence[LogFile]
    span: Span

    def create_table(self, cursor: Connection) -> None:
        """Create the table `events`, of their distinct keys and times."""
        self.log.define(cursor, "logged_events", self.files)
        cursor.execute(load_query("events"), {"start": self.span[0], "stop": self.span[1]})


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

    @property
    def day_events(self) -> Events | None:
        """Return the events that may label the day's rows, or None if no file has any."""
        span = self.day.start, self.day.labelled_at
        return Events(self.events, self.event_files, span) if self.events and self.event_files else None

    def for_reading(self) -> "DayPlan":
        """Return the plan without the other days' files. It is smaller to send, but can't tell what has expired."""
        return replace(
            self, logs=self.logs.subset(self.recent), events=self.events and self.events.subset(self.event_files)
        )

    def cached(self, stored: Sequence[Day]) -> Day | None:
        """Return the cached copy to use in place of extracting the day, or None.

        A copy serves if it was made from the planned files and times, apart from files that have since expired. Failing
        that, a copy serves if expiry has left the logs with no more of the day than the copy has.
        """
        current = set(self.day.origins)
        for day in stored if self.own else ():
            lost = set(day.origins) - current
            same_times = (day.stop, day.labelled_at) == (self.day.stop, self.day.labelled_at)
            # An empty events file is no origin, but its arrival closes a gap.
            same = same_times and set(day.gaps) <= set(self.allowing_for_expired_events([day]).day.gaps)
            # A copy in an older format is extracted again, unless some of its files have expired.
            same &= day.format == FORMAT or bool(lost)
            if same and current <= set(day.origins) and all(map(self._has_expired, lost)):
                return day
        return min(
            (day for day in stored if self._has_usable_labels(day) and self._should_keep_expired_copy(day)),
            key=lambda day: (abs(day.stop - self.day.stop), abs(day.labelled_at - self.day.labelled_at)),
            default=None,
        )

    def allowing_for_expired_events(self, stored: Sequence[Day]) -> "DayPlan":
        """Return the plan with a gap up to the last event that a cached copy had and that has since expired.

        Without it, extracting the day again would make negatives of those events' rows. The files stay among the day's
        origins, so that later nights know of them too.
        """
        lost = {origin for day in stored for origin in day.origins} - set(self.day.origins)
        gone = (origin for origin in lost if self._is_of_events(origin) and self._has_expired(origin))
        if not (expired := sorted(gone, key=lambda origin: (origin.last, origin.location))):
            return self
        gaps = [*self.day.gaps, (self.day.start, expired[-1].last + 1)]
        origins = [*self.day.origins, *(origin for origin in expired if not origin.own)]
        return replace(self, day=self.day.model_copy(update={"gaps": gaps, "origins": origins}))

    def has_lost_files(self, day: Day) -> bool:
        """Return whether a cached copy has rows from a log file that has since gone or changed."""
        return any(origin.own for origin in set(day.origins) - set(self.day.origins))

    def _has_usable_labels(self, day: Day) -> bool:
        """Return whether a cached copy's labels are complete, or were taken at the same time as the plan's.

        A copy labelled before its window closed has false negatives, which only such a plan corrects for.
        """
        return day.labelled_at in (day.stop + self.window, self.day.labelled_at)

    def _is_of_events(self, origin: Origin) -> bool:
        """Return whether a file that a cached day came from may have had events for the day's rows."""
        return bool(
            self.events and self.events.would_find(origin.partition, origin.day) and origin.last >= self.day.start
        )

    def _should_keep_expired_copy(self, day: Day) -> bool:
        """Return whether a copy has files that have expired, and the logs neither correct it nor add much to it."""
        lost = [o for o in set(day.origins) - set(self.day.origins) if o.own or (self.own and self._is_of_events(o))]
        changed = [origin for origin in lost if not self._has_expired(origin)]
        # Another day's log file may be rewritten without saying anything about this day.
        is_corrected = any(not origin.own or origin.day in (None, day.date) for origin in changed)
        if is_corrected or (changed == lost and bool(self.own or lost)):
            return False
        if not self.own:
            return True
        known, gaps = {origin.location for origin in day.origins}, self.allowing_for_expired_events([day]).day.gaps
        late = [log_file for log_file in self.event_files if log_file.location not in known]
        late_events = _rows_between(self.events, late, day.start, self.day.labelled_at) if self.events else 0
        usable_rows = _rows_between(self.logs, self.own, day.start, self.day.stop, gaps)
        cached_rows = day.records_read - day.rows_after_stop - day.rows_in_gaps
        return not usable_rows or (usable_rows <= cached_rows and late_events <= _MAX_IGNORED_EVENTS * day.positives)

    def _has_expired(self, origin: Origin) -> bool:
        """Return whether a file that a cached copy came from seems to have been deleted for its age.

        Retention deletes the oldest files first. If older rows remain, the file was removed or replaced on purpose.
        """
        logs = [log for log in (self.logs, self.events) if log and log.would_find(origin.partition, origin.day)]
        return bool(logs) and not any(
            origin.location in log.locations or log.keeps_older_rows(origin.partition, origin.day, origin.last)
            for log in logs
        )


def _rows_between(
    log: Log, log_files: Sequence[LogFile], start: int, stop: int, gaps: Sequence[tuple[int, int]] = ()
) -> int:
    """Return the files' number of rows in the hours that begin between two instants, and in no gap."""
    return sum(
        rows
        for log_file in log_files
        for hour, rows in log.files[log_file].hours.items()
        if start <= hour < stop and not any(first <= hour < end for first, end in gaps)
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
