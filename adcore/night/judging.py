"""Judging a run's model: against what bidders have, and by what would change for them."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

from adcore.checks import gate
from adcore.checks.bids import Shift, check_contract, measure_shift
from adcore.checks.gate import CANDIDATE, CONSTANT, INCUMBENT, REFIT
from adcore.checks.segments import large_segments
from adcore.days.delays import settled
from adcore.evaluation.metrics import Point, Ranking, log_loss, measure, paired
from adcore.evaluation.predictions import Predictions, by_constant, by_model, levelled, predict
from adcore.logs.calendar import DAY_LENGTH, HOUR_LENGTH
from adcore.model.model import Model
from adcore.night.data import CheckedDays
from adcore.night.plan import RunPlan
from adcore.night.predecessors import StoredModel, is_untainted
from adcore.night.split import Split
from adcore.rows.cuts import between, count, first_time
from adcore.rows.shard import Shard
from adcore.rows.sums import rows_of
from adcore.store.findings import Finding, moving_bids
from adcore.store.provenance import AgainstConstant, AgainstIncumbent, CurvePoint, HoldoutMetrics, Measures, NotCompared
from adcore.store.records import log_day

_MOST_OF_A_DAY = 18 * HOUR_LENGTH


@dataclass(frozen=True)
class Judgement:
    findings: list[Finding]
    warnings: list[Finding]
    """Weaknesses that keeping the live model wouldn't mend."""
    metrics: HoldoutMetrics
    curve: list[Point]
    """The refit's, since bidders will use its thresholds."""


def judge(plan: RunPlan, data: CheckedDays, rows: Split, candidate: Model, refit: Model) -> Judgement:
    """Put the candidate, which hasn't seen the holdout, through the gate; and see how the refit would move bids."""
    start, last_step = first_time(rows.holdout[0]), max((change.last_step for change in data.changes), default=0)
    # A constant that could have been published, unlike the holdout's own rate.
    earlier = between(data.sound.shards[-plan.config.train.days if not data.parent else -2 :], stop=start)
    predictors = {CANDIDATE: by_model(candidate), CONSTANT: by_constant(count(rows_of(earlier or rows.holdout)).rate)}

    def scored(shards: list[Shard], **others: Model) -> Predictions:
        further = {name: by_model(model) for name, model in others.items()}
        return predict(rows_of(settled(shards, candidate)), predictors | further)

    # A few hours have a rate of their own, and so do rows after a change that the candidate hasn't seen.
    own_rate = data.sound.days[-1].stop - start < _MOST_OF_A_DAY or last_step >= data.sound.since(start).days[0].start
    comparable = levelled if own_rate else lambda predictions: predictions
    holdout = scored(rows.holdout, refit=refit)
    like_now = (
        scored(after, refit=refit) if last_step > start and (after := between(rows.holdout, last_step)) else holdout
    )
    segments = large_segments(plan.inputs.columns, data.sound.since(start).days)
    weak = list(gate.check_loss(comparable(holdout), CANDIDATE, CONSTANT, "constant", "the constant"))
    miscalibrated = [] if own_rate else list(gate.check_calibration(holdout, CANDIDATE, segments))
    findings = list(gate.check_refit(like_now))

    against: AgainstIncumbent | NotCompared
    unseen = _unseen_by_incumbent(plan, data, start)
    if isinstance(unseen, str) or not plan.incumbent:
        against = NotCompared(not_compared=str(unseen))
        findings += [*weak, *gate.check_first_calibration(like_now)]
    else:
        both, version = scored(unseen, incumbent=plan.incumbent.model), plan.incumbent.version
        losses = comparable(both)
        findings += gate.check_loss(losses, CANDIDATE, INCUMBENT, "incumbent", f"the incumbent {version}")
        findings += weak if log_loss(losses, INCUMBENT) < log_loss(losses, CONSTANT) and findings else []
        findings += gate.check_calibration(both, CANDIDATE, segments, control=INCUMBENT)
        against = AgainstIncumbent(
            version=version,
            rows=len(both),
            log_loss=log_loss(both, INCUMBENT),
            difference=paired(both, CANDIDATE, INCUMBENT).interval(),
            candidate=Measures(**asdict(measure(both, CANDIDATE))),
            incumbent=Measures(**asdict(measure(both, INCUMBENT))),
        )

    findings += [each for earlier in _references(plan, data) for each in _shift(plan, data, refit, earlier).findings]
    findings = list({each.subject: each for each in (*findings, *contract_changes(plan))}.values())
    if findings and plan.live and (factor := _shift(plan, data, refit, plan.live).overall):
        findings = [each.model_copy(update={"impact": each.impact or moving_bids(factor)}) for each in findings]
    metrics = HoldoutMetrics(
        **asdict(measure(holdout, CANDIDATE)),
        curve=[CurvePoint(**point._asdict()) for point in Ranking.of(holdout, CANDIDATE).curve()],
        against_constant=AgainstConstant(
            log_loss=log_loss(holdout, CONSTANT), difference=paired(holdout, CANDIDATE, CONSTANT).interval()
        ),
        against_incumbent=against,
    )
    warnings = [each for each in (*weak, *miscalibrated) if each.subject not in {held.subject for held in findings}]
    return Judgement(findings, warnings, metrics, Ranking.of(holdout, REFIT).curve())


