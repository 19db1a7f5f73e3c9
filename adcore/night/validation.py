"""Validating a run's model: choosing the rows and the earlier versions for the gate."""

from dataclasses import asdict, dataclass

from adcore.checks import gate
from adcore.checks.gate import CANDIDATE, CONSTANT, INCUMBENT, PARENT, REFIT
from adcore.checks.segments import Segment, large_segments
from adcore.days.delays import delay_corrected
from adcore.evaluation.familiarity import level_groups
from adcore.evaluation.input_shares import input_shares
from adcore.evaluation.metrics import ScoreHistogram, VolumePoint, log_loss
from adcore.evaluation.paired import POSITIVES_TO_COMPARE, PairedEvaluation
from adcore.evaluation.predictions import (
    Predictions,
    Predictor,
    constant_predictor,
    model_predictor,
    predict,
    recalibrated,
    with_effects,
)
from adcore.logs.calendar import HOUR_LENGTH
from adcore.night.bid_checks import versions_to_stay_near, with_bid_checks
from adcore.night.checked_days import CheckedDays
from adcore.night.plan import RunPlan
from adcore.night.predecessors import StoredModel, first_readable
from adcore.night.split import Split
from adcore.night.training import CandidateModel, RefitModel
from adcore.night.training_data import SoundDays
from adcore.rows.shard import Shard, rows_of
from adcore.rows.slicing import count_rows, first_time, rows_between
from adcore.store.findings import Finding
from adcore.store.provenance import (
    AgainstConstant,
    AgainstIncumbent,
    CurvePoint,
    HoldoutMetrics,
    Measures,
    NotCompared,
    RecordedShares,
)

_MIN_FULL_HOLDOUT = 18 * HOUR_LENGTH
"""A holdout shorter than this has a rate of its own, so losses are compared after recalibration.

Shorter lets the time of day decide the comparison; longer hides miscalibration from the test of loss.
"""
_CONSTANT_DAYS = 7
"""How many days before the holdout give the constant model its rate. More are staler; fewer are noisier."""


@dataclass(frozen=True)
class Validation:
    """The result of the gate and the checks on bids. Any of its `findings` holds the run."""

    findings: list[Finding]
    warnings: list[Finding]
    """Weaknesses that keeping the live model wouldn't mend."""
    metrics: HoldoutMetrics
    curve: list[VolumePoint]
    """The refit's response rate against the share of requests bought, since bidders will use its thresholds."""


@dataclass(frozen=True)
class _Holdout:
    """The rows that the candidate hasn't seen, with what it takes to score and compare models on them."""

    sound: SoundDays
    candidate: CandidateModel
    refit: RefitModel
    constant: float
    """The constant model's rate, from before the holdout. It could have been published, unlike the holdout's own."""
    has_a_rate_of_its_own: bool
    """Whether the holdout's rate may differ for good reason: it has only a few hours, or follows a change."""

    @classmethod
    def of(cls, data: CheckedDays, rows: Split, candidate: CandidateModel, refit: RefitModel) -> "_Holdout":
        """Return the holdout of a split, with the constant's rate taken from the days before it."""
        start = first_time(rows.holdout[0])
        days = data.sound.days[-len(rows.holdout) :]
        earlier = rows_between(data.sound.shards[-len(rows.holdout) - _CONSTANT_DAYS :], stop=start) or rows.holdout
        own_rate = days[-1].stop - start < _MIN_FULL_HOLDOUT or _last_change_time(data) >= days[0].start
        return cls(SoundDays(days, rows.holdout), candidate, refit, count_rows(rows_of(earlier)).rate, own_rate)

    @property
    def start(self) -> int:
        """The instant of the holdout's first row."""
        return first_time(self.sound.shards[0])

    def scored(self, shards: list[Shard], **others: Predictor) -> Predictions:
        """Return the shards' delay-corrected rows, scored by the candidate, the constant and the other predictors."""
        model = self.candidate.model
        predictors = {CANDIDATE: model_predictor(model), **others, CONSTANT: constant_predictor(self.constant)}
        return predict(rows_of(delay_corrected(shards, model)), predictors)

    def with_training_only(self, predictions: Predictions, *but: str) -> Predictions:
        """Return the predictions with the effect of the training-only columns added to all the models `but` some.

        The labels were given at the logged positions. Judged without those, the more biased model would win. The refit
        has an effect of its own, and the others get the candidate's.
        """
        if not self.candidate.folding.training_only:
            return predictions
        shared, own = (fit.folding.training_only_effect(fit.model) for fit in (self.candidate, self.refit))
        effects = dict.fromkeys((CANDIDATE, CONSTANT, INCUMBENT, PARENT), shared) | {REFIT: own}
        return with_effects(predictions, {name: effect for name, effect in effects.items() if name not in but})

    def for_losses(self, predictions: Predictions) -> Predictions:
        """Return the predictions to compare losses on: recalibrated, if the holdout has a rate of its own.

        Otherwise that rate would decide the comparison, and not the ranking.
        """
        return recalibrated(predictions) if self.has_a_rate_of_its_own else predictions


