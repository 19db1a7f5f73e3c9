"""From one day to the next: what becomes of each finding.

    The finding                                   Its rows are    And
    repeats a change that the baseline lacks yet  used
    was accepted                                  used            it is a change, if it lasts to the day's end
    is the data going back to before a change     used            that change ends
    carries on one of the day before              left out        it joins that incident
    is none of these                              left out        it opens an incident

A day's record follows from its rows, the rulings and the record before it. It is worked out again whenever one of
those has changed, and otherwise read from the store.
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
from adcore.checks.incidents import RATE_CHECKS, Accept, Change, DataFinding, Incident
from adcore.checks.legacy import LegacyRecord
from adcore.checks.profile import DayRows
from adcore.checks.rulings import Rulings
from adcore.checks.scope import Scope
from adcore.days.day import Day
from adcore.features.inputs import Input, Inputs
from adcore.files import digest
from adcore.logs.calendar import DAY_LENGTH, Calendar

_CHECKS_VERSION = 1
"""Raising it has the days in the window judged again."""
_WITHOUT_TRAFFIC = 7 * DAY_LENGTH
"""A level's incident closes when the level has been gone for this long."""


@dataclass(frozen=True)
class IncidentTracker:
    inputs: Inputs
    window: int
    history: History
    rulings: Rulings
    legacy: Mapping[date, LegacyRecord]
    opening: FirstDays
    declared: Sequence[Scope]
    """Of the incidents that no day's checks found."""

    def record(self, day: Day) -> DayRecord:
        """Return the day's stored record, or a new one if anything that it follows from has changed."""
        previous, totals = next(self.history.before(day.date), None), DayTotals.of(day, Calendar(self.inputs.timezone))
        # A rollback may have withdrawn an accept since the earlier record was made.
        changes = [each for each in (previous.changes if previous else []) if each.incident in self.rulings.accepted]
        fingerprint = digest(
            _CHECKS_VERSION,
            [day.content, totals.model_dump(mode="json"), self.window],
            [previous and previous.fingerprint, [each.incident for each in changes]],
            [day.date >= self.opening.began, day.date > self.opening.provisional_until],
            [list(scope) for scope in self.declared if scope.start < day.stop],
            sorted({e.incident.model_dump_json() for e in self.rulings.accepts if _may_cover(e, day)}),
            *filter(None, [day.multiple_positives]),  # the day's content has every label as 0 or 1
        )
        if (stored := self.history.get(day.date)) and stored.fingerprint == fingerprint:
            return stored
        baseline = Baseline(partial(self.history.sound_days, day.date, self.declared, self.rulings.accepted), changes)
        return self._judged(
            DayRows(day, self.inputs), baseline, previous, DayRecord(totals=totals, fingerprint=fingerprint)
        )

    def _judged(self, rows: DayRows, baseline: Baseline, previous: DayRecord | None, record: DayRecord) -> DayRecord:
        """Return the record filled in: examine the day, and settle each finding as the table above says."""
        day, earlier = rows.day, {each.id: each for each in previous.incidents} if previous else {}
        had_baseline = day.date > self.opening.provisional_until and bool(baseline.latest)
        visible = [each for each in earlier.values() if _can_show(each.finding, rows)]
        ongoing = [each.finding for each in visible if each.is_open]

        incidents, accepted = list[Incident](), list[Incident]()
        for finding in sorted(self._findings(rows, baseline if had_baseline else None, ongoing), key=lambda f: f.start):
            reaches_the_end = finding.stop == day.stop
            if _is_being_followed(finding, baseline):
                continue
            if shown := self._accepted_as(finding, previous):
                accepted.append(shown)
                baseline = _following(baseline, shown, finding) if reaches_the_end else baseline
            elif reaches_the_end and (returned := _returned(finding, rows, baseline)):
                baseline = returned
            elif incident := _carried_on(finding, incidents, visible):
                incidents.append(incident.continued(finding, reaches_the_end))
            else:
                incidents.append(Incident.opened(day.date, finding, reaches_the_end))

        faults = [each.finding for each in incidents]
        is_sound = (
            record.totals.is_whole and day.date >= self.opening.began and all(f.level is not None for f in faults)
        )
        profile = rows.without(level_scopes(faults)).profile if is_sound else None
        dormant = [each for each in earlier.values() if each not in visible and _stays_open(each, day)]
        return record.model_copy(
            update={
                "had_baseline": had_baseline,
                "incidents": [*dormant, *incidents],
                "accepted": accepted,
                "changes": list(baseline.changes),
                "profile": profile if profile and profile.negatives else None,
            }
        )

    def _accepted_as(self, finding: DataFinding, previous: DayRecord | None) -> Incident | None:
        """Return the accepted incident that covers a finding. One of a few hours covers those on the next day too."""
        if accept := self.rulings.accept_of(finding):
            return accept.incident
        daily = (each for each in (previous.accepted if previous else []) if not each.is_open)
        return next((e for e in daily if e.id in self.rulings.accepted and e.finding.recurs_in(finding)), None)

    def _findings(self, rows: DayRows, baseline: Baseline | None, ongoing: Sequence[DataFinding]) -> list[DataFinding]:
        day = rows.day
        if not day.content:
            evidence = "missing day: its logs have no rows"
            return [DataFinding(check="missing", evidence=evidence, start=day.start, stop=day.stop)]
        findings = [self._reaching_back(each) for each in run_data_checks(rows, baseline, ongoing)]
        if legacy := self.legacy.get(day.date):
            # What was accepted stays a change. What was held stays so where its baseline is gone.
            ruled = [each.incident.finding for each in legacy.accepts] + ([] if baseline else legacy.held)
            ruled = list({each.subject: each for each in ruled}.values())
            findings = ruled + [each for each in findings if not any(_overrules(old, each) for old in ruled)]
        return findings

    def _reaching_back(self, finding: DataFinding) -> DataFinding:
        """Events that go missing belong to rows of up to a window earlier."""
        if finding.check not in RATE_CHECKS or finding.is_a_rise or not self.window:
            return finding
        return finding.model_copy(update={"reaches_back_to": finding.scope.start - self.window})


