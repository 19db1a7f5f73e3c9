"""Fitting new rows with an earlier posterior as the prior."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from adcore import memory
from adcore.compiled import Floats
from adcore.fitting.design import Design
from adcore.fitting.fit import FINE_TOLERANCE, MAX_STEPS, posterior_at, run_solver
from adcore.fitting.layout import ParameterLayout
from adcore.fitting.objective import Objective, total_loss
from adcore.model.posterior import Posterior

DRIFTS = (0.0003, 0.002, 0.01, 0.05)
"""None is zero, or a model would in time stop learning."""
DEFAULT_DRIFT = 0.002

_BYTES_PER_SLOT = 64


@dataclass(frozen=True)
class Update:
    objective: Objective
    """Its parameters are the changes from `means`."""
    earlier: Callable[[], Posterior]
    """The prior of every slot, also of those that these rows lack."""
    means: Floats
    prior: Floats
    information: Floats

    @cached_property
    def evidence(self) -> float:
        """The log of the chance that the prior gave these rows (Laplace's approximation)."""
        own = self.objective.precision > 0
        q, change = self.objective.precision[own], self.objective.parameters[own]
        penalty = np.sum(q * change * change + np.log1p(self.information[own] / q), dtype=float) / 2
        return -total_loss(self.objective.rows) - float(penalty)

    def posterior(self) -> Posterior:
        earlier, means = self.earlier(), self.means + self.objective.parameters
        return earlier.updated_with(posterior_at(self.objective, means, self.information, self.prior, earlier.l2))


class Updater:
    """One design's rows, to be folded into a posterior that is `days` old."""

    def __init__(self, design: Design, earlier: Posterior, days: float) -> None:
        job = f"updating {len(earlier.prior):,} weights"
        memory.require(_BYTES_PER_SLOT * len(earlier.prior), job, "retrain with fewer conjunctions, days or bits")
        self._layout = layout = ParameterLayout(design, list(earlier.l2))
        self._earlier, self._days = earlier, days
        places = earlier.indices_of(layout.slots)
        places[layout.copies] = -1
        self._known = np.flatnonzero(places >= 0)
        self._touched = earlier.take(places[self._known])

    def fit(self, drift: float) -> Update:
        layout, aged = self._layout, self._touched.with_drift(drift, self._days)
        means, prior = np.zeros(layout.size, np.float32), layout.by_feature(aged.l2)
        means[self._known], means[-1] = aged.weights.values, aged.weights.intercept
        prior[self._known] = aged.prior
        precision = prior.copy()
        precision[self._known], precision[-1] = aged.precision, aged.intercept_precision
        objective = Objective(layout, np.zeros_like(means), Objective(layout, means).rows)
        run_solver(objective, precision, FINE_TOLERANCE * total_loss(objective.rows), MAX_STEPS)
        return Update(
            objective,
            partial(self._earlier.with_drift, drift, self._days),
            means,
            prior,
            layout.without_copies(objective.information()),
        )

    def best_drift(self, first: float) -> tuple[float, Update]:
        """The drift that best explains the rows, found by walking from the first, and the fit with it."""
        best = int(np.argmin(np.abs(np.log(np.array(DRIFTS) / first))))
        update, origin = self.fit(DRIFTS[best]), best
        for step in (1, -1):
            while (best - origin) * step >= 0 and 0 <= best + step < len(DRIFTS):
                if (other := self.fit(DRIFTS[best + step])).evidence <= update.evidence:
                    break
                update, best = other, best + step
        return DRIFTS[best], update
