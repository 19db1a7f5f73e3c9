"""Reading legacy check records: `checks/<day>.json`, where release 0.1.0 stored a day's findings and accepts."""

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

_MAX_COUNT_DIFFERENCE = 0.01
"""The share by which a day's rows and positives may differ from those that an accept was given for.

Higher lets the accept cover corrected logs; lower voids it for a few late rows.
"""
_STILL_COMING = -1
"""Stored in place of a count that wasn't final when the accept was given."""
_AS_A_DATA_CHECK: dict[Check, Check] = {"calibration": "labels", "constant": "labels", "segment": "recoded"}
"""The data check that stands for each of the gate's checks in a legacy record.

Accepting such a finding declared a lasting change: overall, or in the effects of a column.
"""
_NOT_ABOUT_ROWS = ("incumbent", "refit", "inputs", "events")
"""The checks whose legacy accepts say nothing of whether rows are sound."""


class _CheckResult(BaseModel):
    """The findings that a legacy record has for one content of a day's logs."""

    findings: list[Finding] = []


class _LegacyAccept(BaseModel):
    """A legacy accept: the accepted findings, and the day's rows and positives by hour at the time."""

    findings: list[Finding]
    hours: dict[int, tuple[int, int]]
    at: datetime
    by: str | None = None

    def is_about(self, day: Day) -> bool:
        """Return whether the day still has the rows and positives that were accepted, and not corrected logs."""
        if not self.hours:
            return True
        accepted = np.array(list(self.hours.values()))
        current = np.array([day.hourly_rows, day.hourly_positives]).T[list(self.hours)]
        same = np.abs(current - accepted).sum(axis=0) <= _MAX_COUNT_DIFFERENCE * accepted.sum(axis=0)
        return bool(np.all(same | (accepted[0] == _STILL_COMING)))


class _Record(Record):
    """The content of a legacy `checks/<day>.json`."""

    remedy = "delete the file, and accept again whatever had been accepted on that day"

    examinations: dict[str, _CheckResult] = {}
    """The findings, by the digest of the day's content."""
    acceptances: list[_LegacyAccept] = []

    @property
    def was_learned(self) -> bool:
        """Whether models learned from the day, because it was accepted or had no findings."""
        return bool(self.acceptances) or any(not examination.findings for examination in self.examinations.values())


class LegacyRecord(NamedTuple):
    """A day's legacy record, as data findings and accepts. `held` has the findings that held its night."""

    held: list[DataFinding]
    accepts: list[Accept]


def read_legacy_records(store: Store, days: Iterable[Day]) -> dict[date, LegacyRecord]:
    """Return the legacy record of each of these days that has one in the store, by date."""
    stored, records = store.dates_in("checks"), {}
    for day in days:
        if day.date in stored and (record := store.read(_Record, f"checks/{day.date}.json")):
            examination = record.examinations.get(day.earlier_content or day.content, _CheckResult())
            accepts = [
                Accept(
                    incident=Incident.from_first_finding(day.date, _whole_day_finding(finding, day)),
                    by=acceptance.by or "",
                    at=acceptance.at,
                )
                for acceptance in record.acceptances
                for finding in acceptance.findings
                if acceptance.is_about(day) and finding.check not in _NOT_ABOUT_ROWS
            ]
            records[day.date] = LegacyRecord(
                [_whole_day_finding(finding, day) for finding in examination.findings], accepts
            )
    return records


def legacy_sound_days(store: Store, before: date, max_days: int) -> list[date]:
    """Return the latest days before `before` that a legacy record shows as clean or accepted, newest first."""
    earlier = (day for day in reversed(store.dates_in("checks")) if day < before)
    records = ((day, store.read(_Record, f"checks/{day}.json") or _Record()) for day in earlier)
    return list(islice((day for day, record in records if record.was_learned), max_days))


def _whole_day_finding(finding: Finding, day: Day) -> DataFinding:
    """Convert a legacy finding to a data finding that covers the whole day."""
    check = _AS_A_DATA_CHECK.get(finding.check, finding.check)
    return DataFinding(check=check, evidence=finding.evidence, column=finding.column, start=day.start, stop=day.stop)
