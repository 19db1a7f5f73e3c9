"""Validating an hourly update, which has no holdout.

One hour moves a model too little to show a fault. So the update is compared with its day's parent, the version from
which that day's updates began, on all the rows since.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from adcore.checks import gate
from adcore.checks.baseline import RECENT_DAYS
from adcore.checks.data.rates import daily_swing
from adcore.checks.gate import CANDIDATE, CONSTANT, INCUMBENT, PARENT, REFIT
from adcore.checks.optimum import check_optimum
from adcore.checks.segments import large_segments
from adcore.evaluation.input_shares import input_shares
from adcore.evaluation.metrics import ScoreHistogram
from adcore.evaluation.predictions import Predictions, constant_predictor, model_predictor, predict, with_effects
from adcore.night.bid_checks import with_bid_checks
from adcore.night.checked_days import CheckedDays
from adcore.night.plan import RunPlan
from adcore.night.training import CandidateModel
from adcore.night.updating import HourlyFit, ParentState
from adcore.night.validation import Validation, holdout_metrics
from adcore.rows.shard import Rows, Shard, rows_of
from adcore.rows.slicing import systematic_sample

_SAMPLE_ROWS = 40_000
"""The most rows on which the versions are compared. More make an update's cost grow through the day; fewer blunt it."""


def validate_hours(plan: RunPlan, data: CheckedDays, state: ParentState, fit: HourlyFit) -> Validation:
    """Run the gate and the checks on bids on an hourly update, and return the findings and metrics.

    The metrics are the parent's on the new rows, which it hasn't seen.
    """
    refit, parent, start = fit.refit, state.parent, data.lineage.day_parent or state.parent
    # The levels' past can be told for no more than two days.
    day = data.sound.since(start.manifest.cutoff).last(2)
    first = data.sound.days[0]
    rate = (first.positives + 0.5) / (first.positives + sum(first.hourly_negatives) + 1)
    earlier = {INCUMBENT: model_predictor(start.model), CONSTANT: constant_predictor(rate)}

    def as_logged(predictions: Predictions) -> Predictions:
        """Return the predictions with the effect of any training-only columns added."""
        effect = refit.folding.training_only_effect(refit.model)
        names = (INCUMBENT, CONSTANT, PARENT, REFIT) if refit.folding.training_only else ()
        return with_effects(predictions, dict.fromkeys(names, effect))

    refit_predictor = refit.folding.as_logged(0).predictor(refit.model)
    fitted = predict(_sample(day.shards), earlier | {PARENT: model_predictor(parent.model), REFIT: refit_predictor})
    new = predict(_sample(state.rows.everything), earlier | {CANDIDATE: model_predictor(parent.model)})
    segments = [
        each for each in large_segments(plan.inputs.columns, day.days) if (each.column.name,) in refit.model.features
    ]
    findings = list(gate.check_hourly_update(as_logged(fitted), as_logged(new), start.version, segments))
    unfolded = replace(state.unfolded, weights=fit.posterior.weights)
    findings += check_optimum(unfolded, rows_of(fit.rows), fit.prior, fit.posterior)

    profiles = filter(None, (record.profile for record in data.history.before(plan.date)))
    swing = daily_swing(list(islice(profiles, RECENT_DAYS)))
    typical = predict(_sample(data.typical_rows), {REFIT: refit_predictor})
    shares = input_shares(parent.model, state.rows.everything)
    return Validation(
        findings=with_bid_checks(plan, data, refit, findings, [start], swing),
        warnings=[],
        metrics=holdout_metrics(new, CandidateModel(parent.model, state.folding, refit.hyperparameters), None, shares),
        curve=ScoreHistogram.of(typical, REFIT).curve(),
    )


def _sample(shards: Sequence[Shard]) -> Rows:
    """Return a sample of the shards' rows, in which each shard has its share."""
    rows = sum(map(len, shards))
    return rows_of(systematic_sample(shard, max(_SAMPLE_ROWS * len(shard) // rows, 100)) for shard in shards)
