"""Fitting the logistic regression: its weights to the rows, and each feature's L2 penalty λ to its weights.

`objective` states what is minimised. An `l2` mapping gives each feature's λ, and its keys are the model's features.
"""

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
"""The λ from which learning starts. Higher underfits the first fit; lower overfits it, and λ recovers slowly."""
_MAX_INITIAL_VARIANCE = 3
"""The cap on the sum of the features' first 1/λ. Higher lets many features overfit; lower starts them underfitted."""
COARSE_TOLERANCE = 1e-4
"""Selection's fits end when their last steps gain under this share of the loss. Lower is slower; higher is noisier."""
FINE_TOLERANCE = 3e-6
"""A final fit ends when its last steps gain under this share of the loss. Lower is slower; higher is less exact."""

MAX_STEPS = 300
"""The most L-BFGS steps in a solve. More let a hard fit take longer; fewer may stop it short of the minimum."""
_STEPS_BETWEEN_L2_ROUNDS = 6
"""The most steps before each estimate of the λs. More cost time; fewer estimate from unconverged weights."""
_WARM_UP_STEPS = 3
"""Warm-up steps of a fit from zero. More go on with a poor preconditioner; fewer leave the next one poor too."""


@dataclass(frozen=True)
class Fit:
    """A fitted model: the objective at its minimum, and each feature's λ."""

    objective: Objective
    l2: dict[Feature, float]

    @cached_property
    def weights(self) -> Weights:
        """The fitted weights, by slot."""
        return self.objective.layout.weights(self.objective.parameters)

    @property
    def rows(self) -> Shards[ScoredBlock]:
        """The fit rows, with their fitted scores."""
        return self.objective.rows

    def posterior(self) -> Posterior:
        """Return the diagonal Laplace approximation to the weights' posterior."""
        objective = self.objective
        information = objective.layout.without_copies(objective.information())
        return posterior_at(objective, objective.parameters, information, objective.precision, self.l2)

    def penalised_loss(self) -> float:
        """Return the value of the objective: the rows' log loss plus the weights' L2 penalty."""
        objective = self.objective
        return total_loss(self.rows) + float(np.sum(objective.precision * objective.parameters**2, dtype=float)) / 2

    def evidence(self) -> dict[Feature, float]:
        """Return by how many nats the fit rows favour having each feature, by Laplace's approximation."""
        information, evidence = self.objective.information(), {}
        for feature, table in self.objective.layout.tables.items():
            h, w, l2 = information[table], self.objective.parameters[table], self.l2[feature]
            evidence[feature] = float(np.sum(w * w * (h + l2) - np.log1p(h / l2))) / 2
        return evidence


def posterior_at(
    objective: Objective, means: Floats, information: Floats, prior: Floats, l2: Mapping[Feature, float]
) -> Posterior:
    """Build a posterior by slot from vectors in the objective's layout.

    Its precision is the objective's own plus `information`. `prior` is each entry's λ.
    """
    layout, precision = objective.layout, objective.precision + information
    return Posterior.of(
        layout.weights(means), layout.by_slot(precision), layout.by_slot(prior), float(precision[-1]), l2
    )


def initial_l2(design: Design, features: Sequence[Feature]) -> dict[Feature, float]:
    """Return the λ from which each feature's estimation starts.

    A list shares one factor's variance between its items. Many features share a bounded total variance, since λs are
    slow to climb out of a first fit that has memorised the rows.
    """
    l2 = max(INITIAL_L2, len(features) / _MAX_INITIAL_VARIANCE)
    return {feature: l2 * levels for feature, levels in design.levels_per_row(features).items()}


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
    """Fit a logistic regression on the features of `l2`, from the weights `start` and on top of the scores `base`.

    Each of the `l2_rounds` re-estimates the λs, except for the features in `fixed_l2`. `probing` makes the last of
    those estimates slower and more accurate.
    """
    layout, l2 = ParameterLayout(design, list(l2)), dict(l2)
    parameters, cold = _initial_parameters(layout, start), start is None and base is None
    if cold:
        parameters[-1] = refit_intercept(offset_scores(design.blocks))[1]
    objective = Objective(layout, parameters, base)
    if cold:
        # A few steps first, since until then the preconditioner is that of a constant model.
        run_solver(objective, layout.by_feature(l2), 0, _WARM_UP_STEPS)
    min_gain = tolerance * total_loss(objective.rows)
    for rounds_left in reversed(range(l2_rounds)):
        preconditioner = run_solver(objective, layout.by_feature(l2), min_gain, _STEPS_BETWEEN_L2_ROUNDS)
        free = {feature: penalty for feature, penalty in l2.items() if feature not in fixed_l2}
        l2 |= estimate_l2(objective, preconditioner, free, probing and not rounds_left)
        del preconditioner  # it is as large as the next one
    run_solver(objective, layout.by_feature(l2), min_gain, MAX_STEPS)
    return Fit(objective, l2)


def _initial_parameters(layout: ParameterLayout, start: Weights | None) -> Floats:
    """Return the parameter vector that a fit starts from: the weights of `start`, or else zeros."""
    parameters = np.zeros(layout.size, np.float32)
    if start is not None:
        start = start if start.bits == layout.design.bits else start.fold_into(layout.design.bits)
        parameters[:-1], parameters[-1] = start.table[layout.slots], start.intercept
        parameters[layout.copies] = 0
    return parameters


def run_solver(objective: Objective, precision: Floats, min_gain: float, max_steps: int) -> Preconditioner:
    """Minimise the objective in place, with `precision` as its L2 penalties, and return the preconditioner used.

    It stops after `max_steps`, or when the last few steps together gain less than `min_gain` nats.
    """
    layout, objective.precision = objective.layout, precision
    preconditioner = Preconditioner(layout, objective.information(), objective.precision)
    minimise(objective, preconditioner, min_gain, max_steps)
    return preconditioner
