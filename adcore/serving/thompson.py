"""What Thompson sampling draws from."""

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

# The process's own generator may be seeded alike in every bidder.
_entropy = random.SystemRandom()


class PosteriorStd:
    """The standard deviation of each slot's weight, or 0 for a slot without one."""

    def __init__(self, posterior: Posterior) -> None:
        self._l2 = posterior.l2
        self.table = np.zeros(1 << posterior.weights.bits, np.float32)
        self.table[posterior.weights.slots] = posterior.precision**-0.5

    def unseen(self, features: Iterable[Feature]) -> Floats:
        return np.array([self._l2[feature] ** -0.5 for feature in features], np.float32)


@cache
def normal_quantiles() -> Floats:
    return np.array([NormalDist().inv_cdf((rank + 0.5) / _QUANTILES) for rank in range(_QUANTILES)], np.float32)


def draw_seed(seed: int | None) -> int:
    """Hashed, so that neighbouring seeds give unrelated draws."""
    return _entropy.getrandbits(63) if seed is None else mmh3.hash64(str(index(seed)))[0]
