"""The store's record of each day that was checked. The baseline and the open incidents are read from these records."""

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
    """A day's time span and its counts of rows and labels as logged, including the rows of incidents."""

    date: datetime.date
    start: int
    stop: int
    labelled_at: int
    rows: int = 0
    positives: int = 0
    negatives: float = 0
    """The negatives in traffic, that is, before subsampling."""
    first_hour: int = 0
    """The first hour of the day that has rows."""
    is_whole: bool = False
    """Whether the day has all of its hours, and all of their events."""

    @classmethod
    def of(cls, day: Day, calendar: Calendar) -> "DayTotals":
        """Return the totals of an extracted day."""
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
    """A day's stored check result: what the data checks found, and the incidents and changes at the day's end."""

    remedy = "delete the file; the next night checks the day again if it is still in the window"

    format_version: int = FORMAT_VERSION
    totals: DayTotals
    fingerprint: str
    """A digest of all that the record depends on: the day's rows, the rulings, and the previous day's record."""
    had_baseline: bool = False
    incidents: list[Incident] = []
    """The incidents that showed on this day, or stayed open through it."""
    accepted: list[Incident] = []
    """The accepted incidents that cover findings of this day."""
    changes: list[Change] = []
    """Every change up to the end of this day."""
    profile: Profile | None = None
    """The profile of the day's sound rows, or None if the day can't be in a baseline."""


class History:
    """The day records of one label definition, each read from the store when it is first needed.

    Records that a run adds stay in memory until `save`.
    """

    def __init__(self, store: Store, config: Config) -> None:
        label = config.label
        self._store, self._folder = store, f"days/{digest(label.column, label.window // MICROSECOND)}"
        self._dates = set(store.dates_in(self._folder)) - set(config.train.exclude)
        self._records: dict[datetime.date, DayRecord | None] = {}
        self._unsaved: list[DayRecord] = []

    def dates(self) -> list[datetime.date]:
        """Return the dates that have a record, oldest first."""
        return sorted(self._dates)

    def get(self, day: datetime.date) -> DayRecord | None:
        """Return the day's record, or None if the day has none."""
        if day in self._dates and day not in self._records:
            self._records[day] = self._store.read(DayRecord, f"{self._folder}/{day}.json")
        return self._records.get(day)

    def before(self, day: datetime.date) -> Iterator[DayRecord]:
        """Yield the records of the days before `day`, newest first."""
        return filter(None, (self.get(earlier) for earlier in reversed(self.dates()) if earlier < day))

    def profiles_before(self, day: datetime.date) -> Iterator[Profile]:
        """Yield the profiles of the days before `day` that have one, newest first."""
        return filter(None, (record.profile for record in self.before(day)))

    def sound_days(
        self, before: datetime.date, scopes: Iterable[Scope], accepted: Collection[str]
    ) -> Iterator[Profile]:
        """Yield the profiles of the sound days before `before`, newest first.

        A day is skipped if `scopes` and the recorded incidents, which may reach back from later days, cover half of it;
        or if it was sound only by an accept whose incident id is no longer in `accepted`.
        """
        scopes = list(scopes)
        for record in self.before(before):
            scopes += [incident.finding.scope for incident in record.incidents]
            relied_on = {incident.id for incident in record.accepted} | {
                change.incident for change in record.changes if not change.ended
            }
            in_doubt = time_covered(scopes, record.totals.start, record.totals.stop) >= 0.5
            if record.profile and not in_doubt and relied_on.issubset(accepted):
                yield record.profile

    def add(self, record: DayRecord) -> None:
        """Put a day's record in the history, and queue it for `save` unless the stored record has later labels."""
        stored, day = self.get(record.totals.date), record.totals.date
        self._dates.add(day)
        self._records[day] = record
        # A backfill sees less of its newest days than later nights did.
        if record is not stored and not (stored and stored.totals.labelled_at > record.totals.labelled_at):
            self._unsaved.append(record)

    def save(self) -> None:
        """Write the queued records to the store.

        Each follows from the logs and the rulings alone, so of two writers either may win.
        """
        for record in self._unsaved:
            self._store.backend.put(f"{self._folder}/{record.totals.date}.json", record.encoded())
