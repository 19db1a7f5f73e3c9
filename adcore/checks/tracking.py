"""Tracking incidents from one day to the next: what becomes of each of a day's findings.

    The finding                                   Its rows are    And
    repeats a change that the baseline lacks yet  used
    was accepted                                  used            it is a change, if it lasts to the day's end
    is the data going back to before a change     used            that change ends
    carries on one of the day before              left out        it joins that incident
    is none of these                              left out        it opens an incident

A day's record follows from its rows, the rulings and the record before it. It is worked out again whenever one of
those has changed, and otherwise read from the store.

A day is in progress while an hourly update has only its first hours. What those show is less sure than a whole day.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial

import numpy as np

from adcore.checks.baseline import LONG_CHANGE, Baseline
from adcore.checks.data.first_days import FirstDays
from adcore.checks.data.pipeline import level_scopes, run_data_checks
from adcore.checks.data.rates import MAX_STEP_RATIO, RETURN_RATIO
from adcore.checks.history import DayRecord, DayTotals, History
from adcore.checks.incidents import COLUMN_CHECKS, RATE_CHECKS, Accept, Change, DataFinding, Incident
from adcore.checks.legacy import LegacyRecord
from adcore.checks.profile import DayRows
from adcore.checks.rulings import Rulings
from adcore.checks.scope import Scope
from adcore.days.day import Day
from adcore.features.inputs import Input, Inputs
from adcore.files import digest
from adcore.logs.calendar import DAY_LENGTH, HOUR_LENGTH, Calendar

_CHECKS_VERSION = 1
"""The version of the data checks. Raising it has the days in the window checked again."""
_MAX_DORMANT_TIME = 7 * DAY_LENGTH
"""How long a level must be gone for its incident to close.

Shorter forgets the fault of a paused campaign; longer goes on warning of a campaign that has ended.
"""
_POSITIVES_TO_CLEAR = 1000
"""The positives that a day in progress needs to show that a fault in a column or in the lift is over.

Fewer may be too few to show the fault, which is then learned; more delay the first update after it.
"""
_EARLY_HOURS = 12 * HOUR_LENGTH
"""How long a day in progress may have too few rows to show a fault, or none at all.

