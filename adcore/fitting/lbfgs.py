"""Preconditioned L-BFGS, with Newton's method along each line."""

from collections import deque
from typing import NamedTuple

import numpy as np

from adcore.compiled import Floats, kernel
from adcore.fitting.objective import Objective, add_scaled
from adcore.fitting.preconditioner import Preconditioner
from adcore.memory import release_pages, spill_if_needed

_MEMORY = 6
_PATIENCE = 3


class _Pair(NamedTuple):
    direction: Floats
    step: float
    gradient_change: Floats
    curvature: float


def minimise(objective: Objective, precondition: Preconditioner, enough: float, max_steps: int) -> int:
    """Step until the last few steps together gain less than `enough` nats. Returns the number taken."""
    pairs: deque[_Pair] = deque(maxlen=_MEMORY)
    gains: deque[float] = deque(maxlen=_PATIENCE)
    gradient = objective.gradient()
    for steps in range(1, max_steps + 1):
        direction = _direction(gradient, pairs, precondition)
        slope = dot(gradient, direction)
        if not slope < 0:
            break
        objective.set_direction(direction)
        step = _line_minimum(objective, slope)
        objective.take_step(step)
        gains.append(-step * slope / 2)
        if steps == max_steps or (len(gains) == _PATIENCE and sum(gains) < enough):
            break
        change, gradient = gradient, objective.gradient()
        np.subtract(gradient, change, out=change)
        if (curvature := dot(direction, change)) > 0:
            pairs.append(_Pair(spill_if_needed(direction), step, spill_if_needed(change), curvature))
        del direction, change  # they may have gone to disk
    return steps


def _direction(gradient: Floats, pairs: deque[_Pair], precondition: Preconditioner) -> Floats:
    """The two-loop recursion. The line search is exact, so the preconditioner needs no rescaling."""
    direction = -gradient
    shares = []
    for pair in reversed(pairs):
        shares.append(dot(pair.direction, direction) / pair.curvature)
        add_scaled(direction, -shares[-1], pair.gradient_change)
        release_pages()
    direction = precondition(direction)
    for pair, share in zip(pairs, reversed(shares), strict=True):
        add_scaled(direction, share * pair.step - dot(pair.gradient_change, direction) / pair.curvature, pair.direction)
        release_pages()
    return direction


def _line_minimum(objective: Objective, first_slope: float) -> float:
    """Newton's steps, kept inside a bracket: at low rates a bare step overshoots by far."""
    low, high, step = 0.0, np.inf, 0.0
    for _ in range(40):
        slope, curvature = objective.derivatives(step)
        low, high = (step, high) if slope < 0 else (low, step)
        newton = step - slope / max(curvature, 1e-300)
        if abs(slope) < 0.05 * -first_slope:
            return newton if low <= newton <= high else step
        step = newton if low < newton < high else (low + high) / 2
    return low


@kernel
def dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for at in range(len(first)):
        total += np.float64(first[at]) * second[at]
    return total
