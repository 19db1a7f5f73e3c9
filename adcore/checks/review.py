"""Are these rows sound? Go through the days in order, and judge each by the sound ones before it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from adcore.checks.data.first_days import FirstDays, check_first_days
from adcore.checks.history import DayTotals, History
from adcore.checks.incidents import Change, Incident
from adcore.checks.legacy import LegacyRecord
from adcore.checks.rulings import Rulings
from adcore.checks.scope import Scope
from adcore.checks.tracking import IncidentTracker
from adcore.days.day import Day
from adcore.days.extraction import Extraction
from adcore.features.inputs import Inputs
from adcore.logs.calendar import Calendar

_OPENING_MATTERS_FOR = 60
"""Days. After that the first ones are in no baseline."""


@dataclass(frozen=True)
class Review:
    findings: list[Incident]
    """Each incident that isn't accepted, once for each of its findings, oldest first."""
    open_ids: set[str]
    accepted: list[Incident]
    changes: list[Change]
    unchecked: list[date]

    @property
    def incidents(self) -> list[Incident]:
        """Each as it last stood."""
        latest = {each.id: each for each in self.findings}
        return [each.model_copy(update={"is_open": each.id in self.open_ids}) for each in latest.values()]

    @property
    def scopes(self) -> list[Scope]:
        """The rows that are left out."""
        return [each.finding.scope for each in self.findings]


def review(
    extraction: Extraction,
    inputs: Inputs,
    window: int,
    history: History,
    rulings: Rulings,
    legacy: Mapping[date, LegacyRecord],
) -> Review:
    """Judge the extraction's days, and add their records to the history. `window` is the label's."""
    calendar, days = Calendar(inputs.timezone), {day.date: day for day in extraction.days}
    opening = _opening(days, extraction.dates, history, calendar)
    declared = [each for each in (*opening.incidents, *rulings.rollbacks) if each.since < extraction.cutoff]
    standing = [each for each in declared if not rulings.accept_of(each.finding)]
    tracker = IncidentTracker(
        inputs, window, history, rulings, legacy, opening, [each.finding.scope for each in standing]
    )

    first, records = min([*days, *history.dates()]), []
    for when in (when for when in extraction.dates if when >= first):
        record = history.get(when)
        # A day whose logs have gone since it was checked stands as it was.
        if when in days or not (record and record.totals.rows) or when == extraction.dates[-1]:
            record = tracker.record(days.get(when) or _without_logs(when, extraction.cutoff, calendar))
            history.add(record)
        records.append(record)

    in_window = [each for each in standing if each.finding.stop > records[0].totals.start]
    findings = dict.fromkeys([*(each for record in records for each in record.incidents), *in_window])
    return Review(
        findings=sorted(findings, key=lambda each: each.finding.start),
        open_ids={each.id for each in records[-1].incidents if each.is_open},
        accepted=[
            *(each for record in records for each in record.accepted),
            *(each for each in declared if each not in standing),
        ],
        changes=records[-1].changes,
        unchecked=[record.totals.date for record in records if record.totals.rows and not record.had_baseline],
    )


def _opening(days: Mapping[date, Day], dates: Sequence[date], history: History, calendar: Calendar) -> FirstDays:
    recorded = [each for each in history.dates() if each <= dates[-1] and each not in days]
    if len(recorded) > _OPENING_MATTERS_FOR:
        return FirstDays()
    totals = [record.totals for record in map(history.get, recorded) if record]
    totals += [DayTotals.of(day, calendar) for day in days.values()]
    return check_first_days(sorted(totals, key=lambda each: each.date))


def _without_logs(day: date, cutoff: int, calendar: Calendar) -> Day:
    stop = min(calendar.end(day), cutoff)
    return Day(date=day, start=calendar.start(day), stop=stop, labelled_at=stop, gaps=[], origins=[], absent=[])
