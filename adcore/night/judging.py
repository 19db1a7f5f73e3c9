"""Putting the night's model through the gate."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from adcore.checks.gate import (
    CANDIDATE,
    CONSTANT,
    INCUMBENT,
    POSITIVES_TO_COMPARE,
    REFIT,
    check_inputs,
    check_loss,
    check_refit,
)
from adcore.days.day import Day
from adcore.days.delays import settled
from adcore.days.extraction import extract
from adcore.errors import LogError
from adcore.evaluation.metrics import Point, Ranking, log_loss, measure, paired
from adcore.evaluation.predictions import by_constant, by_model, predict
from adcore.logs.calendar import DAY_LENGTH
from adcore.model.model import Model
from adcore.night.data import Data
from adcore.night.period import Period
from adcore.night.split import Split
from adcore.night.tonight import Tonight
from adcore.night.training import Candidate
from adcore.rows.cuts import between, count, first_time
from adcore.rows.shard import Shard
from adcore.rows.sums import rows_of
from adcore.store.records import Finding, log_day


@dataclass(frozen=True)
class Judgement:
    findings: list[Finding]
    metrics: dict[str, Any]
    curve: list[Point]
    """The refit's, since bidders will use its thresholds."""


def judge(tonight: Tonight, data: Data, rows: Split, candidate: Candidate, final: Model) -> Judgement:
    """The candidate hasn't seen the holdout, so it is the one judged. The refit must only agree with it."""
    period, model = Period(data.days, first_time(rows.holdout[0])), candidate.model
    # A constant that could have been published, unlike the holdout's own rate.
    predictors = {CANDIDATE: by_model(model), CONSTANT: by_constant(count(rows_of(period.past)).rate)}
    holdout = predict(rows_of(settled(rows.holdout, model)), predictors | {REFIT: by_model(final)})
    findings = [
        *check_loss(period.comparable(holdout), CANDIDATE, CONSTANT, "constant", "the constant"),
        *period.check_calibration(tonight, holdout, model),
        *check_refit(holdout),
        *new_inputs(tonight),
    ]
    if candidate.witness:
        findings += [
            each for each in _witnessed(tonight, data, rows, candidate.witness) if not any(map(each.is_like, findings))
        ]
    metrics = asdict(measure(holdout, CANDIDATE))
    metrics["curve"] = [point._asdict() for point in Ranking.of(holdout, CANDIDATE).curve()]
    metrics["against_constant"] = {
        "log_loss": log_loss(holdout, CONSTANT),
        "difference": paired(holdout, CANDIDATE, CONSTANT).interval(),
    }

    unseen = _unseen_by_incumbent(tonight, rows.holdout, period.days)
    if isinstance(unseen, str) or not tonight.incumbent:
        metrics["against_incumbent"] = {"not_compared": unseen}
    else:
        version, predictors[INCUMBENT] = tonight.incumbent.version, by_model(tonight.incumbent.model)
        both = period.comparable(predict(rows_of(settled(unseen, model)), predictors))
        findings += check_loss(both, CANDIDATE, INCUMBENT, "incumbent", f"the incumbent {version}")
        metrics["against_incumbent"] = {
            "version": version,
            "rows": len(both),
            "log_loss": log_loss(both, INCUMBENT),
            "difference": paired(both, CANDIDATE, INCUMBENT).interval(),
        }
    return Judgement(findings, metrics, Ranking.of(holdout, REFIT).curve())


def _witnessed(tonight: Tonight, data: Data, rows: Split, witness: Model) -> Iterator[Finding]:
    """A fault that lasts all day is in the early rows too, so an update's candidate agrees with it."""
    period = Period(data.days, max(data.days[-1].stop - DAY_LENGTH, tonight.parent.trained_until))
    newest = predict(rows_of(between(rows.everything, period.start)), {CANDIDATE: by_model(witness)})
    return period.check_calibration(tonight, newest, witness)


def _unseen_by_incumbent(tonight: Tonight, holdout: list[Shard], days: Sequence[Day]) -> list[Shard] | str:
    """The holdout rows later than its training, with its columns; or why there are none."""
    if not (incumbent := tonight.incumbent):
        return "there is no incumbent"
    shards = holdout
    if not incumbent.can_score(tonight.inputs):
        inputs = tonight.inputs.including(factor.input for factor in incumbent.model.factors)
        dates = [day.date for day in days]
        try:
            wider = extract(tonight.config, tonight.date, inputs, (tonight.date - dates[0]).days + 1)
        except LogError as error:
            return f"the logs no longer have the incumbent's inputs: {error}"
        shards = [day.shard for day in wider.days if day.date in dates]
    unseen = between(shards, max(incumbent.trained_until, first_time(holdout[0])))
    if not unseen:
        return f"the incumbent {incumbent.version} was trained on all of the holdout"
    return unseen if count(rows_of(unseen)).positives >= POSITIVES_TO_COMPARE else "the holdout has too few positives"


def new_inputs(tonight: Tonight) -> Iterator[Finding]:
    """A later incumbent's inputs have been accepted, though a pin has kept it from going live."""
    pointer, incumbent = tonight.store.pointer(), tonight.incumbent
    if pointer and (live := tonight.store.manifest(pointer.version)):
        sent = {column.name for column in live.inputs}
        if incumbent and log_day(incumbent.version) > log_day(pointer.version):
            sent |= set(incumbent.model.inputs.names)
        yield from check_inputs(tonight.inputs.names, sent, pointer.version)
