"""An update's fits: the parent's posterior with the early part of the new rows, and then with all of them."""

from dataclasses import dataclass, replace

from adcore.errors import LogError
from adcore.fitting.design import Design
from adcore.fitting.updating import DEFAULT_DRIFT, Updater
from adcore.logs.calendar import DAY_LENGTH
from adcore.model.model import Model
from adcore.model.posterior import Posterior
from adcore.night.checked_days import CheckedDays
from adcore.night.plan import RunPlan
from adcore.night.predecessors import StoredModel
from adcore.night.split import Split, split_new_rows
from adcore.night.training import CandidateModel, Hyperparameters, RefitModel, fill_in_weights
from adcore.rows.shard import Shard, rows_of


@dataclass(frozen=True)
class ParentState:
    """What an update's fits start from: the parent, its posterior, and the new rows."""

    parent: StoredModel
    posterior: Posterior
    rows: Split
    days: float
    """The days from the end of the parent's rows to the end of the new rows."""

    def updater(self, shards: list[Shard]) -> Updater:
        """Return an `Updater` that fits these shards with the parent's aged posterior as the prior."""
        model = self.parent.model
        design = Design(rows_of(shards), model.factors, model.inputs.timezone, model.weights.bits)
        return Updater(design, self.posterior, self.days)

    def model(self, posterior: Posterior) -> Model:
        """Return the parent's model with this posterior's weights."""
        return replace(self.parent.model, weights=posterior.weights)


def load_parent(plan: RunPlan, data: CheckedDays, parent: StoredModel) -> ParentState:
    """Load the parent's posterior, and split the rows that are new to it. Under two new rows raise `LogError`."""
    days, shards = data.to_learn
    if sum(map(len, shards)) < 2:
        raise LogError(f"the logs up to {plan.date} have no sound rows after those of {parent.version}")
    posterior = plan.store.artifact(parent.version, posterior=True).posterior()
    return ParentState(parent, posterior, split_new_rows(shards), (days[-1].stop - parent.manifest.cutoff) / DAY_LENGTH)


def fit_early_rows(state: ParentState) -> CandidateModel:
    """Fit an update's candidate on the new rows before the holdout, at the drift that gives them most evidence."""
    parent, rows = state.parent, state.rows
    drift, update = state.updater(rows.before_holdout).best_drift(parent.manifest.training.drift or DEFAULT_DRIFT)
    hyperparameters = Hyperparameters(
        parent.model.factors, dict(state.posterior.l2), parent.model.weights.bits, drift=drift
    )
    return CandidateModel(state.model(update.posterior()), hyperparameters)


def fit_all_rows(state: ParentState, candidate: CandidateModel, data: CheckedDays) -> RefitModel:
    """Fit the update to publish on all the new rows, at the candidate's drift.

    It starts from the parent again, and not from the candidate, so that each row counts once.
    """
    drift = candidate.hyperparameters.drift or DEFAULT_DRIFT
    return fill_in_weights(candidate, state.updater(state.rows.everything).fit(drift).posterior(), data)
