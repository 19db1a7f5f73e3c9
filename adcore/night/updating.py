"""An update's fits: the parent's posterior with the early part of the new rows, and then with all of them."""

from dataclasses import dataclass, replace

from adcore.errors import LogError
from adcore.features.levels import Feature
from adcore.logs.calendar import DAY_LENGTH
from adcore.logs.delays import settled
from adcore.model.design import Design
from adcore.model.posterior import Posterior
from adcore.model.updating import USUAL_DRIFT, Updater
from adcore.night.incumbent import Incumbent
from adcore.night.split import Split, split_new_rows
from adcore.night.tonight import Data, Tonight
from adcore.night.training import Candidate, Choice, Final, until_settled
from adcore.rows.cuts import since
from adcore.rows.shard import Shard
from adcore.rows.sums import rows_of


@dataclass(frozen=True)
class Inheritance:
    parent: Incumbent
    posterior: Posterior
    rows: Split
    days: float
    """From the parent's last rows to the last new ones."""
    changed: list[Feature] | None
    """If a lasting change has been accepted since the parent, the features that it names."""

    def updater(self, shards: list[Shard]) -> Updater:
        model = self.parent.model
        design = Design(rows_of(shards), model.factors, model.inputs.timezone, model.weights.bits)
        return Updater(design, self.posterior, self.days, self.changed)


def inherit(tonight: Tonight, data: Data) -> Inheritance:
    parent = tonight.parent
    followed = max(parent.manifest.training["changes"], default=0)
    changes = [change for change in data.changes if change.start > followed]
    shards = since([day.shard for day in data.days], max([parent.trained_until, *(each.start for each in changes)]))
    if sum(map(len, shards)) < 2:
        raise LogError(f"the logs up to {tonight.date} have no good rows after those of {parent.version}")
    columns = {name for change in changes for name in change.columns}
    changed = [feature for feature in parent.model.features if columns.intersection(feature)] if changes else None
    posterior = tonight.store.artifact(parent.version, posterior=True).posterior()
    days = (data.days[-1].stop - parent.trained_until) / DAY_LENGTH
    return Inheritance(parent, posterior, split_new_rows(shards), days, changed)


def fit_early_rows(tonight: Tonight, inherited: Inheritance) -> Candidate:
    model, shards = inherited.parent.model, inherited.rows.before_holdout
    updater = inherited.updater(settled(shards, model) if tonight.config.label.use_open_rows else shards)
    drift, update = updater.likeliest(inherited.parent.manifest.training.get("drift") or USUAL_DRIFT)
    choice = Choice(model.factors, dict(inherited.posterior.l2), model.weights.bits, drift=drift)
    return Candidate(replace(model, weights=update.posterior().weights), choice)


def fit_all_rows(tonight: Tonight, inherited: Inheritance, candidate: Candidate) -> Final:
    """From the parent again, and not from the candidate, so that each row counts once."""

    def again(shards: list[Shard], last: Candidate) -> Final:
        posterior = inherited.updater(shards).fit(last.choice.drift or USUAL_DRIFT).posterior()
        return Final(replace(last.model, weights=posterior.weights), last.choice, posterior)

    return until_settled(tonight.config, inherited.rows.everything, candidate, again)