def validate(plan: RunPlan, data: CheckedDays, rows: Split, candidate: CandidateModel, refit: RefitModel) -> Validation:
    """Run the gate on the candidate and the refit, check how the refit moves bids, and return findings and metrics."""
    holdout, (days, _) = _Holdout.of(data, rows, candidate, refit), data.to_learn
    # The refit is folded for the day after these rows, on which their levels are older.
    first_day = (days if data.parent else holdout.sound.days)[0].date.toordinal()
    as_logged = refit.folding.as_logged(first_day).predictor(refit.model)
    as_served = holdout.scored(rows.holdout, refit=as_logged)
    scored = holdout.with_training_only(as_served)
    segments = large_segments(plan.inputs.columns, holdout.sound.days)
    worse_than_constant = list(
        gate.check_loss(holdout.for_losses(scored), CANDIDATE, CONSTANT, "constant", "the constant")
    )
    # The refit follows a change, so it is right only for the rows since.
    since = rows_between(rows.holdout, _last_change_time(data)) if _last_change_time(data) > holdout.start else []
    since_change = holdout.scored(since, refit=as_logged) if since else as_served

    if data.parent:  # an update's candidate has learned most of the new rows, so only its parent is free of them
        parent = model_predictor(data.parent.model)
        fitted = holdout.with_training_only(holdout.scored(rows.everything, refit=as_logged, parent=parent))
        weighted = [segment for segment in segments if (segment.column.name,) in refit.model.features]
        findings = list(gate.check_refit(fitted, PARENT, "its parent", gate.MAX_UPDATE_MISCALIBRATION, weighted))
        miscalibrated = gate.check_calibration(fitted, PARENT, _established_segments(plan, data, holdout))
    else:
        fitted = holdout.with_training_only(since_change)
        findings = list(gate.check_refit(fitted, CANDIDATE, "the model that was judged", gate.MAX_REFIT_MISCALIBRATION))
        miscalibrated = gate.check_calibration(scored, CANDIDATE, _established_segments(plan, data, holdout))
    warnings = [*worse_than_constant, *(miscalibrated if data.parent or not holdout.has_a_rate_of_its_own else ())]

    against: AgainstIncumbent | NotCompared
    unseen = _unseen_by_incumbent(plan, data, holdout.start)
    if isinstance(unseen, str) or not (incumbent := plan.incumbent):
        against = NotCompared(not_compared=str(unseen))
        findings += worse_than_constant
    else:
        both = holdout.scored(unseen, incumbent=model_predictor(incumbent.model))
        against = _against_incumbent(both, incumbent.version)
        worse = _worse_than(incumbent, holdout, both, segments, worse_than_constant)
        if worse and (peer := _version_as_old_as_candidate(plan, holdout, incumbent)):
            both = holdout.scored(rows.holdout, incumbent=model_predictor(peer.model))
            worse = _worse_than(peer, holdout, both, segments, worse_than_constant)
        findings += worse

    # With their effect added back, an error in averaging the training-only columns out would go unseen.
    if isinstance(against, NotCompared) or refit.folding.training_only:
        findings += gate.check_refit_calibration(since_change)
    held = with_bid_checks(plan, data, refit, findings, versions_to_stay_near(plan, data))
    unlearned = (data.parent.model, rows.everything) if data.parent else (candidate.model, rows.holdout)
    return Validation(
        findings=held,
        warnings=[finding for finding in warnings if all(finding.subject != hold.subject for hold in held)],
        metrics=holdout_metrics(as_served, candidate, against, input_shares(*unlearned)),
        curve=ScoreHistogram.of(as_served, REFIT).curve(),
    )


