"""Learning each feature's λ, by MacKay's update: λ ← γ / Σ w², where γ counts the weights that the rows decide.

γ = Σ (1 − λ v), where v is a weight's posterior variance. The Hessian's diagonal gives v = 1/(h+λ), which is quick.
But features that overlap each claim the same rows, so it makes γ and λ too large. Probing measures the true γ,
though with a noise that only a feature of many levels averages out.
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
_LARGEST_USUAL_VARIANCE = 0.1
_STEPS_IN_A_PROBE = 10
_MOST_PROBES, _VALUES_IN_ALL_PROBES = 6, 30_000_000
_SAMPLE = 4096
_SCALES = np.geomspace(1e-6, 1, 48)
_USUAL_OVERLAP = 0.35
_MOST_CORRECTION = 4


class TraceEstimate(NamedTuple):
    decided: float
    probes: int

    def share_of(self, diagonal: float) -> float:
        """The true γ over the diagonal's, which is the prior. One probe has a variance of up to 2γ."""
        trust = 1 / (1 + 2 / self.probes / (_USUAL_OVERLAP**2 * diagonal))
        return float(np.clip(1 + trust * (self.decided / diagonal - 1), 1 / _MOST_CORRECTION, 1))


def estimate_l2(
    objective: Objective, preconditioner: Preconditioner, l2: Mapping[Feature, float], probing: bool
) -> dict[Feature, float]:
    """For the features of `l2`, at the objective's minimum."""
    measured, learned = estimate_effective_parameters(objective, preconditioner) if probing else {}, {}
    usual = min(sum(1 / each for each in l2.values()) / max(len(l2), 1), _LARGEST_USUAL_VARIANCE)
    for feature, before in l2.items():
        table = objective.layout.tables[feature]
        own = objective.precision[table] > 0
        information = np.maximum(preconditioner.curvature[table][own] - before, 0)
        weights = objective.parameters[table][own]
        learned[feature] = _iterated(information, weights, before, usual)
        if probing:
            corrected = _iterated(_scaled(information, before, measured[feature]), weights, before, usual)
            learned[feature] = max(corrected, learned[feature] / _MOST_CORRECTION)
    return learned


def estimate_effective_parameters(objective: Objective, preconditioner: Preconditioner) -> dict[Feature, TraceEstimate]:
    """Each γ, by Hutchinson's estimate of a trace. Few rows leave it more to decide, and can afford more probes."""
    layout, random = objective.layout, np.random.default_rng(0)
    values = len(objective.rows) * sum(layout.design.levels_per_row(list(layout.tables)).values())
    probes = int(np.clip(_VALUES_IN_ALL_PROBES // max(values, 1), 1, _MOST_PROBES))
    hessian, inverse = (
        LinearOperator((layout.size, layout.size), each, dtype=np.float32)
        for each in (objective.times_hessian, preconditioner)
    )
    decided = dict.fromkeys(layout.tables, 0.0)
    for _ in range(probes):
        push = np.sqrt(objective.precision) * (2 * random.integers(0, 2, layout.size, np.int8) - 1)
        shares = (push != 0) - push * cg(hessian, push, rtol=1e-4, maxiter=_STEPS_IN_A_PROBE, M=inverse)[0]
        for feature, table in layout.tables.items():
            decided[feature] += float(shares[table].sum(dtype=float)) / probes
    return {feature: TraceEstimate(each, probes) for feature, each in decided.items()}


def _scaled(information: Floats, l2: float, measured: TraceEstimate) -> Floats:
    """The multiple of the diagonal that gives the true γ."""
    share = measured.share_of(float(np.sum(information / (information + l2))) + 1e-9)
    sample = information[:: len(information) // _SAMPLE + 1] * _SCALES[:, None]
    counts = np.sum(sample / (sample + l2), axis=1)
    return information * np.float32(np.exp(np.interp(share * counts[-1], counts, np.log(_SCALES))))


def _iterated(information: Floats, weights: Floats, l2: float, usual: float) -> float:
    """The prior is one more weight, of the usual variance. Between iterations, weights move as the diagonal says."""
    pull = weights * (information + l2)
    for _ in range(_ITERATIONS):
        inverse = 1 / (information + l2)
        l2 = float((np.sum(information * inverse) + 1) / (np.sum(np.square(pull * inverse)) + usual))
    return l2
