"""The solver: preconditioned L-BFGS, with Newton's method as its line search. Vectors are parameter vectors."""

from collections import deque
from typing import NamedTuple

import numpy as np

from adcore.compiled import Floats, kernel
from adcore.fitting.objective import Objective, add_scaled
from adcore.fitting.preconditioner import Preconditioner
from adcore.memory import release_pages, spill_if_needed

_HISTORY_STEPS = 6
"""The past steps that L-BFGS remembers. Each costs two parameter vectors; fewer need more steps to converge."""
_PATIENCE = 3
"""The last steps whose gains are added up to decide on stopping. More waste steps; fewer stop at one poor step."""
_NEGLIGIBLE_GAIN = 0.02
"""The share of the least gain below which one step alone ends a fit. Lower wastes steps; higher stops at a poor one."""


class _CurvaturePair(NamedTuple):
    """One past step of L-BFGS. `curvature` is the dot product of its direction and the change in the gradient."""

    direction: Floats
    step: float
    gradient_change: Floats
    curvature: float


def minimise(objective: Objective, precondition: Preconditioner, min_gain: float, max_steps: int) -> int:
    """Move the objective towards its minimum by L-BFGS, in place, and return the number of steps.

    It stops after `max_steps`, or when the last few steps together gain less than `min_gain` nats.
    """
    pairs: deque[_CurvaturePair] = deque(maxlen=_HISTORY_STEPS)
    gains: deque[float] = deque(maxlen=_PATIENCE)
    gradient = objective.gradient()
    for steps in range(1, max_steps + 1):
        direction = _search_direction(gradient, pairs, precondition)
        slope = dot(gradient, direction)
        if not slope < 0:
            break
        step = _line_search(objective, direction, slope)
        objective.take_step(step)
        gains.append(-step * slope / 2)
        has_stalled = len(gains) == _PATIENCE and sum(gains) < min_gain
        if steps == max_steps or has_stalled or gains[-1] < _NEGLIGIBLE_GAIN * min_gain:
            break
        change, gradient = gradient, objective.gradient()
        np.subtract(gradient, change, out=change)
        if (curvature := dot(direction, change)) > 0:
            pairs.append(_CurvaturePair(spill_if_needed(direction), step, spill_if_needed(change), curvature))
        del direction, change  # they may have gone to disk
    return steps


def _search_direction(gradient: Floats, pairs: deque[_CurvaturePair], precondition: Preconditioner) -> Floats:
    """Return the next search direction, by L-BFGS's two-loop recursion.

    The line search is exact, so the preconditioner needs no rescaling.
    """
    direction = -gradient
    alphas = []
    for pair in reversed(pairs):
        alphas.append(dot(pair.direction, direction) / pair.curvature)
        add_scaled(direction, -alphas[-1], pair.gradient_change)
        release_pages()
    direction = precondition(direction)
    for pair, alpha in zip(pairs, reversed(alphas), strict=True):
        add_scaled(direction, alpha * pair.step - dot(pair.gradient_change, direction) / pair.curvature, pair.direction)
        release_pages()
    return direction


def _line_search(objective: Objective, direction: Floats, first_slope: float) -> float:
    """Set the objective's search direction, and return the step length that minimises it along that.

    Newton's steps are confined to a bracket, since at low positive rates an unguarded step overshoots by far.
    """
    low, high, step = 0.0, np.inf, 0.0
    slope, curvature = objective.set_direction(direction)
    for _ in range(40):
        low, high = (step, high) if slope < 0 else (low, step)
        newton = step - slope / max(curvature, 1e-300)
        if abs(slope) < 0.05 * -first_slope:
            return newton if low <= newton <= high else step
        step = newton if low < newton < high else (low + high) / 2
        slope, curvature = objective.derivatives(step)
    return low


@kernel
def dot(first: Floats, second: Floats) -> float:
    """Return the dot product of two vectors, summed in float64."""
    total = 0.0
    for at in range(len(first)):
        total += np.float64(first[at]) * second[at]
    return total
