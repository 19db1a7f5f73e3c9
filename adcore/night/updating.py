"""An update's fits: the parent's posterior with the early part of the new rows, and then with all of them."""

from dataclasses import dataclass, replace

from adcore.errors import LogError
from adcore.features.levels import Feature
from adcore.fitting.design import Design
from adcore.fitting.updating import USUAL_DRIFT, Updater
from adcore.logs.calendar import DAY_LENGTH
from adcore.model.model import Model
from adcore.model.posterior import Posterior
from adcore.night.data import Data
from adcore.night.incumbent import Incumbent
from adcore.night.split import Split, split_new_rows
from adcore.night.tonight import Tonight
from adcore.night.training import Candidate, Choice, Final
from adcore.rows.cuts import between
from adcore.rows.shard import Shard
from adcore.rows.sums import rows_of


@dataclass(frozen=True)
class Inheritance:
    parent: Incumbent
    posterior: Posterior
    rows: Split
    until: int
    """The end of the new rows."""
    changed: list[Feature] | None
    """If a lasting change has been accepted since the parent, the features that it names."""

    def updater(self, shards: list[Shard]) -> Updater:
        model, days = self.parent.model, (self.until - self.parent.trained_until) / DAY_LENGTH
        design = Design(rows_of(shards), model.factors, model.inputs.timezone, model.weights.bits)
        return Updater(design, self.posterior, days, self.changed)

    def model(self, posterior: Posterior) -> Model:
        return replace(self.parent.model, weights=posterior.weights)


def inherit(tonight: Tonight, data: Data) -> Inheritance:
    parent = tonight.parent
    followed = max(parent.manifest.training["changes"], default=0)
    changes = [change for change in data.changes if change.start > followed and not change.only_volume]
    shards = between([day.shard for day in data.days], max([parent.trained_until, *(each.start for each in changes)]))
    if sum(map(len, shards)) < 2:
        raise LogError(f"the logs up to {tonight.date} have no good rows after those of {parent.version}")
    columns = {name for change in changes for name in change.columns}
    changed = [feature for feature in parent.model.features if columns.intersection(feature)] if changes else None
    posterior = tonight.store.artifact(parent.version, posterior=True).posterior()
    return Inheritance(parent, posterior, split_new_rows(shards), data.days[-1].stop, changed)


def fit_early_rows(inherited: Inheritance) -> Candidate:
    parent, rows = inherited.parent, inherited.rows
    drift, update = inherited.updater(rows.before_holdout).likeliest(parent.manifest.training["drift"] or USUAL_DRIFT)
    witness = parent.model if inherited.changed is None else None
    if missed := between(rows.everything, stop=inherited.until - DAY_LENGTH):
        witness = inherited.model(inherited.updater(missed).fit(drift).posterior())
    choice = Choice(parent.model.factors, dict(inherited.posterior.l2), parent.model.weights.bits, drift=drift)
    return Candidate(inherited.model(update.posterior()), choice, witness=witness)


def fit_all_rows(inherited: Inheritance, candidate: Candidate) -> Final:
    """From the parent again, and not from the candidate, so that each row counts once."""
    posterior = inherited.updater(inherited.rows.everything).fit(candidate.choice.drift or USUAL_DRIFT).posterior()
    return Final(inherited.model(posterior), candidate.choice, posterior)
