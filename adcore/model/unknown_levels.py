"""How much of some traffic has no value for an input, or a value that a model has no weight for.

The trainer and the scorer both count with this, so that their shares can be compared.
"""

from collections.abc import Mapping

import numpy as np

from adcore.compiled import Floats
from adcore.features.factors import Factor
from adcore.features.hashing import hash_key
from adcore.features.levels import Levels
from adcore.model.model import Model


def counted_factors(model: Model) -> dict[str, Factor]:
    """Return the factor by which each input that the model uses is counted, by the input's name."""
    return {factor.input.name: factor for factor in model.factors}


def count_traffic(model: Model, factors: Mapping[str, Levels], traffic: Floats) -> Floats:
    """Return a row for each of `counted_factors`: all the traffic, its missing part and its unknown part.

    A list's items share their row's traffic. The unknown part is NaN unless the input is a category or a list with
    weights of its own.
    """
    counts = []
    for factor in counted_factors(model).values():
        levels = factors[factor.name]
        parts = traffic if levels.starts is None else levels.repeat_per_value(traffic / np.diff(levels.starts))
        is_missing, unknown = levels.values == hash_key(factor.name)[1], np.nan
        if not factor.is_derived and (factor.name,) in model.features:
            unknown = parts[(model.weights.of_levels(levels) == 0) & ~is_missing].sum()
        counts.append((traffic.sum(), parts[is_missing].sum(), unknown))
    return np.array(counts).reshape(-1, 3)


def as_shares(model: Model, counts: Floats) -> dict[str, tuple[float | None, float | None]]:
    """Return each input's missing and unknown shares, from `count_traffic`. One that can't be told is None."""

    def share(part: float, whole: float) -> float | None:
        return round(part / whole, 6) if whole and not np.isnan(part) else None

    return {
        name: (share(missing, traffic), share(unknown, traffic))
        for name, (traffic, missing, unknown) in zip(counted_factors(model), counts.tolist(), strict=True)
    }