Longer delays the first update after a fault; shorter learns a fault that goes on, and flags quiet nights.
"""


@dataclass(frozen=True)
class IncidentTracker:
    """The builder of day records: it runs the data checks on a day, and links the findings to earlier incidents."""

    inputs: Inputs
    label_window: int
    """In microseconds."""
    history: History
    rulings: Rulings
    legacy: Mapping[date, LegacyRecord]
    first_days: FirstDays
    declared: Sequence[Scope]
    """The scopes of the incidents that no day's checks found: rollbacks, and a broken start."""
    by_the_hour: bool = False
    """Whether the run is an hourly update."""

    def record(self, day: Day) -> DayRecord:
        """Return the day's stored check result, or check the day again if its rows, rulings or past have changed."""
        previous, totals = next(self.history.before(day.date), None), DayTotals.of(day, Calendar(self.inputs.timezone))
        # A rollback may have withdrawn an accept since the earlier record was made.
        changes = [
            change for change in (previous.changes if previous else []) if change.incident in self.rulings.accepted
        ]
        fingerprint = digest(
            _CHECKS_VERSION,
            [day.content, totals.model_dump(mode="json"), self.label_window],
            [previous and previous.fingerprint, [change.incident for change in changes]],
            [day.date >= self.first_days.began, day.date > self.first_days.provisional_until],
            [list(scope) for scope in self.declared if scope.start < day.stop],
            sorted({accept.incident.model_dump_json() for accept in self.rulings.accepts if _may_cover(accept, day)}),
            *filter(None, [day.multiple_positives]),  # the day's content has every label as 0 or 1
            *filter(None, [self._is_in_progress(day) and "in progress"]),
        )
        if (stored := self.history.get(day.date)) and stored.fingerprint == fingerprint:
            return stored
        baseline = Baseline(partial(self.history.sound_days, day.date, self.declared, self.rulings.accepted), changes)
        return self._check_day(
            DayRows(day, self.inputs), baseline, previous, DayRecord(totals=totals, fingerprint=fingerprint)
        )

    def _is_in_progress(self, day: Day) -> bool:
        """Return whether the day is in progress."""
        return self.by_the_hour and day.stop < Calendar(self.inputs.timezone).end(day.date)

    def _is_early(self, day: Day) -> bool:
        """Return whether the day is in progress, and in its early hours."""
        return self.by_the_hour and day.stop - day.start < _EARLY_HOURS

    def _check_day(self, rows: DayRows, baseline: Baseline, previous: DayRecord | None, record: DayRecord) -> DayRecord:
        """Run the data checks on a day, and return `record` with its incidents, accepts, changes and profile filled in.

        Each finding is handled as the table in the module's docstring says.
        """
        day, earlier = rows.day, {incident.id: incident for incident in previous.incidents} if previous else {}
        had_baseline = day.date > self.first_days.provisional_until and bool(baseline.latest)
        visible = [incident for incident in earlier.values() if _can_show(incident.finding, rows)]
        ongoing, in_progress = [incident.finding for incident in visible if incident.is_open], self._is_in_progress(day)
        findings = self._findings(rows, baseline if had_baseline else None, ongoing)
        if self._is_early(day) and day.positives < _POSITIVES_TO_CLEAR:
            findings += _carried_over(ongoing, findings, day)

        incidents, accepted = list[Incident](), list[Incident]()
        for finding in sorted(findings, key=lambda finding: finding.start):
            reaches_the_end = finding.stop == day.stop
            if _repeats_new_change(finding, baseline, in_progress):
                continue
            if shown := self._accepted_incident(finding, previous):
                accepted.append(shown)
                baseline = _with_change_added(baseline, shown, finding) if reaches_the_end else baseline
            elif reaches_the_end and (returned := _with_change_ended(finding, rows, baseline)):
                baseline = returned
            elif incident := _incident_continued_by(finding, incidents, visible):
                incidents.append(incident.continued(finding, reaches_the_end))
            else:
                incidents.append(Incident.from_first_finding(day.date, finding, reaches_the_end))

        faults = [incident.finding for incident in incidents]
        is_sound = (
            record.totals.is_whole and day.date >= self.first_days.began and all(f.level is not None for f in faults)
        )
        profile = rows.without(level_scopes(faults)).profile if is_sound else None
        dormant = [incident for incident in earlier.values() if incident not in visible and _stays_open(incident, day)]
        return record.model_copy(
            update={
                "had_baseline": had_baseline,
                "incidents": [*dormant, *incidents],
                "accepted": accepted,
                "changes": list(baseline.changes),
                "profile": profile if profile and profile.negatives else None,
            }
        )

    def _accepted_incident(self, finding: DataFinding, previous: DayRecord | None) -> Incident | None:
        """Return the accepted incident that covers a finding, or None.

        An accepted incident of a few hours covers the same hours on the next day too.
        """
        if accept := self.rulings.accept_of(finding):
            return accept.incident
        daily = (incident for incident in (previous.accepted if previous else []) if not incident.is_open)
        return next(
            (past for past in daily if past.id in self.rulings.accepted and past.finding.recurs_in(finding)), None
        )

    def _findings(self, rows: DayRows, baseline: Baseline | None, ongoing: Sequence[DataFinding]) -> list[DataFinding]:
        """Return the day's findings: those of the data checks and of its legacy record, or that it is missing."""
        day = rows.day
        if not day.content:
            if self._is_early(day) and not (baseline and run_data_checks(rows, baseline)):
                return []
            evidence = "missing day: its logs have no rows"
            return [DataFinding(check="missing", evidence=evidence, start=day.start, stop=day.stop)]
        findings = [self._extend_by_label_window(finding) for finding in run_data_checks(rows, baseline, ongoing)]
        if legacy := self.legacy.get(day.date):
            # What was accepted stays a change. What was held stays so where its baseline is gone.
            ruled = [accept.incident.finding for accept in legacy.accepts] + ([] if baseline else legacy.held)
            ruled = list({finding.subject: finding for finding in ruled}.values())
            findings = ruled + [finding for finding in findings if not any(_overrules(old, finding) for old in ruled)]
        return findings

    def _extend_by_label_window(self, finding: DataFinding) -> DataFinding:
        """Return the finding with its scope extended back by the label's window, if it is a fall in a rate.

        Events that go missing belong to rows of up to a window earlier.
        """
        if finding.check not in RATE_CHECKS or finding.is_a_rise or not self.label_window:
            return finding
        return finding.model_copy(update={"reaches_back_to": finding.scope.start - self.label_window})


def _may_cover(accept: Accept, day: Day) -> bool:
    """Return whether the accept could apply to a finding on this day."""
    shown = accept.incident
    return shown.finding.needs_no_baseline or (shown.since < day.stop and day.start < shown.finding.stop)


