"""Incremental training: fitting new rows with the parent model's posterior as the prior.

    Σ_rows logloss + ½ Σ_slots q (w − m)²

m and q are the parent's means and precisions after ageing. The drift is the share of each effect's variance that is
drawn afresh each day: see `Posterior.with_drift`. Vectors are in the new rows' `ParameterLayout`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from adcore import memory
from adcore.compiled import Floats
from adcore.features.levels import Feature
from adcore.fitting.design import Design
from adcore.fitting.fit import FINE_TOLERANCE, MAX_STEPS, posterior_at, run_solver
from adcore.fitting.layout import ParameterLayout
from adcore.fitting.objective import Objective, total_loss
from adcore.model.posterior import Posterior

DRIFTS = (0.0003, 0.002, 0.01, 0.05)
"""The drifts that an update chooses from. A higher drift follows changes sooner, and forgets more.

Zero isn't among them, or a model would in time stop learning.
"""
DEFAULT_DRIFT = 0.002
"""The drift from which the search starts if the parent has none. The further from the best, the more fits it takes."""

_BYTES_PER_SLOT = 64
"""The memory that an update needs for each of the parent's slots. Higher refuses more; lower may overrun the budget."""


@dataclass(frozen=True)
class Update:
    """The result of fitting new rows on top of an aged posterior."""

    objective: Objective
    """The objective at its minimum. Its parameters are the changes from `means`."""
    aged_parent: Callable[[], Posterior]
    """Returns the parent's whole aged posterior, including the slots that the new rows lack."""
    means: Floats
    """Each entry's weight in the aged posterior, before the new rows."""
    prior: Floats
    """Each entry's λ."""
    information: Floats
    """Each entry's Σ p(1−p) over the new rows."""

    @cached_property
    def evidence(self) -> float:
        """The log marginal likelihood of the new rows under the aged posterior, by Laplace's approximation."""
        penalised = self.objective.precision > 0
        q, change = self.objective.precision[penalised], self.objective.parameters[penalised]
        penalty = np.sum(q * change * change + np.log1p(self.information[penalised] / q), dtype=float) / 2
        return -total_loss(self.objective.rows) - float(penalty)

    def posterior(self) -> Posterior:
        """Return the whole updated posterior: the refitted slots, and the parent's other slots, aged."""
        parent, means = self.aged_parent(), self.means + self.objective.parameters
        return parent.updated_with(posterior_at(self.objective, means, self.information, self.prior, parent.l2))


class Updater:
    """Fits a design's rows on top of a parent's posterior that is `days` old."""

    def __init__(self, design: Design, parent: Posterior, days: float) -> None:
        job = f"updating {len(parent.prior):,} weights"
        memory.require(_BYTES_PER_SLOT * len(parent.prior), job, "retrain with fewer conjunctions, days or bits")
        self._layout = layout = ParameterLayout(design, list(parent.l2))
        self._parent, self._days = parent, days
        indices = parent.indices_of(layout.slots)
        indices[layout.copies] = -1
        self._known_entries = np.flatnonzero(indices >= 0)
        self._parent_subset = parent.take(indices[self._known_entries])

    def fit(self, drift: float, own_drifts: Mapping[Feature, float] | None = None) -> Update:
        """Age the parent's posterior at this drift or a feature's own, and fit the new rows with that as the prior."""
        layout, aged = self._layout, self._parent_subset.with_drift(drift, self._days, own_drifts)
        means, prior = np.zeros(layout.size, np.float32), layout.by_feature(aged.l2)
        means[self._known_entries], means[-1] = aged.weights.values, aged.weights.intercept
        prior[self._known_entries] = aged.prior
        precision = prior.copy()
        precision[self._known_entries], precision[-1] = aged.precision, aged.intercept_precision
        objective = Objective(layout, np.zeros_like(means), Objective(layout, means).rows)
        run_solver(objective, precision, FINE_TOLERANCE * total_loss(objective.rows), MAX_STEPS)
        return Update(
            objective,
            partial(self._parent.with_drift, drift, self._days, own_drifts),
            means,
            prior,
            layout.without_copies(objective.information()),
        )

    def best_drift(self, start: float) -> tuple[float, Update]:
        """Return the drift that gives the new rows the most evidence, and the update fitted with it.

        The search climbs through `DRIFTS` from the value nearest to `start`.
        """
        best = int(np.argmin(np.abs(np.log(np.array(DRIFTS) / start))))
        update, origin = self.fit(DRIFTS[best]), best
        for step in (1, -1):
            while (best - origin) * step >= 0 and 0 <= best + step < len(DRIFTS):
                if (other := self.fit(DRIFTS[best + step])).evidence <= update.evidence:
                    break
                update, best = other, best + step
        return DRIFTS[best], update

    def evidence_by_feature(self, update: Update, drifts: Sequence[float]) -> dict[Feature, Floats]:
        """Return each feature's log marginal likelihood at each of some drifts, up to a constant, from just one fit.

        With all the other weights as they were fitted, the rows say of a weight w: b w − ½ h w².
        """
        known, objective = self._known_entries, update.objective
        h = update.information[known].astype(float)
        b = (objective.precision[known] + h) * objective.parameters[known] + h * update.means[known]
        terms = np.zeros((len(drifts), self._layout.size))
        for row, aged in zip(terms, (self._parent_subset.with_drift(each, self._days) for each in drifts), strict=True):
            m, q = aged.weights.values, aged.precision
            row[known] = b * m - h * m * m / 2 + ((b - h * m) ** 2 / (q + h) - np.log1p(h / q)) / 2
        return {feature: terms[:, table].sum(axis=1) for feature, table in self._layout.tables.items()}