def _worse_than(
    rival: StoredModel,
    holdout: _Holdout,
    both: Predictions,
    segments: list[Segment],
    worse_than_constant: list[Finding],
) -> list[Finding]:
    """Return the findings by which the candidate is worse than an earlier version, whose scores are the incumbent's."""
    # A version that hasn't averaged the training-only columns out has their effect in its weights.
    both = holdout.with_training_only(both, *([] if rival.manifest.training.training_only else [INCUMBENT]))
    losses = holdout.for_losses(both)
    return [
        *gate.check_loss(losses, CANDIDATE, INCUMBENT, "incumbent", f"the incumbent {rival.version}"),
        *(worse_than_constant if log_loss(losses, INCUMBENT) < log_loss(losses, CONSTANT) else []),
        *gate.check_calibration(both, CANDIDATE, segments, control=INCUMBENT),
    ]


def _version_as_old_as_candidate(plan: RunPlan, holdout: _Holdout, incumbent: StoredModel) -> StoredModel | None:
    """Return the latest version that learned none of a holdout of several days, if the incumbent learned some of it.

    Such an incumbent knows launches that the candidate can't, and may beat it for that alone.
    """
    if incumbent.manifest.cutoff <= holdout.start:
        return None
    manifests = filter(None, map(plan.store.manifest, plan.store.trusted_before(plan.date)))
    peer = first_readable(plan.store, (each.version for each in manifests if each.cutoff <= holdout.start))
    return peer if peer and peer.manifest.meaning == plan.meaning and peer.can_score(plan.inputs) else None


def _established_segments(plan: RunPlan, data: CheckedDays, holdout: _Holdout) -> list[Segment]:
    """Return the segments that were large before the holdout. No model is to blame for one that has just launched."""
    day_before = data.sound.days[: -len(holdout.sound.days)][-1:]
    return large_segments(plan.inputs.columns, day_before) if day_before else []


def _last_change_time(data: CheckedDays) -> int:
    """Return the latest instant at which a change to bids began or ended, or 0 if there is none."""
    return max((change.last_changed_at for change in data.changes), default=0)


def holdout_metrics(
    holdout: Predictions,
    candidate: CandidateModel,
    against: AgainstIncumbent | NotCompared | None,
    shares: dict[str, RecordedShares],
) -> HoldoutMetrics:
    """Return the candidate's holdout metrics for the manifest, compared with the constant and the incumbent."""
    paired = PairedEvaluation.of(holdout, CONSTANT, CANDIDATE)
    return HoldoutMetrics(
        **asdict(paired.metrics(CANDIDATE)),
        curve=[CurvePoint(**point._asdict()) for point in paired.curve(CANDIDATE)],
        level_groups=list(level_groups(holdout, CANDIDATE, candidate.folding)),
        against_constant=AgainstConstant(
            log_loss=paired.log_loss(CONSTANT).mean, difference=paired.loss_above_baseline(CANDIDATE).interval()
        ),
        against_incumbent=against,
        input_shares=shares,
    )


def _against_incumbent(both: Predictions, version: str) -> AgainstIncumbent:
    """Return the candidate's and the incumbent's metrics on the same rows, and their paired difference in log loss."""
    paired = PairedEvaluation.of(both, INCUMBENT, CANDIDATE)
    return AgainstIncumbent(
        version=version,
        rows=paired.rows,
        log_loss=paired.log_loss(INCUMBENT).mean,
        difference=paired.loss_above_baseline(CANDIDATE).interval(),
        candidate=Measures(**asdict(paired.metrics(CANDIDATE))),
        incumbent=Measures(**asdict(paired.metrics(INCUMBENT))),
    )


def _unseen_by_incumbent(plan: RunPlan, data: CheckedDays, start: int) -> list[Shard] | str:
    """Return the holdout rows that are later than the incumbent's, with its columns; or why there are none."""
    if not (incumbent := plan.incumbent):
        return "there is no incumbent"
    if incumbent.manifest.meaning != plan.meaning:
        return f"the incumbent {incumbent.version} has another label"
    if isinstance(data.comparable, str):
        return data.comparable
    if not (unseen := data.comparable.since(max(incumbent.manifest.cutoff, start)).shards):
        return f"the incumbent {incumbent.version} was trained on all of the holdout"
    enough = count_rows(rows_of(unseen)).positives >= POSITIVES_TO_COMPARE
    return unseen if enough else "the holdout has too few positives"
