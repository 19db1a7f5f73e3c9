"""The store's record of each day that was checked. The baseline and the open incidents are read from these."""

import datetime
from collections.abc import Collection, Iterable, Iterator

from pydantic import BaseModel

from adcore.checks.incidents import Change, Incident
from adcore.checks.profile import Profile
from adcore.checks.scope import Scope, time_covered
from adcore.config.schema import Config
from adcore.days.day import Day
from adcore.files import digest
from adcore.logs.calendar import MICROSECOND, Calendar
from adcore.store.records import FORMAT_VERSION, Record
from adcore.store.store import Store


class DayTotals(BaseModel, frozen=True):
    """A day as it was logged, whatever the checks made of it."""

    date: datetime.date
    start: int
    stop: int
    labelled_at: int
    rows: int = 0
    positives: int = 0
    negatives: float = 0
    """In traffic."""
    first_hour: int = 0
    is_whole: bool = False
    """Whether it has all of its hours, and all of their events."""

    @classmethod
    def of(cls, day: Day, calendar: Calendar) -> "DayTotals":
        return cls(
            date=day.date,
            start=day.start,
            stop=day.stop,
            labelled_at=day.labelled_at,
            rows=day.rows,
            positives=day.positives,
            negatives=sum(day.hourly_negatives),
            first_hour=next((hour for hour, rows in enumerate(day.hourly_rows) if rows), 0),
            is_whole=bool(day.rows) and not (day.gaps or day.is_open) and day.stop == calendar.end(day.date),
        )


class DayRecord(Record):
    """What the checks found on a day, and how things stood at its end."""

    remedy = "delete the file; the next night checks the day again if it is still in the window"

    format_version: int = FORMAT_VERSION
    totals: DayTotals
    fingerprint: str
    """A digest of all that it depends on: the day's rows, the rulings, and the record of the day before."""
    had_baseline: bool = False
    incidents: list[Incident] = []
    """Those that showed on this day, or stayed open through it."""
    accepted: list[Incident] = []
    changes: list[Change] = []
    """Every one so far."""
    profile: Profile | None = None
    """Of its sound rows, if it can be part of a baseline."""


class History:
    """The records of one label, read when they are first needed. Those that a run makes stay here until it saves."""

    def __init__(self, store: Store, config: Config) -> None:
        label = config.label
        self._store, self._folder = store, f"days/{digest(label.column, label.window // MICROSECOND)}"
        self._dates = set(store.dates_in(self._folder)) - set(config.train.exclude)
        self._records: dict[datetime.date, DayRecord | None] = {}
        self._unsaved: list[DayRecord] = []

    def dates(self) -> list[datetime.date]:
        return sorted(self._dates)

    def get(self, day: datetime.date) -> DayRecord | None:
        if day in self._dates and day not in self._records:
            self._records[day] = self._store.read(DayRecord, f"{self._folder}/{day}.json")
        return self._records.get(day)

    def before(self, day: datetime.date) -> Iterator[DayRecord]:
        """Yield the earlier records, newest first."""
        return filter(None, (self.get(each) for each in reversed(self.dates()) if each < day))

    def sound_days(
        self, before: datetime.date, scopes: Iterable[Scope], accepted: Collection[str]
    ) -> Iterator[Profile]:
        """Yield the profiles of earlier days, newest first.

        Passed over are those that the scopes mostly cover, that a later finding reaches back to, and that were sound
        only by an accept that is no longer among the `accepted` incidents.
        """
        scopes = list(scopes)
        for record in self.before(before):
            scopes += [each.finding.scope for each in record.incidents]
            relied_on = {each.id for each in record.accepted} | {
                each.incident for each in record.changes if not each.ended
            }
            in_doubt = time_covered(scopes, record.totals.start, record.totals.stop) >= 0.5
            if record.profile and not in_doubt and relied_on.issubset(accepted):
                yield record.profile

    def add(self, record: DayRecord) -> None:
        stored, day = self.get(record.totals.date), record.totals.date
        self._dates.add(day)
        self._records[day] = record
        # A backfill sees less of its newest days than later nights did.
        if record is not stored and not (stored and stored.totals.labelled_at > record.totals.labelled_at):
            self._unsaved.append(record)

    def save(self) -> None:
        """Write the new records. Each follows from the logs and the rulings alone, so of two writers either may win."""
        for record in self._unsaved:
            self._store.backend.put(f"{self._folder}/{record.totals.date}.json", record.encoded())
