"""The review, which finds the sound rows by checking the days in order, each against the sound days before it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from math import inf

from adcore.checks.data.first_days import FirstDays, check_first_days
from adcore.checks.history import DayTotals, History
from adcore.checks.incidents import Change, Incident
from adcore.checks.legacy import LegacyRecord
from adcore.checks.rulings import Rulings
from adcore.checks.scope import Scope
from adcore.checks.tracking import IncidentTracker
from adcore.days.day import HOURS, Day
from adcore.days.extraction import Extraction
from adcore.features.inputs import Inputs
from adcore.logs.calendar import Calendar

_FIRST_DAYS_HORIZON = 60
"""The number of recorded days after which a log's first days are no longer checked again.

Lower could leave a broken start in a baseline; higher reads more records, for days that no baseline has.
"""


@dataclass(frozen=True)
class Review:
    """The result of the data checks on a run's window: its incidents, accepts and changes."""

    incident_history: list[Incident]
    """Each incident that isn't accepted, once for each of its findings, oldest first."""
    open_ids: set[str]
    """The ids of the incidents that are open at the end of the newest day."""
    accepted: list[Incident]
    changes: list[Change]
    unchecked: list[date]
    """The days that have rows, but had no baseline to be compared with."""

    @property
    def incidents(self) -> list[Incident]:
        """The incidents that aren't accepted, once each, with their latest findings."""
        latest = {incident.id: incident for incident in self.incident_history}
        return [incident.model_copy(update={"is_open": incident.id in self.open_ids}) for incident in latest.values()]

    @property
    def scopes(self) -> list[Scope]:
        """The scopes of all the findings, whose rows are left out of training and of the gate."""
        return [incident.finding.scope for incident in self.incident_history]


def review(
    extraction: Extraction,
    inputs: Inputs,
    label_window: int,
    history: History,
    rulings: Rulings,
    legacy: Mapping[date, LegacyRecord],
) -> Review:
    """Run the data checks on the extraction's days, oldest first, and return the incidents, accepts and changes.

    The days' records are added to `history`, but not saved. `label_window` is in microseconds. The days
    that the extraction skipped stand as they were recorded.
    """
    calendar, days = Calendar(inputs.timezone), {day.date: day for day in extraction.days}
    first_days = _review_first_days(days, extraction.dates, history, rulings, calendar)
    declared = [
        incident for incident in (*first_days.incidents, *rulings.rollbacks) if incident.since < extraction.cutoff
    ]
    unaccepted = [incident for incident in declared if not rulings.accept_of(incident.finding)]
    scopes = [incident.finding.scope for incident in unaccepted]
    tracker = IncidentTracker(inputs, label_window, history, rulings, legacy, first_days, scopes, extraction.is_hourly)

    first, records = min([*days, *history.dates()]), list(filter(None, map(history.get, extraction.skipped)))
    for when in (when for when in extraction.dates if when >= first):
        record = history.get(when)
        # A day whose logs have gone since it was checked stands as it was.
        if when in days or not (record and record.totals.rows) or when == extraction.dates[-1]:
            record = tracker.record(days.get(when) or _empty_day(when, extraction.cutoff, calendar))
            history.add(record)
        records.append(record)

    in_window = [incident for incident in unaccepted if incident.finding.stop > records[0].totals.start]
    findings = dict.fromkeys([*(incident for record in records for incident in record.incidents), *in_window])
    return Review(
        incident_history=sorted(findings, key=lambda incident: incident.finding.start),
        open_ids={incident.id for incident in records[-1].incidents if incident.is_open},
        accepted=[
            *(incident for record in records for incident in record.accepted),
            *(incident for incident in declared if incident not in unaccepted),
        ],
        changes=records[-1].changes,
        unchecked=[record.totals.date for record in records if record.totals.rows and not record.had_baseline],
    )


def _review_first_days(
    days: Mapping[date, Day], dates: Sequence[date], history: History, rulings: Rulings, calendar: Calendar
) -> FirstDays:
    """Check the log's first days, from stored and extracted totals. A log with a long history gets an empty result."""
    recorded = [day for day in history.dates() if day <= dates[-1] and day not in days]
    if len(recorded) > _FIRST_DAYS_HORIZON:
        return FirstDays()
    totals = [record.totals for record in map(history.get, recorded) if record]
    totals += [DayTotals.of(day, calendar) for day in days.values()]
    changes = (
        accept.incident.since
        for accept in rulings.accepts
        if accept.incident.finding.check == "labels" and accept.incident.is_open
    )
    return check_first_days(sorted(totals, key=lambda day: day.date), min(changes, default=inf))


def _empty_day(day: date, cutoff: int, calendar: Calendar) -> Day:
    """Return an empty `Day` for a date that has no logs."""
    start, stop, nothing = calendar.start(day), min(calendar.end(day), cutoff), [0] * HOURS
    return Day(date=day, start=start, stop=stop, labelled_at=stop, gaps=[], origins=[], absent=[], hourly_rows=nothing)