def _overrules(ruled: DataFinding, found: DataFinding) -> bool:
    """Return whether a legacy record's finding replaces a new finding, by having the same subject or column."""
    return ruled.subject == found.subject or (ruled.column is not None and ruled.column == found.column)


def _can_show(finding: DataFinding, rows: DayRows) -> bool:
    """Return whether the day has the rows that would show whether a finding's fault goes on."""
    if not rows.day.rows:
        return finding.check == "missing"
    if finding.level is None:
        return True
    column = Input(finding.column or "", "category")
    return (
        column in rows.columns and rows.day.tables[column.name].indices_of(np.array([finding.level], np.uint32))[0] >= 0
    )


def _stays_open(incident: Incident, day: Day) -> bool:
    """Return whether an incident stays open through a day that has no rows to test it on.

    It closes once its level has been gone for a week.
    """
    return incident.is_open and not (day.rows and day.stop - incident.finding.stop >= _MAX_DORMANT_TIME)


def _incident_continued_by(
    finding: DataFinding, todays: Sequence[Incident], earlier: Sequence[Incident]
) -> Incident | None:
    """Return the incident of the same kind that a finding continues, or None.

    That is one of today's, an open one, or one of yesterday's at the same hours.
    """
    going_on = (incident for incident in earlier if incident.is_open or incident.finding.recurs_in(finding))
    return next(
        (incident for incident in (*reversed(todays), *going_on) if incident.finding.kind == finding.kind), None
    )


def _carried_over(ongoing: Sequence[DataFinding], found: Sequence[DataFinding], day: Day) -> list[DataFinding]:
    """Return, for a day so far, the ongoing findings that take many rows to show and that haven't shown again yet."""
    subjects = {finding.subject for finding in found}
    return [
        finding.model_copy(update={"start": day.start, "stop": day.stop})
        for finding in ongoing
        if finding.check in (*COLUMN_CHECKS, "lift") and finding.subject not in subjects
    ]


def _repeats_new_change(finding: DataFinding, baseline: Baseline, in_progress: bool) -> bool:
    """Return whether the finding only repeats an accepted change, of which the baseline has no whole day yet."""
    is_alike = finding.could_be if in_progress else finding.resembles
    lasting = (change for change in baseline.changes if not change.ended and is_alike(change.finding))
    return any(not baseline.has_followed(change) for change in lasting)


def _with_change_added(baseline: Baseline, accepted: Incident, finding: DataFinding) -> Baseline:
    """Return the baseline with an accepted finding added as a change.

    It is returned unchanged for a `missing` or a `counts` finding, and for a leak that is already one of its changes.
    """
    known = finding.needs_no_baseline and any(change.finding.subject == finding.subject for change in baseline.changes)
    if known or finding.check in ("missing", "counts"):
        return baseline
    # As its day goes on, a finding's start wavers. Each new start would be a new change, and take a full training.
    if finding.stop > accepted.finding.stop > max(finding.start, finding.stop - DAY_LENGTH) and accepted.is_open:
        finding = finding.model_copy(update={"start": accepted.finding.start})
    return baseline.with_changes([*baseline.changes, Change(incident=accepted.id, finding=finding)])


def _with_change_ended(finding: DataFinding, rows: DayRows, baseline: Baseline) -> Baseline | None:
    """Return the baseline with an accepted change ended, if the finding is only the data going back; else None."""
    changes = list(baseline.changes)
    for index, change in reversed(list(enumerate(changes))):
        if change.finding.subject == finding.subject and not change.ended:
            changes[index] = change.model_copy(update={"ended": finding.start})
            earlier = baseline.with_changes(list(changes))
            if _may_end(change, finding) and not any(
                (remaining.subject, remaining.stop) == (finding.subject, finding.stop)
                for remaining in run_data_checks(rows, earlier)
            ):
                return earlier
    return None


def _may_end(change: Change, finding: DataFinding) -> bool:
    """Return whether a finding could be a change's end: a rate must not overshoot its value from before the change.

    A fall long after the change began is likelier a new fault.
    """
    if finding.check not in RATE_CHECKS or not change.finding.usual:
        return True
    if not finding.is_a_rise and finding.start - change.finding.start > LONG_CHANGE:
        return False
    overshoot = np.log((finding.measured or 1e-12) / change.finding.usual) * (1 if finding.is_a_rise else -1)
    # Two standard errors allow for chance.
    return bool(overshoot <= np.log(RETURN_RATIO if finding.level is None else MAX_STEP_RATIO) + 2 * finding.error)
