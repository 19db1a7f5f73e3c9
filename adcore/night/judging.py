"""Putting the night's model through the gate."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from adcore.checks.calibration import check_calibration, find_segments
from adcore.checks.gate import CANDIDATE, CONSTANT, INCUMBENT, REFIT, check_inputs, check_loss, check_refit
from adcore.errors import LogError
from adcore.evaluation.metrics import Point, Ranking, log_loss, measure, paired
from adcore.evaluation.predictions import by_constant, by_model, levelled, predict
from adcore.logs.calendar import HOUR_LENGTH
from adcore.logs.day import Day
from adcore.logs.delays import settled
from adcore.logs.extraction import extract
from adcore.model.model import Model
from adcore.night.split import Split
from adcore.night.tonight import Data, Tonight
from adcore.rows.cuts import count, first_time, rows_before, since
from adcore.rows.shard import Shard
from adcore.rows.sums import rows_of
from adcore.store.records import Finding, log_day

_MOST_OF_A_DAY = 18 * HOUR_LENGTH


@dataclass(frozen=True)
class Judgement:
    findings: list[Finding]
    metrics: dict[str, Any]
    curve: list[Point]
    """The refit's, since bidders will use its thresholds."""


def judge(tonight: Tonight, data: Data, rows: Split, candidate: Model, final: Model) -> Judgement:
    """The candidate hasn't seen the holdout, so it is the one judged. The refit must only agree with it."""
    start, shards = first_time(rows.holdout[0]), [day.shard for day in data.days]
    past = [earlier for shard in shards if len(earlier := shard.slice(0, rows_before(shard, start)))]
    judged = _settled(tonight, rows.holdout, candidate)
    # A constant that could have been published, unlike the holdout's own rate.
    predictors = {CANDIDATE: by_model(candidate), CONSTANT: by_constant(count(rows_of(past or shards)).rate)}
    holdout = predict(rows_of(judged), predictors | {REFIT: by_model(final)})
    days = [day for day in data.days if day.stop > start]
    segments = find_segments(tonight.inputs.columns, days, data.days[: len(past)])
    same_hours = _same_hours(data.days, start) if len(days) == 1 else []
    # A few hours have a rate of their own. Calibration allows for that, and the losses are compared without it.
    comparable = levelled if same_hours else lambda predictions: predictions
    findings = [
        *check_loss(comparable(holdout), CANDIDATE, CONSTANT, "constant", "the constant"),
        *check_calibration(holdout, CANDIDATE, predictors[CANDIDATE], past, same_hours, segments),
        *check_refit(holdout),
        *new_inputs(tonight),
    ]
    metrics = asdict(measure(holdout, CANDIDATE))
    metrics["curve"] = [point._asdict() for point in Ranking.of(holdout, CANDIDATE).curve()]
    metrics["against_constant"] = {
        "log_loss": log_loss(holdout, CONSTANT),
        "difference": paired(holdout, CANDIDATE, CONSTANT).interval(),
    }

    unseen = _unseen_by_incumbent(tonight, rows.holdout, days)
    if isinstance(unseen, str) or not tonight.incumbent:
        metrics["against_incumbent"] = {"not_compared": unseen}
    else:
        version = tonight.incumbent.version
        both = predict(
            rows_of(_settled(tonight, unseen, candidate)), predictors | {INCUMBENT: by_model(tonight.incumbent.model)}
        )
        both = comparable(both)
        findings += check_loss(both, CANDIDATE, INCUMBENT, "incumbent", f"the incumbent {version}")
        difference = paired(both, CANDIDATE, INCUMBENT).interval()
        metrics["against_incumbent"] = {
            "version": version,
            "rows": len(both),
            "log_loss": log_loss(both, INCUMBENT),
            "difference": difference,
        }
    return Judgement(findings, metrics, Ranking.of(holdout, REFIT).curve())


def _settled(tonight: Tonight, shards: list[Shard], model: Model) -> list[Shard]:
    return settled(shards, model) if tonight.config.label.use_open_rows else shards


def _same_hours(days: Sequence[Day], start: int) -> list[Shard]:
    """For a holdout that is only part of a day, that part of the earlier days."""
    first, last = start - days[-1].start, days[-1].stop - days[-1].start
    parts = (
        d.shard.slice(rows_before(d.shard, d.start + first), rows_before(d.shard, d.start + last)) for d in days[:-1]
    )
    return [part for part in parts if len(part)] if last - first < _MOST_OF_A_DAY else []


def _unseen_by_incumbent(tonight: Tonight, holdout: list[Shard], days: Sequence[Day]) -> list[Shard] | str:
    """The holdout rows later than its training, with its columns; or why there are none."""
    if not (incumbent := tonight.incumbent):
        return "there is no incumbent"
    shards = holdout
    if not incumbent.can_score(tonight.inputs):
        columns = {*tonight.inputs.columns, *(factor.input for factor in incumbent.model.factors)}
        inputs = replace(tonight.inputs, columns=tuple(sorted(columns, key=lambda column: column.key)))
        dates = [day.date for day in days]
        try:
            wider = extract(tonight.config, tonight.date, inputs, (tonight.date - dates[0]).days + 1)
        except LogError as error:
            return f"the logs no longer have the incumbent's inputs: {error}"
        shards = [day.shard for day in wider.days if day.date in dates]
    unseen = since(shards, max(incumbent.trained_until, first_time(holdout[0])))
    return unseen or f"the incumbent {incumbent.version} was trained on all of the holdout"


def new_inputs(tonight: Tonight) -> Iterator[Finding]:
    """A later incumbent's inputs have been accepted, though a pin has kept it from going live."""
    pointer, incumbent = tonight.store.pointer(), tonight.incumbent
    if pointer and (live := tonight.store.manifest(pointer.version)):
        sent = {column.name for column in live.inputs}
        if incumbent and log_day(incumbent.version) > log_day(pointer.version):
            sent |= set(incumbent.model.inputs.names)
        yield from check_inputs(tonight.inputs.names, sent, pointer.version)
