"""Going through a night's days in order, each against the good ones before it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date

import numpy as np

from adcore.checks.columns import check_column, check_leak, check_presence
from adcore.checks.labels import check_lift, check_rate
from adcore.checks.records import DayRecord, Examination
from adcore.checks.traffic import check_traffic
from adcore.features.factors import TimePart
from adcore.features.inputs import Inputs
from adcore.features.levels import Feature
from adcore.logs.calendar import DAY_LENGTH, Calendar
from adcore.logs.day import Day
from adcore.logs.extraction import Extraction
from adcore.model.design import Design
from adcore.model.factoring import learn_factors
from adcore.model.fit import FIRST_L2, ROUGH, fit
from adcore.model.model import Model, model_of
from adcore.rows.sums import rows_of, thinned
from adcore.store.records import Finding

LEAST_BASELINE = 3
_MOST_BASELINE = 14
_STAND_IN_ROWS, _STAND_IN_DAYS, _STAND_IN_BITS = 40_000, 3, 22


@dataclass
class Review:
    records: dict[date, DayRecord]
    good: list[Day] = field(default_factory=list)
    broken: dict[date, list[Finding]] = field(default_factory=dict)
    holding: dict[date, list[Finding]] = field(default_factory=dict)
    """The broken days that are new tonight."""
    not_checked: list[str] = field(default_factory=list)


class Examiner:
    def __init__(self, inputs: Inputs, time_parts: Iterable[TimePart], last_good: Model | None) -> None:
        self._inputs, self._time_parts, self._model = inputs, time_parts, last_good
        self._calendar = Calendar(inputs.timezone)

    def examine(self, day: Day, earlier: Sequence[Day], baseline: Sequence[Day]) -> Examination:
        columns = [column for column in self._inputs.columns if column.kind != "time"]
        findings = [*check_presence(day, earlier), *(f for column in columns for f in check_leak(column, day))]
        if len(baseline) < LEAST_BASELINE:
            reason = f"{day.date}: not checked against the past, which takes {LEAST_BASELINE} earlier full days"
            return Examination(findings=findings, not_checked=[reason])
        findings += check_traffic(day, baseline, self._calendar)
        if day.rows:
            for column in (column for column in columns if column.name not in day.absent):
                findings += check_column(column, self._inputs, day, baseline)
            if any(check_rate(day, baseline, self._calendar)):
                findings += self._unexplained(lambda model: check_rate(day, baseline, self._calendar, model), baseline)
            findings += self._unexplained(lambda model: check_lift(day, model), baseline)
        return Examination(findings=findings)

    def _unexplained(self, check: Callable[[Model], Iterator[Finding]], baseline: Sequence[Day]) -> list[Finding]:
        """An alarm stands only if a model of the latest good days raises it too: the last may just be old."""
        if self._model and not any(check(self._model)):
            return []
        shards = [thinned(day.shard, _STAND_IN_ROWS) for day in baseline[-_STAND_IN_DAYS:]]
        rows = rows_of(shards)
        factors = learn_factors(self._inputs, self._time_parts, rows)
        l2: dict[Feature, float] = {(factor.name,): FIRST_L2 for factor in factors}
        design = Design(rows, factors, self._inputs.timezone, _STAND_IN_BITS)
        self._model = model_of(self._inputs, factors, l2, fit(design, l2, tolerance=10 * ROUGH, l2_rounds=1).weights)
        return list(check(self._model))


def review(extraction: Extraction, records: dict[date, DayRecord], examiner: Examiner, calendar: Calendar) -> Review:
    """A day that has a record for its content keeps its verdict: its baseline may have left the window since."""
    result = Review(records)
    days = {day.date: day for day in extraction.days}
    lasting = [finding for record in records.values() for finding in record.accepted if finding.check == "leak"]
    baseline: list[Day] = []
    for when in (when for when in extraction.dates if when >= extraction.days[0].date):
        record, day = records[when], days.get(when)
        if day is None:
            examination = Examination(
                findings=[Finding(check="missing", evidence="missing day: its logs have no rows")]
            )
        else:
            if day.content not in record.examinations:
                record.examinations[day.content] = examiner.examine(day, result.good, baseline[-_MOST_BASELINE:])
            examination = record.examinations[day.content]
        findings = [f for f in examination.findings if not any(map(f.is_like, record.accepted + lasting))]
        if _is_new(when, extraction.cutoff, calendar):
            result.not_checked += examination.not_checked
            result.holding |= {when: findings} if findings else {}
        if findings:
            result.broken[when] = findings
        elif day and day.rows:
            result.good.append(day)
            baseline = [] if record.acceptances else baseline
            baseline += [day] if _is_full(day, extraction.days, calendar) else []
    return result


def _is_new(day: date, cutoff: int, calendar: Calendar) -> bool:
    """Whether tonight is the first night to see the day, or most of it."""
    return calendar.end(day) > cutoff - DAY_LENGTH // 2


def _is_full(day: Day, days: Sequence[Day], calendar: Calendar) -> bool:
    """Logging seldom begins at midnight, so the first day counts only if it starts as early as the next."""
    if day.gaps or day.stop < calendar.end(day.date):
        return False
    first, *second = (int(np.argmax(np.array(each.hourly_rows) > 0)) for each in days[:2])
    return day is not days[0] or first <= min(second, default=0)
