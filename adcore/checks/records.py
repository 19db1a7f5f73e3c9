"""The record in the store of what the checks found on a day, and of what was accepted."""

from datetime import date, datetime

from pydantic import BaseModel

from adcore.store.records import Finding, Record
from adcore.store.store import Store
from adcore.store.uploading import amend


class Examination(BaseModel):
    findings: list[Finding] = []
    not_checked: list[str] = []


class Acceptance(BaseModel):
    findings: list[Finding]
    at: datetime
    by: str


class DayRecord(Record):
    examinations: dict[str, Examination] = {}
    """By the digest of the day's content."""
    acceptances: list[Acceptance] = []

    @property
    def accepted(self) -> list[Finding]:
        return [finding for acceptance in self.acceptances for finding in acceptance.findings]


def read_records(store: Store, days: list[date]) -> dict[date, DayRecord]:
    stored = store.backend.list("checks")
    return {day: (_key(day) in stored and store.read(DayRecord, _key(day))) or DayRecord() for day in days}


def write_record(store: Store, day: date, record: DayRecord) -> None:
    """Adds to the stored one, which another run may have changed meanwhile."""

    def merged(stored: DayRecord | None) -> DayRecord | None:
        if stored is None:
            return record
        new = [each for each in record.acceptances if each not in stored.acceptances]
        both = DayRecord(examinations=record.examinations | stored.examinations, acceptances=stored.acceptances + new)
        return None if both == stored else both

    amend(store, DayRecord, _key(day), merged)


def _key(day: date) -> str:
    return f"checks/{day}.json"