def contract_changes(plan: RunPlan) -> Iterator[Finding]:
    """Find what bidders haven't agreed to. They have agreed to a later incumbent, though a pin keeps it from them."""
    pointer = plan.store.last_pointer()
    if pointer and (live := plan.store.manifest(pointer.version)):
        later = plan.incumbent and log_day(plan.incumbent.version) > log_day(live.version)
        agreed = [live, *([plan.incumbent.manifest] if plan.incumbent and later else [])]
        sent = {column.name for manifest in agreed for column in manifest.inputs}
        yield from check_contract(plan.inputs, plan.meaning, sent, [each.meaning for each in agreed], live.version)


def _unseen_by_incumbent(plan: RunPlan, data: CheckedDays, start: int) -> list[Shard] | str:
    """Return the holdout rows that are later than the incumbent's, with its columns; or why there are none."""
    if not (incumbent := plan.incumbent):
        return "there is no incumbent"
    if incumbent.manifest.meaning != plan.meaning:
        return f"the incumbent {incumbent.version} has another label"
    if isinstance(data.for_comparing, str):
        return data.for_comparing
    if not (unseen := data.for_comparing.since(max(incumbent.manifest.cutoff, start)).shards):
        return f"the incumbent {incumbent.version} was trained on all of the holdout"
    enough = count(rows_of(unseen)).positives >= gate.POSITIVES_TO_COMPARE
    return unseen if enough else "the holdout has too few positives"


def _references(plan: RunPlan, data: CheckedDays) -> list[StoredModel]:
    """Return the versions that bids must not jump from: this day's, if one is live, and the one of a day earlier.

    One that has learned a fault is passed over, since undoing that is no shift.
    """
    references = [data.reference]
    if (
        (live := plan.live)
        and log_day(live.version) == plan.date
        and is_untainted(live.manifest, data.review, plan.calendar)
    ):
        was_accepted = (verdict := plan.store.verdict(live.version)) and verdict.verdict == "accepted"
        references = [live] if was_accepted else [live, *references]
    return [each for each in references if each and each.manifest.meaning == plan.meaning]


def _shift(plan: RunPlan, data: CheckedDays, refit: Model, earlier: StoredModel) -> Shift:
    """Measure it on the latest day that the earlier version learned from, or else on the newest."""
    sound = data.sound if earlier.can_score(plan.inputs) else data.for_comparing
    if isinstance(sound, str) or not sound.days or not earlier.can_score(plan.wider_inputs):
        return Shift(0, [])
    cutoff = earlier.manifest.cutoff
    learned = sum(day.start < cutoff for day in sound.days) or len(sound.days)
    age = (data.sound.days[-1].stop - cutoff) / DAY_LENGTH
    days, requests = sound.days[:learned], sound.shards[learned - 1]
    return measure_shift(refit, earlier.model, earlier.version, days, requests, age, earlier.unfollowed(data.changes))
