"""Learning each feature's L2 penalty λ, by MacKay's update.

    λ ← γ / Σ w²,    γ = Σ (1 − λ v)

The sums are over the feature's weights w, and v is a weight's posterior variance. γ is the effective number of
parameters: how many of the weights the rows decide, rather than the prior.

The Hessian's diagonal gives v = 1/(h+λ), where h = Σ p(1−p) is a weight's information. That is quick, but features that
overlap each claim the same rows, so it makes γ and λ too large. Probing, which solves the Hessian against random
vectors, measures the true γ, though with a noise that only a feature of many levels averages out.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from adcore.compiled import Floats
from adcore.features.levels import Feature
from adcore.fitting.objective import Objective
from adcore.fitting.preconditioner import Preconditioner

_ITERATIONS = 3
"""MacKay updates between two fits. More move λ further, but lean harder on the diagonal's guess of the weights."""
_MAX_TYPICAL_VARIANCE = 0.1
"""The cap on the variance that λ's prior expects. Higher lets small features overfit; lower shrinks real effects."""
_CG_STEPS_PER_PROBE = 10
"""Conjugate-gradient steps in a probe. Each costs a pass over the rows; too few overestimate γ."""
_MAX_PROBES = 6
"""The most probes in an estimate. More cost time; fewer leave γ noisier."""
_PROBE_BUDGET = 30_000_000
"""The budget for probes × rows × levels per row. Higher slows large fits; lower leaves their γ noisier."""
_SAMPLE_WEIGHTS = 4096
"""The most weights on which the diagonal's scale is solved for. More cost time; fewer make the scale noisier."""
_SCALES = np.geomspace(1e-6, 1, 48)
"""The multiples of the diagonal to interpolate between. More cost time; fewer interpolate less exactly."""
_TYPICAL_OVERLAP = 0.35
"""The prior standard deviation of true γ over diagonal γ. Higher trusts noisy probes; lower ignores real overlap."""
_MAX_CORRECTION = 4
"""The most by which probing may divide γ or λ. Higher lets a bad probe cause overfitting; lower leaves λ too large."""


class TraceEstimate(NamedTuple):
    """A feature's effective number of parameters γ, as measured by some random probes."""

    effective_parameters: float
    probes: int

    def correction_factor(self, diagonal_gamma: float) -> float:
        """Return the measured γ over the diagonal's γ, shrunk towards 1 as far as the probes are noisy.

        The diagonal's γ acts as the prior. One probe has a variance of up to 2γ.
        """
        trust = 1 / (1 + 2 / self.probes / (_TYPICAL_OVERLAP**2 * diagonal_gamma))
        return float(np.clip(1 + trust * (self.effective_parameters / diagonal_gamma - 1), 1 / _MAX_CORRECTION, 1))


def estimate_l2(
    objective: Objective, preconditioner: Preconditioner, l2: Mapping[Feature, float], probing: bool
) -> dict[Feature, float]:
    """Return a new λ for each feature of `l2`, given an objective that is at its minimum for those λs.

    With `probing`, γ is corrected for the overlap between features, which costs passes over the rows.
    """
    measured, learned = estimate_effective_parameters(objective, preconditioner) if probing else {}, {}
    typical_variance = min(sum(1 / penalty for penalty in l2.values()) / max(len(l2), 1), _MAX_TYPICAL_VARIANCE)
    for feature, old_l2 in l2.items():
        table = objective.layout.tables[feature]
        penalised = objective.precision[table] > 0
        information = np.maximum(preconditioner.curvature[table][penalised] - old_l2, 0)
        weights = objective.parameters[table][penalised]
        learned[feature] = _iterate_mackay(information, weights, old_l2, typical_variance)
        if probing:
            corrected = _iterate_mackay(
                _rescale_information(information, old_l2, measured[feature]), weights, old_l2, typical_variance
            )
            learned[feature] = max(corrected, learned[feature] / _MAX_CORRECTION)
    return learned


def estimate_effective_parameters(objective: Objective, preconditioner: Preconditioner) -> dict[Feature, TraceEstimate]:
    """Return each feature's effective number of parameters γ, by Hutchinson's estimate of a trace.

    Few rows get more probes: λ matters more there, and a probe is cheaper.
    """
    layout, random = objective.layout, np.random.default_rng(0)
    values = len(objective.rows) * sum(layout.design.levels_per_row(list(layout.tables)).values())
    probes = int(np.clip(_PROBE_BUDGET // max(values, 1), 1, _MAX_PROBES))
    hessian, inverse = (
        LinearOperator((layout.size, layout.size), operator, dtype=np.float32)
        for operator in (objective.times_hessian, preconditioner)
    )
    gammas = dict.fromkeys(layout.tables, 0.0)
    for _ in range(probes):
        probe = np.sqrt(objective.precision) * (2 * random.integers(0, 2, layout.size, np.int8) - 1)
        shares = (probe != 0) - probe * cg(hessian, probe, rtol=1e-4, maxiter=_CG_STEPS_PER_PROBE, M=inverse)[0]
        for feature, table in layout.tables.items():
            gammas[feature] += float(shares[table].sum(dtype=float)) / probes
    return {feature: TraceEstimate(gamma, probes) for feature, gamma in gammas.items()}


def _rescale_information(information: Floats, l2: float, measured: TraceEstimate) -> Floats:
    """Return a feature's information, scaled down so that the diagonal formula for γ agrees with the probes."""
    share = measured.correction_factor(float(np.sum(information / (information + l2))) + 1e-9)
    sample = information[:: len(information) // _SAMPLE_WEIGHTS + 1] * _SCALES[:, None]
    gammas = np.sum(sample / (sample + l2), axis=1)
    return information * np.float32(np.exp(np.interp(share * gammas[-1], gammas, np.log(_SCALES))))


def _iterate_mackay(information: Floats, weights: Floats, l2: float, typical_variance: float) -> float:
    """Return a feature's λ after a few MacKay updates, starting from `l2`.

    The prior on λ is one more weight, of the typical variance. Between updates, weights move as the diagonal predicts.
    """
    residual_sums = weights * (information + l2)
    for _ in range(_ITERATIONS):
        inverse = 1 / (information + l2)
        l2 = float(
            (np.sum(information * inverse) + 1) / (np.sum(np.square(residual_sums * inverse)) + typical_variance)
        )
    return l2
