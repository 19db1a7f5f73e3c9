"""How effects move from hour to hour: each feature's drift, and what an hour does to all its rows.

Features differ: a news article's rate falls within hours, while a device's stays. One hour says little about a drift,
so the evidence is carried from one update to the next. It is in nats, for each of `HOURLY_DRIFTS` against the first,
by the feature's name.

An hour's effect, such as a lively evening's, passes. It is fitted as part of the intercept and then taken out, or every
level would learn some of it.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from adcore.compiled import Floats
from adcore.features.levels import Feature, feature_name
from adcore.fitting.updating import DRIFTS
from adcore.model.posterior import Posterior

HOURLY_DRIFTS = (*DRIFTS, 0.3, 0.9)
"""The drifts that a feature chooses from. Stored evidence is in this order."""
USUAL_DRIFT = HOURLY_DRIFTS[0]
"""The drift of the intercept, and of a feature without evidence for another.

It is the lowest, since the overall rate would otherwise follow each day's luck.
"""
_MIN_NATS = 2.0
"""The evidence that a feature needs for a drift of its own. Less forgets by chance; more follows fast effects later."""
_HALF_LIFE = 3.0
"""The days after which evidence counts half. Longer is slower to notice that effects have settled; shorter is noisy."""
_HOUR_EFFECT = 0.1
"""The standard deviation of an hour's effect in log odds. Higher is slower to follow a lasting change in the overall
rate; lower leaves more of the effect in the levels' weights."""

Evidence = Mapping[str, Sequence[float]]


def own_drifts(evidence: Evidence, l2: Mapping[Feature, float]) -> dict[Feature, float]:
    """Return the best drift of each feature for which that is clearly not the usual one.

    A posterior can't tell apart the slots of features that have the same λ, so those choose together.
    """
    pooled = defaultdict[float, Floats](lambda: np.zeros(len(HOURLY_DRIFTS)))
    for feature, penalty in l2.items():
        pooled[penalty] += evidence.get(feature_name(feature), 0)
    totals = {feature: pooled[penalty] for feature, penalty in l2.items()}
    return {feature: HOURLY_DRIFTS[np.argmax(nats)] for feature, nats in totals.items() if nats.max() > _MIN_NATS}


def with_new_evidence(earlier: Evidence, days: float, new: Mapping[Feature, Floats]) -> dict[str, list[float]]:
    """Return the evidence of `days` ago, faded, plus that of the new rows' log marginal likelihoods."""
    faded = {name: 0.5 ** (days / _HALF_LIFE) * np.array(nats) for name, nats in earlier.items()}
    return {
        feature_name(feature): np.round(faded.get(feature_name(feature), 0) + nats - nats[0], 3).tolist()
        for feature, nats in new.items()
    }


def with_hour_effect(parent: Posterior, days: float) -> Posterior:
    """Return the posterior with an intercept that includes the unknown effect of the hours of the next `days`."""
    return replace(parent, intercept_precision=1 / (1 / parent.intercept_precision + _hour_variance(days)))


def without_hour_effect(prior: Posterior, fitted: Posterior, days: float) -> Posterior:
    """Return the posterior that was fitted from a prior with an hour's effect, with only its lasting intercept."""
    lasting = 1 / prior.intercept_precision - _hour_variance(days)
    share, before = lasting * prior.intercept_precision, prior.weights.intercept
    weights = replace(fitted.weights, intercept=before + share * (fitted.weights.intercept - before))
    variance = lasting * (1 - share) + share**2 / fitted.intercept_precision
    return replace(fitted, weights=weights, intercept_precision=1 / variance)


def _hour_variance(days: float) -> float:
    """Return the variance of the mean effect of the hours in a span of time."""
    return _HOUR_EFFECT**2 / max(24 * days, 1)
