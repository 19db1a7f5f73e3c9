"""Fitting weights to rows, and each feature's λ to its weights."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adcore.compiled import Floats
from adcore.features.levels import Feature
from adcore.fitting.design import Design
from adcore.fitting.l2_estimation import estimate_l2
from adcore.fitting.layout import ParameterLayout
from adcore.fitting.lbfgs import minimise
from adcore.fitting.objective import Objective, ScoredBlock, offset_scores, refit_intercept, total_loss
from adcore.fitting.preconditioner import Preconditioner
from adcore.model.model import Weights
from adcore.model.posterior import Posterior
from adcore.rows.map_reduce import Shards

INITIAL_L2 = 10.0
_MOST_FIRST_VARIANCE = 3
COARSE_TOLERANCE, FINE_TOLERANCE = 1e-4, 3e-6
"""Tolerances: a fit ends when its last steps gain less than this share of the loss."""

MAX_STEPS = 300
_STEPS_BETWEEN_L2_ROUNDS = 6
_STEPS_FROM_COLD = 3


@dataclass(frozen=True)
class Fit:
    objective: Objective
    l2: dict[Feature, float]

    @cached_property
    def weights(self) -> Weights:
        return self.objective.layout.weights(self.objective.parameters)

    @property
    def rows(self) -> Shards[ScoredBlock]:
        return self.objective.rows

    def posterior(self) -> Posterior:
        objective = self.objective
        information = objective.layout.without_copies(objective.information())
        return posterior_at(objective, objective.parameters, information, objective.precision, self.l2)

    def evidence(self) -> dict[Feature, float]:
        """By how many nats the fitted rows favour having each feature (Laplace's approximation)."""
        information, evidence = self.objective.information(), {}
        for feature, table in self.objective.layout.tables.items():
            h, w, l2 = information[table], self.objective.parameters[table], self.l2[feature]
            evidence[feature] = float(np.sum(w * w * (h + l2) - np.log1p(h / l2))) / 2
        return evidence


def posterior_at(
    objective: Objective, means: Floats, information: Floats, prior: Floats, l2: Mapping[Feature, float]
) -> Posterior:
    """The vectors are in the objective's layout."""
    layout, precision = objective.layout, objective.precision + information
    return Posterior.of(
        layout.weights(means), layout.by_slot(precision), layout.by_slot(prior), float(precision[-1]), l2
    )


def initial_l2(design: Design, features: Sequence[Feature]) -> dict[Feature, float]:
    """Where learning starts. A list shares one factor's variance between its items.

    Many features share a bounded total, since λs are slow to climb out of a first fit that knows the rows by heart.
    """
    l2 = max(INITIAL_L2, len(features) / _MOST_FIRST_VARIANCE)
    return {feature: l2 * each for feature, each in design.levels_per_row(features).items()}


def fit(
    design: Design,
    l2: Mapping[Feature, float],
    start: Weights | None = None,
    *,
    tolerance: float = FINE_TOLERANCE,
    l2_rounds: int = 0,
    probing: bool = False,
    fixed_l2: Collection[Feature] = (),
    base: Shards[ScoredBlock] | None = None,
) -> Fit:
    """Fit the features of `l2`, on top of the scores in `base` if there are any.

    Each of the `l2_rounds` learns the λs afresh, and `probing` makes the last slower and truer.
    """
    layout, l2 = ParameterLayout(design, list(l2)), dict(l2)
    parameters, cold = _parameters(layout, start), start is None and base is None
    if cold:
        parameters[-1] = refit_intercept(offset_scores(design.blocks))[1]
    objective = Objective(layout, parameters, base)
    if cold:
        # Until then the diagonal is that of a constant model.
        run_solver(objective, layout.by_feature(l2), 0, _STEPS_FROM_COLD)
    enough = tolerance * total_loss(objective.rows)
    for rounds_left in reversed(range(l2_rounds)):
        preconditioner = run_solver(objective, layout.by_feature(l2), enough, _STEPS_BETWEEN_L2_ROUNDS)
        free = {feature: each for feature, each in l2.items() if feature not in fixed_l2}
        l2 |= estimate_l2(objective, preconditioner, free, probing and not rounds_left)
        del preconditioner  # it is as large as the next one
    run_solver(objective, layout.by_feature(l2), enough, MAX_STEPS)
    return Fit(objective, l2)


def _parameters(layout: ParameterLayout, start: Weights | None) -> Floats:
    parameters = np.zeros(layout.size, np.float32)
    if start is not None:
        start = start if start.bits == layout.design.bits else start.fold_into(layout.design.bits)
        parameters[:-1], parameters[-1] = start.table[layout.slots], start.intercept
        parameters[layout.copies] = 0
    return parameters


def run_solver(objective: Objective, precision: Floats, enough: float, steps: int) -> Preconditioner:
    layout, objective.precision = objective.layout, precision
    preconditioner = Preconditioner(layout, objective.information(), objective.precision)
    minimise(objective, preconditioner, enough, steps)
    return preconditioner
