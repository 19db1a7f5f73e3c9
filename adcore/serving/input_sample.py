"""A sample of the latest requests, which shows whether a bidder sends what the model was trained on.

Scoring only puts a few requests' hashes aside. They are counted when someone asks.
"""

import os
from collections import deque
from collections.abc import Iterable, Mapping
from itertools import repeat
from random import Random
from typing import NamedTuple
from weakref import WeakSet

import numpy as np

from adcore.compiled import Integers
from adcore.features.levels import Levels
from adcore.model.model import Model
from adcore.model.unknown_levels import as_shares, count_traffic
from adcore.store.provenance import RecordedShares

_SIZE = 1000
"""The requests in the sample. More give finer shares, but follow a change more slowly."""
_RATE = 1 / 128
"""The chance that a request enters a full sample. Higher follows a change sooner, but shows in the 99th percentile."""

# The process's own generator is the bidder's, which may have seeded it. NumPy's have a lock, which a fork could copy.
_random = Random()


class InputShares(NamedTuple):
    """The shares of the sampled requests in which an input is missing or unknown to the model, and training's."""

    requests: int
    """The size of the sample. At 0, its shares are None."""
    missing: float | None
    unknown: float | None
    """None for a number, a time, or an input that has no weights of its own."""
    missing_in_training: float | None
    unknown_in_training: float | None


class InputSample:
    """The latest sampled requests to one version. A deque's operations are atomic, so threads need no lock."""

    def __init__(self) -> None:
        self._requests: deque[tuple[tuple[str, ...], Integers]] = deque(maxlen=_SIZE)
        _samples.add(self)

    def wants_request(self) -> bool:
        """Return whether to add the request at hand: each one until the sample is full, and then a few at random."""
        return _random.random() < _RATE or len(self._requests) < _SIZE

    def wanted_rows(self, rows: int) -> Integers:
        """Return which of a batch's rows to add: about as many as if they came one by one, at random."""
        count = max(int(rows * _RATE + _random.random()), min(rows, _SIZE - len(self._requests)))
        return np.array(_random.sample(range(rows), count), np.int64)

    def any_of(self, candidates: int) -> int:
        """Return which of an auction's candidates to add."""
        return _random.randrange(candidates)

    def add(self, factors: tuple[str, ...], requests: Iterable[Integers]) -> None:
        """Add requests, each of which has one hashed level for each of the named factors."""
        self._requests.extend(zip(repeat(factors), requests))

    def shares(self, model: Model, in_training: Mapping[str, RecordedShares]) -> dict[str, InputShares]:
        """Return the shares of each input that the model uses, beside those that its version records."""
        requests = [dict(zip(names, hashes.tolist(), strict=True)) for names, hashes in self._requests.copy()]
        factors = {f.name: Levels(np.array([each[f.name] for each in requests], np.uint32)) for f in model.factors}
        result = {}
        for name, shares in as_shares(model, count_traffic(model, factors, np.ones(len(requests)))).items():
            recorded = in_training.get(name, RecordedShares())
            result[name] = InputShares(len(requests), *shares, recorded.missing, recorded.unknown)
        return result


def one_level_each(levels: Levels, rows: Integers | None = None) -> Integers:
    """Return one level for each of these rows, or for every row. Of a list's items, it is one at random."""
    if levels.starts is None:
        return levels.values[rows]
    firsts, ends = levels.starts[:-1], levels.starts[1:]
    if rows is not None:
        firsts, ends = firsts[rows], ends[rows]
    draws = np.frombuffer(_random.randbytes(4 * firsts.size), np.uint32).reshape(firsts.shape)
    return np.asarray(levels.values[firsts + draws % (ends - firsts)])


def _start_anew() -> None:
    """Empty a forked child's samples, in which its parent's requests would hide its own."""
    _random.seed()
    for sample in _samples:
        sample._requests.clear()


_samples: WeakSet[InputSample] = WeakSet()
os.register_at_fork(after_in_child=_start_anew)
