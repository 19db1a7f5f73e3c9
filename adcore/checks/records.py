"""The record in the store of what the checks found on a day, and of what was accepted."""

from datetime import date, datetime

import numpy as np
from pydantic import BaseModel, Field

from adcore.days.day import Day
from adcore.store.records import Finding, Record, now
from adcore.store.store import Store
from adcore.store.uploading import amend

_CHANGES_IN_THE_DATA = (
    "volume", "partial", "duplicates", "labels", "lift", "empty", "recoded", "calibration", "segment", "constant",
)  # fmt: skip
_SAME_ROWS = 0.01
_STILL_COMING = -1


class Examination(BaseModel):
    findings: list[Finding] = []
    not_checked: list[str] = []
    since: date | None = None
    """The accepted change that its baseline started from."""


class Ruling(BaseModel):
    """Findings that someone accepted, or that the gate held a night for."""

    findings: list[Finding]
    hours: dict[int, tuple[int, int]]
    """The rows and positives of each closed hour. Unlike the content, they outlast a change of features."""
    at: datetime = Field(default_factory=now)
    by: str | None = None

    @classmethod
    def on(cls, day: Day | None, findings: list[Finding], by: str | None = None) -> "Ruling":
        hours = {}
        if day:
            for hour in np.flatnonzero(day.exposure == 1).tolist():
                hours[hour] = day.hourly_rows[hour], _STILL_COMING if day.is_open else day.hourly_positives[hour]
        return cls(findings=findings, hours=hours, by=by)

    def is_about(self, day: Day | None) -> bool:
        """Whether the day still has those rows, and not corrected ones."""
        if not (day and self.hours):
            return True
        then = np.array(list(self.hours.values()))
        current = np.array([day.hourly_rows, day.hourly_positives]).T[list(self.hours)]
        same = np.abs(current - then).sum(axis=0) <= _SAME_ROWS * then.sum(axis=0)
        return bool(np.all(same | (then[0] == _STILL_COMING)))


class DayRecord(Record):
    examinations: dict[str, Examination] = {}
    """By the digest of the day's content."""
    acceptances: list[Ruling] = []
    gate: Ruling | None = None
    """What the gate last found wrong with the day, as a holdout."""

    def accepted(self, day: Day | None) -> list[Finding]:
        return [finding for ruling in self.acceptances if ruling.is_about(day) for finding in ruling.findings]

    def accepted_changes(self, day: Day | None) -> list[Finding]:
        """A new input or a missing file says nothing about how later days will look."""
        return [finding for finding in self.accepted(day) if finding.check in _CHANGES_IN_THE_DATA]


def read_records(store: Store, days: list[date]) -> dict[date, DayRecord]:
    stored = store.backend.list("checks")
    return {day: (_key(day) in stored and store.read(DayRecord, _key(day))) or DayRecord() for day in days}


def write_record(store: Store, day: date, record: DayRecord) -> None:
    """Adds to the stored one, which another run may have changed meanwhile."""

    def merged(stored: DayRecord | None) -> DayRecord | None:
        if stored is None:
            return record
        new = [each for each in record.acceptances if each not in stored.acceptances]
        examinations, gate = stored.examinations | record.examinations, record.gate or stored.gate
        both = DayRecord(examinations=examinations, acceptances=stored.acceptances + new, gate=gate)
        return None if both == stored else both

    amend(store, DayRecord, _key(day), merged)


def _key(day: date) -> str:
    return f"checks/{day}.json"