def _may_cover(accept: Accept, day: Day) -> bool:
    shown = accept.incident
    return shown.finding.is_of_the_log_itself or (shown.since < day.stop and day.start < shown.finding.stop)


def _overrules(ruled: DataFinding, found: DataFinding) -> bool:
    return ruled.subject == found.subject or (ruled.column is not None and ruled.column == found.column)


def _can_show(finding: DataFinding, rows: DayRows) -> bool:
    """Whether the day has the rows that would show if a finding goes on."""
    if not rows.day.rows:
        return finding.check == "missing"
    if finding.level is None:
        return True
    column = Input(finding.column or "", "category")
    return (
        column in rows.columns and rows.day.tables[column.name].indices_of(np.array([finding.level], np.uint32))[0] >= 0
    )


def _stays_open(incident: Incident, day: Day) -> bool:
    """For an incident that the day can't show."""
    return incident.is_open and not (day.rows and day.stop - incident.finding.stop >= _WITHOUT_TRAFFIC)


def _carried_on(finding: DataFinding, todays: Sequence[Incident], earlier: Sequence[Incident]) -> Incident | None:
    """Return the incident that a finding belongs to: one of today's, an open one, or yesterday's at this hour."""
    going_on = (each for each in earlier if each.is_open or each.finding.recurs_in(finding))
    return next((each for each in (*reversed(todays), *going_on) if each.finding.kind == finding.kind), None)


def _is_being_followed(finding: DataFinding, baseline: Baseline) -> bool:
    """Whether it only repeats an accepted change, of which the baseline has no whole day yet."""
    lasting = (each for each in baseline.changes if not each.ended and finding.resembles(each.finding))
    return any(not baseline.has_followed(each) for each in lasting)


def _following(baseline: Baseline, accepted: Incident, finding: DataFinding) -> Baseline:
    """Return the baseline as an accepted finding moves it."""
    known = finding.is_of_the_log_itself and any(each.finding.subject == finding.subject for each in baseline.changes)
    if known or finding.check in ("missing", "counts"):
        return baseline
    return baseline.with_changes([*baseline.changes, Change(incident=accepted.id, finding=finding)])


def _returned(finding: DataFinding, rows: DayRows, baseline: Baseline) -> Baseline | None:
    """Return the baseline from before an accepted change, if the finding is only the data going back to it."""
    changes = list(baseline.changes)
    for index, change in reversed(list(enumerate(changes))):
        if change.finding.subject == finding.subject and not change.ended:
            changes[index] = change.model_copy(update={"ended": finding.start})
            earlier = baseline.with_changes(list(changes))
            if _may_end(change, finding) and not any(
                (each.subject, each.stop) == (finding.subject, finding.stop) for each in run_data_checks(rows, earlier)
            ):
                return earlier
    return None


def _may_end(change: Change, finding: DataFinding) -> bool:
    """Whether a rate stops at the one from before a change. A fall long after is likelier a new fault."""
    if finding.check not in RATE_CHECKS or not change.finding.usual:
        return True
    if not finding.is_a_rise and finding.start - change.finding.start > LONG_CHANGE:
        return False
    overshoot = np.log((finding.measured or 1e-12) / change.finding.usual) * (1 if finding.is_a_rise else -1)
    return bool(overshoot <= np.log(RETURN_RATIO if finding.level is None else MAX_STEP_RATIO) + 2 * finding.error)
