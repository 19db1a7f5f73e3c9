"""All the data checks on one day."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from adcore.checks.columns import check_column, check_leak, check_presence
from adcore.checks.labels import check_lift, check_rate
from adcore.checks.records import Examination
from adcore.checks.traffic import check_traffic
from adcore.features.factors import TimePart
from adcore.features.inputs import Inputs
from adcore.features.levels import Feature
from adcore.logs.calendar import Calendar
from adcore.logs.day import Day
from adcore.model.design import Design
from adcore.model.factoring import learn_factors
from adcore.model.fit import FIRST_L2, ROUGH, fit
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
        return findings + self._unexplained(lambda model: check_lift(day, model), baseline)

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
