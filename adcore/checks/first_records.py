"""Reading `checks/<day>.json`, where the first release kept what it found and what was accepted."""

from collections.abc import Iterable
from datetime import date, datetime
from pathlib import PurePosixPath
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


class FirstRecord(NamedTuple):
    held: list[DataFinding]
    accepts: list[Accept]


def read_first_records(store: Store, days: Iterable[Day]) -> dict[date, FirstRecord]:
    stored, records = store.backend.list("checks"), {}
    for day in days:
        if (key := f"checks/{day.date}.json") in stored and (record := store.read(_Record, key)):
            examination = record.examinations.get(day.content, _Examination())
            accepts = [
                Accept(incident=Incident.opened(day.date, _of_the_day(finding, day)), by=each.by or "", at=each.at)
                for each in record.acceptances
                for finding in each.findings
                if each.is_about(day) and finding.check not in _NOT_ABOUT_ROWS
            ]
            records[day.date] = FirstRecord([_of_the_day(each, day) for each in examination.findings], accepts)
    return records


def first_sound_days(store: Store, before: date, most: int) -> list[date]:
    """Return the latest days before this one on which nothing was found, newest first."""
    days: list[date] = []
    for key in sorted((key for key in store.backend.list("checks") if key.endswith(".json")), reverse=True):
        if len(days) < most and (day := date.fromisoformat(PurePosixPath(key).stem)) < before:
            record = store.read(_Record, key) or _Record()
            days += [day] if record.acceptances or any(not e.findings for e in record.examinations.values()) else []
    return days


def _of_the_day(finding: Finding, day: Day) -> DataFinding:
    check = _AS_A_DATA_CHECK.get(finding.check, finding.check)
    return DataFinding(check=check, evidence=finding.evidence, column=finding.column, start=day.start, stop=day.stop)
