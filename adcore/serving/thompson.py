"""What Thompson sampling needs: the weights' posterior standard deviations, normal quantiles and seeds."""

import random
from collections.abc import Iterable
from functools import cache
from operator import index
from statistics import NormalDist

import mmh3
import numpy as np

from adcore.compiled import Floats
from adcore.features.levels import Feature
from adcore.model.posterior import Posterior

_QUANTILES = 1 << 12
"""The size of the table of normal quantiles, a power of two. More reach further into the tails, but take more cache."""

# The process's own generator may be seeded alike in every bidder.
_entropy = random.SystemRandom()


class PosteriorStd:
    """The posterior standard deviation of each slot's weight, in `table`, with 0 for a slot that has no weight."""

    def __init__(self, posterior: Posterior) -> None:
        self._l2 = posterior.l2
        self.table = np.zeros(1 << posterior.weights.bits, np.float32)
        self.table[posterior.weights.slots] = posterior.precision**-0.5

    def unseen(self, features: Iterable[Feature]) -> Floats:
        """Return each feature's prior standard deviation, 1/√λ, which applies to a level that training never saw."""
        return np.array([self._l2[feature] ** -0.5 for feature in features], np.float32)


@cache
def normal_quantiles() -> Floats:
    """Return equally likely quantiles of the standard normal distribution, so that a random index gives a draw."""
    return np.array([NormalDist().inv_cdf((rank + 0.5) / _QUANTILES) for rank in range(_QUANTILES)], np.float32)


def draw_seed(seed: int | None) -> int:
    """Return the seed of one draw: random for None, or else hashed, so that neighbouring seeds give unrelated draws."""
    return _entropy.getrandbits(63) if seed is None else mmh3.hash64(str(index(seed)))[0]
