"""All the data checks on one day."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from adcore.checks.columns import check_column, check_leak, check_presence
from adcore.checks.labels import check_lift, check_rate
from adcore.checks.records import Examination
from adcore.checks.traffic import check_traffic
from adcore.days.day import Day
from adcore.features.factors import TimePart
from adcore.features.inputs import Inputs
from adcore.fitting.design import Design
from adcore.fitting.factoring import learn_factors
from adcore.fitting.fit import ROUGH, first_l2, fit
from adcore.logs.calendar import Calendar
from adcore.model.model import Model, model_of
from adcore.rows.cuts import thinned
from adcore.rows.sums import rows_of
from adcore.store.records import Finding

LEAST_BASELINE = 3
_STAND_IN_ROWS, _STAND_IN_DAYS, _STAND_IN_BITS = 40_000, 3, 22


class Examiner:
    def __init__(self, inputs: Inputs, time_parts: Iterable[TimePart], last_good: Model | None) -> None:
        self._inputs, self._time_parts, self._model = inputs, time_parts, last_good
        self._calendar = Calendar(inputs.timezone)

    def examine(self, day: Day, last_good: Day | None, baseline: Sequence[Day]) -> Examination:
        columns = [column for column in self._inputs.columns if column.kind != "time"]
        findings = [finding for column in columns for finding in check_leak(column, day)]
        findings += check_presence(day, last_good) if last_good else []
        if len(baseline) < LEAST_BASELINE:
            reason = f"{day.date}: not checked against the past, which takes {LEAST_BASELINE} earlier full days"
            return Examination(findings=findings, not_checked=[reason])
        findings += check_traffic(day, baseline, self._calendar)
        if day.rows:
            for column in (column for column in columns if column.name not in day.absent):
                findings += check_column(column, self._inputs, day, baseline)
            findings += self.examine_labels(day, baseline)
        return Examination(findings=findings)

    def examine_labels(self, day: Day, baseline: Sequence[Day]) -> list[Finding]:
        def rate(model: Model | None) -> Iterator[Finding]:
            return check_rate(day, baseline, self._calendar, model)

        findings = self._unexplained(rate, baseline) if any(rate(None)) else []
        collapse = self._unexplained(lambda model: check_lift(day, model), baseline)
        # Where a model never finds the lift that it predicts, a good day would raise this alarm too.
        if collapse and any(check_lift(baseline[-1], self._stand_in(baseline[:-1]))):
            return findings
        return findings + collapse

    def _unexplained(self, check: Callable[[Model], Iterator[Finding]], baseline: Sequence[Day]) -> list[Finding]:
        """An alarm stands only if a model of the latest good days raises it too: the last may just be old."""
        if self._model and not any(check(self._model)):
            return []
        self._model = self._stand_in(baseline)
        return list(check(self._model))

    def _stand_in(self, days: Sequence[Day]) -> Model:
        rows = rows_of(thinned(day.shard, _STAND_IN_ROWS) for day in days[-_STAND_IN_DAYS:])
        factors = learn_factors(self._inputs, self._time_parts, rows)
        design = Design(rows, factors, self._inputs.timezone, _STAND_IN_BITS)
        l2 = first_l2(design, [(factor.name,) for factor in factors])
        return model_of(self._inputs, factors, l2, fit(design, l2, tolerance=10 * ROUGH, l2_rounds=1).weights)
