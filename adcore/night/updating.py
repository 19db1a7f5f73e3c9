"""An update's fits: the parent's posterior with the early part of the new rows, and then with all of them.

An hourly update has too few rows to spare a holdout, so it has only the second fit. Low-rank terms stay as they are,
unless the new rows refute one.
"""

from dataclasses import dataclass, replace
from functools import partial

from adcore.config.schema import Config
from adcore.errors import LogError
from adcore.fitting.design import Design
from adcore.fitting.drift import (
    HOURLY_DRIFTS,
    USUAL_DRIFT,
    own_drifts,
    with_hour_effect,
    with_new_evidence,
    without_hour_effect,
)
from adcore.fitting.folding import Folding, fold
from adcore.fitting.low_rank import set_fixed_terms
from adcore.fitting.past import History
from adcore.fitting.updating import DEFAULT_DRIFT, Updater
from adcore.logs.calendar import DAY_LENGTH
from adcore.model.model import Model
from adcore.model.posterior import Posterior
from adcore.night.checked_days import CheckedDays
from adcore.night.plan import RunPlan
from adcore.night.predecessors import StoredModel
from adcore.night.refutation import refuted_terms
from adcore.night.schedule import instant_at
from adcore.night.split import Split, split_new_rows
from adcore.night.training import CandidateModel, Hyperparameters, RefitModel, fill_in_weights, holdout_day, newest_rows
from adcore.rows.shard import Shard, rows_of
from adcore.store.folding import unpack_folding


@dataclass(frozen=True)
class ParentState:
    """What an update's fits start from: the parent as it was fitted, its posterior, and the new rows."""

    parent: StoredModel
    unfolded: Model
    posterior: Posterior
    """The posterior of the unfolded weights."""
    folding: Folding
    """What was folded out of the parent."""
    rows: Split
    holdout_day: int
    refuted: dict[str, str]
    """The low-rank terms that `unfolded` has lost, each with the reason."""
    days: float
    """The days from the end of the parent's rows to the end of the new rows."""

    def updater(self, shards: list[Shard], history: History) -> Updater:
        """Return an `Updater` that fits these shards, which `history` must have, with the aged posterior as prior."""
        model = self.unfolded
        design = Design(rows_of(history.marked(shards)), model.factors, model.inputs.timezone, model.weights.bits)
        set_fixed_terms(design.blocks, model.low_rank)
        return Updater(design, self.posterior, self.days)


def load_parent(plan: RunPlan, data: CheckedDays, parent: StoredModel) -> ParentState:
    """Load and unfold the parent's posterior, and split the rows that are new to it. Too few raise `LogError`."""
    days, shards = data.to_learn
    if sum(map(len, shards)) < (1 if plan.is_hourly else 2):
        raise LogError(f"the logs up to {plan.date} have no sound rows after those of {parent.version}")
    artifact = plan.store.artifact(parent.version, posterior=True, folding=True)
    posterior, (folding, folded_l2) = artifact.posterior(), unpack_folding(artifact)
    unfolded, rows = (
        folding.unfolded(parent.model),
        Split([], [], shards, [], shards) if plan.is_hourly else split_new_rows(shards),
    )
    refuted = refuted_terms(parent.model, shards)
    return ParentState(
        parent=parent,
        unfolded=replace(unfolded, low_rank=tuple(term for term in unfolded.low_rank if term.name not in refuted)),
        refuted=refuted,
        posterior=replace(posterior, weights=unfolded.weights, l2={**posterior.l2, **folded_l2}),
        folding=folding,
        rows=rows,
        holdout_day=holdout_day(plan.config, rows),
        days=(days[-1].stop - parent.manifest.cutoff) / DAY_LENGTH,
    )


def fit_early_rows(state: ParentState) -> CandidateModel:
    """Fit an update's candidate on the new rows before the holdout, at the drift that gives them most evidence."""
    shards, unfolded = state.rows.before_holdout, state.unfolded
    history = state.folding.history.extended(shards)
    drift, update = state.updater(shards, history).best_drift(state.parent.manifest.training.drift or DEFAULT_DRIFT)
    hyperparameters = Hyperparameters(
        unfolded.factors,
        dict(state.posterior.l2),
        unfolded.weights.bits,
        dropped=state.refuted,
        drift=drift,
        past=list(history.columns),
    )
    fitted = replace(unfolded, weights=update.posterior().weights)
    return CandidateModel(
        *fold(fitted, history, state.holdout_day, shards, partial(newest_rows, shards), state.folding), hyperparameters
    )


def fit_all_rows(config: Config, state: ParentState, candidate: CandidateModel, data: CheckedDays) -> RefitModel:
    """Fit the update to publish on all the new rows, at the candidate's drift.

    It starts from the parent again, and not from the candidate, so that each row counts once.
    """
    shards, hyperparameters = state.rows.everything, candidate.hyperparameters
    history = state.folding.history.extended(shards)
    update = state.updater(shards, history).fit(hyperparameters.drift or DEFAULT_DRIFT)
    return _finish(config, state, update.posterior(), history, history.next_day, hyperparameters, data)


@dataclass(frozen=True)
class HourlyFit:
    """An hourly update's model to publish, and what it takes to verify the fit behind it."""

    refit: RefitModel
    rows: list[Shard]
    """The new rows, with their levels' past."""
    prior: Posterior
    posterior: Posterior
    """The posterior as it was fitted: unfolded, with the hours' effect, and with no weight set directly."""


def fit_new_hours(plan: RunPlan, state: ParentState, data: CheckedDays) -> HourlyFit:
    """Fit an hourly update on all its new rows, with each feature at the drift that the hours before them favour."""
    shards, unfolded, evidence = state.rows.everything, state.unfolded, data.lineage.drift_evidence
    history, drifts = state.folding.history.extended(shards), own_drifts(evidence, state.posterior.l2)
    updater = replace(state, posterior=with_hour_effect(state.posterior, state.days)).updater(shards, history)
    update = updater.fit(USUAL_DRIFT, drifts)
    hyperparameters = Hyperparameters(
        unfolded.factors,
        dict(state.posterior.l2),
        unfolded.weights.bits,
        dropped=state.refuted,
        drift=USUAL_DRIFT,
        own_drifts=drifts,
        drift_evidence=with_new_evidence(evidence, state.days, updater.evidence_by_feature(update, HOURLY_DRIFTS)),
        past=list(history.columns),
    )
    prior, posterior = update.aged_parent(), update.posterior()
    today = plan.calendar.day_of(instant_at(plan.calendar, plan.time)).toordinal()
    lasting = without_hour_effect(prior, posterior, state.days)
    refit = _finish(plan.config, state, lasting, history, today, hyperparameters, data)
    return HourlyFit(refit, history.marked(shards), prior, posterior)


def _finish(
    config: Config,
    state: ParentState,
    posterior: Posterior,
    history: History,
    day: int,
    hyperparameters: Hyperparameters,
    data: CheckedDays,
) -> RefitModel:
    """Return the model to publish from an update's fit on all its new rows, folded for use on a day."""
    newest = partial(newest_rows, data.typical_rows)
    fitted = replace(state.unfolded, weights=posterior.weights)
    model, folding = fold(fitted, history, day, state.rows.everything, newest, state.folding)
    return fill_in_weights(config, CandidateModel(model, folding, hyperparameters), posterior, data)
