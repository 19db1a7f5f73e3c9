"""Choosing each feature's drift for hourly updates, from evidence that is carried from one update to the next.

One hour says little about a drift, and features differ: a news article's rate falls within hours, while a device's
stays. Evidence is in nats, for each of `HOURLY_DRIFTS` against the default, by the feature's name.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from adcore.compiled import Floats
from adcore.features.levels import Feature, feature_name
from adcore.fitting.updating import DEFAULT_DRIFT, DRIFTS

HOURLY_DRIFTS = (*DRIFTS, 0.3, 0.9)
"""The drifts that a feature chooses from. Stored evidence is in this order."""
_DEFAULT = HOURLY_DRIFTS.index(DEFAULT_DRIFT)
_MIN_NATS = 2.0
"""The evidence that a feature needs for a drift of its own. Less forgets by chance; more follows fast effects later."""
_HALF_LIFE = 3.0
"""The days after which evidence counts half. Longer is slower to notice that effects have settled; shorter is noisy."""

Evidence = Mapping[str, Sequence[float]]


def own_drifts(evidence: Evidence, l2: Mapping[Feature, float]) -> dict[Feature, float]:
    """Return the best drift of each feature for which that is clearly not the default.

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
        feature_name(feature): np.round(faded.get(feature_name(feature), 0) + nats - nats[_DEFAULT], 3).tolist()
        for feature, nats in new.items()
    }
