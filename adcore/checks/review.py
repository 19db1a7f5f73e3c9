"""Going through a night's days in order, each against the good ones before it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date

import numpy as np

from adcore.checks.examiner import LEAST_BASELINE, Examiner
from adcore.checks.records import DayRecord, Examination
from adcore.days.day import Day
from adcore.days.extraction import Extraction
from adcore.logs.calendar import DAY_LENGTH, Calendar
from adcore.store.records import Finding

_MOST_BASELINE, _MOST_HINDSIGHT = 14, 7
_STRAY_SHARE = 0.05
_MISSING = Examination(findings=[Finding(check="missing", evidence="missing day: its logs have no rows")])


@dataclass
class Review:
    good: list[Day] = field(default_factory=list)
    broken: dict[date, list[Finding]] = field(default_factory=dict)
    holding: dict[date, list[Finding]] = field(default_factory=dict)
    """The broken days that are new tonight."""
    not_checked: list[str] = field(default_factory=list)


@dataclass
class _Era:
    """The good days since the logs began, or since an accepted change."""

    since: date | None = None
    baseline: list[Day] = field(default_factory=list)
    unchecked: list[Day] = field(default_factory=list)


def review(extraction: Extraction, records: dict[date, DayRecord], examiner: Examiner, calendar: Calendar) -> Review:
    """Adds what it finds to the records."""
    result, eras = Review(), [_Era()]
    days, full = {day.date: day for day in extraction.days}, _full_days(extraction.days, calendar)
    leaks = [each for record in records.values() for each in record.acceptances if _leaks(each.findings)]
    for when in (when for when in extraction.dates if when >= extraction.days[0].date):
        record, day = records[when], days.get(when)
        last_good = result.good[-1] if result.good else None
        examination = _examined(day, record, last_good, eras[-1], examiner, extraction.dates[0]) if day else _MISSING
        findings, accepted = list(examination.findings), record.accepted(day)
        for ruling in leaks if _leaks(findings) else ():
            accepted += _leaks(ruling.findings)
            if not _leaks(record.accepted(day)):  # passed on, so that it outlasts the day that it was given on
                record.acceptances.append(ruling.model_copy(update={"findings": _leaks(ruling.findings), "hours": {}}))
        new = is_new(when, extraction.cutoff, calendar)
        if not new and record.gate and record.gate.is_about(day):
            findings += record.gate.findings
        findings = [finding for finding in findings if not any(map(finding.is_like, accepted))]
        if new:
            result.not_checked += examination.not_checked
            result.holding |= {when: findings} if findings else {}
        if findings:
            result.broken[when] = findings
        elif day and day.rows:
            result.good.append(day)
            if record.accepted_changes(day):
                eras.append(_Era(when))
            elif examination.not_checked:
                eras[-1].unchecked.append(day)
            eras[-1].baseline += [day] if when in full else []
    for era in eras:
        _look_back(era, examiner, result)
    return result


def is_new(day: date, cutoff: int, calendar: Calendar) -> bool:
    """Whether tonight is the first night to see the day, or most of it."""
    return calendar.end(day) > cutoff - DAY_LENGTH // 2


def _examined(
    day: Day, record: DayRecord, last_good: Day | None, era: _Era, examiner: Examiner, first: date
) -> Examination:
    """A verdict stands while its grounds do, since its baseline may have left the window by now."""
    if known := record.examinations.get(day.content):
        same_era = known.since == era.since or (not era.since and (known.since or first) < first)
        if same_era and not (known.not_checked and len(era.baseline) >= LEAST_BASELINE):
            return known
    fresh = examiner.examine(day, last_good, era.baseline[-_MOST_BASELINE:])
    record.examinations[day.content] = fresh.model_copy(update={"since": era.since})
    return fresh


def _look_back(era: _Era, examiner: Examiner, result: Review) -> None:
    """Days that had too little past are held against the later ones, for the faults that would mislead a model."""
    later = [day for day in era.baseline if day not in era.unchecked][:_MOST_HINDSIGHT]
    for day in era.unchecked if len(later) >= LEAST_BASELINE else ():
        if findings := examiner.examine_labels(day, later):
            result.good.remove(day)
            result.broken[day.date] = findings


def _leaks(findings: list[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.check == "leak"]


def _full_days(days: Sequence[Day], calendar: Calendar) -> set[date]:
    """Before logging really began there may be stray rows, and it seldom began at midnight."""
    usual = np.median([day.rows for day in days[-3:]])
    days = days[int(np.argmax([day.rows >= _STRAY_SHARE * usual for day in days])) :]
    first, *second = (int(np.argmax(np.array(day.hourly_rows) > 0)) for day in days[:2])
    days = days[1:] if first > min(second, default=0) else days
    return {day.date for day in days if not day.gaps and day.stop == calendar.end(day.date)}
