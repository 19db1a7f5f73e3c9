"""Putting the night's model through the gate."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

from adcore.checks.calibration import check_calibration, find_segments
from adcore.checks.gate import CANDIDATE, CONSTANT, INCUMBENT, REFIT, check_inputs, check_loss, check_refit
from adcore.errors import LogError
from adcore.evaluation.metrics import Point, Ranking, log_loss, measure, paired
from adcore.evaluation.predictions import by_constant, by_model, predict
from adcore.logs.extraction import extract
from adcore.model.model import Model
from adcore.night.incumbent import Incumbent
from adcore.night.split import Split
from adcore.night.tonight import Data, Tonight
from adcore.rows.shard import Shard
from adcore.rows.sums import count, rows_of
from adcore.store.records import Finding, log_day


@dataclass(frozen=True)
class Judgement:
    findings: list[Finding]
    metrics: dict[str, Any]
    curve: list[Point]
    """The refit's, since bidders will use its thresholds."""


def judge(tonight: Tonight, data: Data, rows: Split, candidate: Model, final: Model) -> Judgement:
    """The candidate hasn't seen the holdout, so it is the one judged. The refit must only agree with it."""
    # A constant that could have been published, unlike the holdout's own rate.
    predictors = {CANDIDATE: by_model(candidate), CONSTANT: by_constant(count(rows_of(rows.before_holdout)).rate)}
    holdout = predict(rows_of(rows.holdout), predictors | {REFIT: by_model(final)})
    segments = find_segments(
        tonight.inputs.columns, data.days[-len(rows.holdout) :], data.days[: len(rows.before_holdout)]
    )
    findings = [
        *check_loss(holdout, CANDIDATE, CONSTANT, "constant", "the constant"),
        *check_calibration(holdout, CANDIDATE, predictors[CANDIDATE], rows.before_holdout, segments),
        *check_refit(holdout),
        *new_inputs(tonight, data.incumbent),
    ]
    metrics = asdict(measure(holdout, CANDIDATE))
    metrics["curve"] = [point._asdict() for point in Ranking.of(holdout, CANDIDATE).curve()]
    metrics["against_constant"] = {
        "log_loss": log_loss(holdout, CONSTANT),
        "difference": paired(holdout, CANDIDATE, CONSTANT).interval(),
    }

    unseen = _unseen_by_incumbent(tonight, data, rows)
    if isinstance(unseen, str) or not data.incumbent:
        metrics["against_incumbent"] = {"not_compared": unseen}
    else:
        version = data.incumbent.version
        both = predict(rows_of(unseen), predictors | {INCUMBENT: by_model(data.incumbent.model)})
        findings += check_loss(both, CANDIDATE, INCUMBENT, "incumbent", f"the incumbent {version}")
        difference = paired(both, CANDIDATE, INCUMBENT).interval()
        metrics["against_incumbent"] = {
            "version": version,
            "rows": len(both),
            "log_loss": log_loss(both, INCUMBENT),
            "difference": difference,
        }
    return Judgement(findings, metrics, Ranking.of(holdout, REFIT).curve())


def _unseen_by_incumbent(tonight: Tonight, data: Data, rows: Split) -> list[Shard] | str:
    """The holdout rows later than its training, with its columns; or why there are none."""
    if not (incumbent := data.incumbent):
        return "there is no incumbent"
    shards = rows.holdout
    if not incumbent.can_score(tonight.inputs):
        columns = {*tonight.inputs.columns, *(factor.input for factor in incumbent.model.factors)}
        inputs = replace(tonight.inputs, columns=tuple(sorted(columns, key=lambda column: column.key)))
        dates = [day.date for day in data.days[-len(shards) :]]
        try:
            wider = extract(tonight.config, tonight.date, inputs, (tonight.date - dates[0]).days + 1)
        except LogError as error:
            return f"the logs no longer have the incumbent's inputs: {error}"
        shards = [day.shard for day in wider.days if day.date in dates]
    since = max(incumbent.trained_until, int(rows.holdout[0].times[0]))
    unseen = [later for shard in shards if len(later := shard.between(since, data.cutoff))]
    return unseen or f"the incumbent {incumbent.version} was trained on all of the holdout"


def new_inputs(tonight: Tonight, incumbent: Incumbent | None) -> Iterator[Finding]:
    """A later incumbent's inputs have been accepted, though a pin has kept it from going live."""
    pointer = tonight.store.pointer()
    if pointer and (live := tonight.store.manifest(pointer.version)):
        sent = {column.name for column in live.inputs}
        if incumbent and log_day(incumbent.version) > log_day(pointer.version):
            sent |= set(incumbent.model.inputs.names)
        yield from check_inputs(tonight.inputs.names, sent, pointer.version)
