"""From one day to the next: which findings open an incident, continue one, are accepted, or end a change.

A day's record follows from its rows, the rulings and the record before it. It is worked out again whenever one of
those has changed, and otherwise read from the store.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial

import numpy as np

from adcore.checks.baseline import Baseline
from adcore.checks.examination import examine, level_scopes
from adcore.checks.first_records import FirstRecord
from adcore.checks.history import DayRecord, History, Totals
from adcore.checks.incidents import Accept, Change, DataFinding, Incident
from adcore.checks.opening import Opening
from adcore.checks.profile import DayRows, Profile
from adcore.checks.rulings import Rulings
from adcore.checks.scope import Scope, time_covered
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
    first_records: Mapping[date, FirstRecord]
    opening: Opening
    declared: Sequence[Scope]
    """Of the incidents that no day's checks found."""

    def record(self, day: Day) -> DayRecord:
        """Return the day's stored record if its grounds still hold, or else a new one."""
        previous, totals = next(self.history.before(day.date), None), Totals.of(day, Calendar(self.inputs.timezone))
        grounds = digest(
            _CHECKS_VERSION,
            [day.content, totals.model_dump(mode="json"), self.window],
            previous and previous.grounds,
            [day.date >= self.opening.began, day.date > self.opening.provisional_until],
            [list(scope) for scope in self.declared if scope.start < day.stop],
            sorted({e.incident.model_dump_json() for e in self.rulings.accepts if _may_cover(e, day)}),
        )
        stored = self.history.get(day.date)
        return stored if stored and stored.grounds == grounds else self._judged(day, totals, previous, grounds)

    def _judged(self, day: Day, totals: Totals, previous: DayRecord | None, grounds: str) -> DayRecord:
        rows, earlier = DayRows(day, self.inputs), previous.incidents if previous else []
        baseline = Baseline(partial(self._sound_days, day.date), previous.changes if previous else [])
        has_baseline = day.date > self.opening.provisional_until and bool(baseline.latest)
        unseen = [each for each in earlier if not _can_show(each.finding, rows)]
        ongoing = {each.finding.subject: each for each in earlier if each not in unseen}

        incidents, accepted = [each for each in unseen if _stays_open(each, day)], []
        for finding in self._findings(rows, baseline if has_baseline else None, list(ongoing.values())):
            lasts = finding.stop == day.stop
            if _is_being_followed(finding, baseline):
                continue
            if accept := self.rulings.accept_of(finding):
                accepted.append(accept.incident)
                baseline = _following(baseline, accept, finding) if lasts else baseline
            elif lasts and (returned := _returned(finding, rows, baseline)):
                baseline = returned
            elif incident := ongoing.get(finding.subject):
                incidents.append(incident.continued(finding, lasts))
            else:
                incidents.append(Incident.opened(day.date, finding, lasts))

        todays = [each.finding for each in incidents if each not in unseen]
        is_sound = totals.is_whole and day.date >= self.opening.began and all(f.level is not None for f in todays)
        profile = rows.without(level_scopes(todays)).profile if is_sound else None
        return DayRecord(
            totals=totals,
            grounds=grounds,
            had_baseline=has_baseline,
            incidents=incidents,
            accepted=accepted,
            changes=list(baseline.changes),
            profile=profile if profile and profile.negatives else None,
        )

    def _findings(self, rows: DayRows, baseline: Baseline | None, ongoing: Sequence[Incident]) -> list[DataFinding]:
        day = rows.day
        if not day.content:
            evidence = "missing day: its logs have no rows"
            return [DataFinding(check="missing", evidence=evidence, start=day.start, stop=day.stop)]
        findings = [self._reaching_back(each) for each in examine(rows, baseline, [each.finding for each in ongoing])]
        if first := self.first_records.get(day.date):
            # What was accepted stays a change. What was held stays so where its baseline is gone.
            ruled = [each.incident.finding for each in first.accepts] + ([] if baseline else first.held)
            ruled = list({each.subject: each for each in ruled}.values())
            findings = ruled + [each for each in findings if not any(_overrules(old, each) for old in ruled)]
        return findings

    def _reaching_back(self, finding: DataFinding) -> DataFinding:
        """Events that go missing belong to rows of up to a window earlier."""
        if (
            finding.check not in ("labels", "level")
            or not self.window
            or (finding.measured or 0) > (finding.usual or 0)
        ):
            return finding
        return finding.model_copy(update={"reaches_back_to": finding.scope.start - self.window})

    def _sound_days(self, before: date) -> Iterator[Profile]:
        """Yield the profiles of earlier days, newest first, but for those that a later finding has reached back to."""
        scopes = list(self.declared)
        for record in self.history.before(before):
            scopes += [each.finding.scope for each in record.incidents]
            if record.profile and time_covered(scopes, record.totals.start, record.totals.stop) < 0.5:
                yield record.profile


def _may_cover(accept: Accept, day: Day) -> bool:
    shown = accept.incident
    return shown.finding.is_of_the_column_itself or (shown.since < day.stop and day.start < shown.finding.stop)


def _overrules(ruled: DataFinding, found: DataFinding) -> bool:
    return ruled.subject == found.subject or (ruled.column is not None and ruled.column == found.column)


def _can_show(finding: DataFinding, rows: DayRows) -> bool:
    """Whether the day has the rows that would show if a finding goes on."""
    if not rows.day.rows:
        return finding.check == "missing"
    if finding.level is None:
        return True
    column = Input(finding.column or "", "category")
    return column in rows.columns and rows.day.tables[column.name].at(np.array([finding.level], np.uint32))[0] >= 0


def _stays_open(incident: Incident, day: Day) -> bool:
    """For an incident that the day can't show."""
    return incident.is_open and not (day.rows and day.stop - incident.finding.stop >= _WITHOUT_TRAFFIC)


def _is_being_followed(finding: DataFinding, baseline: Baseline) -> bool:
    """Whether it only repeats an accepted change, of which the baseline has no whole day yet."""
    lasting = (each for each in baseline.changes if not each.ended and finding.resembles(each.finding))
    return any(not baseline.has_followed(each) for each in lasting)


def _following(baseline: Baseline, accept: Accept, finding: DataFinding) -> Baseline:
    """Return the baseline as an accepted finding moves it."""
    known = finding.is_of_the_column_itself and any(
        each.finding.subject == finding.subject for each in baseline.changes
    )
    if known or finding.check == "missing":
        return baseline
    return baseline.with_changes([*baseline.changes, Change(incident=accept.incident.id, finding=finding)])


def _returned(finding: DataFinding, rows: DayRows, baseline: Baseline) -> Baseline | None:
    """Return the baseline from before an accepted change, if the finding is only the data going back to it."""
    changes = list(baseline.changes)
    for index, change in reversed(list(enumerate(changes))):
        if change.finding.subject == finding.subject and not change.ended:
            changes[index] = change.model_copy(update={"ended": finding.start})
            earlier = baseline.with_changes(list(changes))
            again = [each for each in examine(rows, earlier, []) if each.subject == finding.subject]
            if not any(each.stop == finding.stop for each in again):
                return earlier
    return None
