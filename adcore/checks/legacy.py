"""Reading `checks/<day>.json`, where the first release kept what it found and what was accepted."""

from collections.abc import Iterable
from datetime import date, datetime
from itertools import islice
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from adcore.checks.incidents import Accept, DataFinding, Incident
from adcore.days.day import Day
from adcore.store.findings import Check, Finding
from adcore.store.records import Record
from adcore.store.store import Store

_SAME_ROWS, _STILL_COMING = 0.01, -1
_AS_A_DATA_CHECK: dict[Check, Check] = {"calibration": "labels", "constant": "labels", "segment": "recoded"}
"""Accepting one of these from the gate declared a lasting change: overall, or in the effects of a column."""
_NOT_ABOUT_ROWS = ("incumbent", "refit", "inputs", "events")


class _Examination(BaseModel):
    findings: list[Finding] = []


class _Acceptance(BaseModel):
    findings: list[Finding]
    hours: dict[int, tuple[int, int]]
    at: datetime
    by: str | None = None

    def is_about(self, day: Day) -> bool:
        """Whether the day still has the rows and positives that it was given for, and not corrected ones."""
        if not self.hours:
            return True
        then = np.array(list(self.hours.values()))
        current = np.array([day.hourly_rows, day.hourly_positives]).T[list(self.hours)]
        same = np.abs(current - then).sum(axis=0) <= _SAME_ROWS * then.sum(axis=0)
        return bool(np.all(same | (then[0] == _STILL_COMING)))


class _Record(Record):
    remedy = "delete the file, and accept again whatever had been accepted on that day"

    examinations: dict[str, _Examination] = {}
    """By the digest of the day's content."""
    acceptances: list[_Acceptance] = []

    @property
    def was_learned(self) -> bool:
        return bool(self.acceptances) or any(not each.findings for each in self.examinations.values())


class LegacyRecord(NamedTuple):
    held: list[DataFinding]
    accepts: list[Accept]


def read_legacy_records(store: Store, days: Iterable[Day]) -> dict[date, LegacyRecord]:
    stored, records = store.dates_in("checks"), {}
    for day in days:
        if day.date in stored and (record := store.read(_Record, f"checks/{day.date}.json")):
            examination = record.examinations.get(day.earlier_content or day.content, _Examination())
            accepts = [
                Accept(incident=Incident.opened(day.date, _of_the_day(finding, day)), by=each.by or "", at=each.at)
                for each in record.acceptances
                for finding in each.findings
                if each.is_about(day) and finding.check not in _NOT_ABOUT_ROWS
            ]
            records[day.date] = LegacyRecord([_of_the_day(each, day) for each in examination.findings], accepts)
    return records


def legacy_sound_days(store: Store, before: date, most: int) -> list[date]:
    """Return the latest days before this one on which nothing was found, newest first."""
    earlier = (day for day in reversed(store.dates_in("checks")) if day < before)
    records = ((day, store.read(_Record, f"checks/{day}.json") or _Record()) for day in earlier)
    return list(islice((day for day, record in records if record.was_learned), most))


def _of_the_day(finding: Finding, day: Day) -> DataFinding:
    check = _AS_A_DATA_CHECK.get(finding.check, finding.check)
    return DataFinding(check=check, evidence=finding.evidence, column=finding.column, start=day.start, stop=day.stop)
