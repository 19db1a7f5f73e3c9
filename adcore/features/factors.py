"""Factors: the categorical variables that a model makes from its inputs.

A category or a list is one factor. A number gives a factor for each way of cutting it into buckets, and a time gives
the hour of the day or the day of the week. A factor's values are its levels.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from adcore.arrow import pa, pc
from adcore.compiled import Floats, Integers
from adcore.features.hashing import hash_key
from adcore.features.inputs import Input, hash_column
from adcore.features.levels import Levels

TimePart = Literal["hour_of_day", "day_of_week"]

_CONJUNCTION_BUCKETS = 8
"""The buckets of the factor through which a number joins conjunctions.

More resolve finer effects, on fewer rows each.
"""
_FURTHER_BUCKETS = (3, 23, 61)
"""The bucket counts of a number's other factors. More follow its effect more closely, but each is a feature to fit.

The counts share no divisor, so their edges interleave and the summed steps come out smooth.
"""
_TAIL_QUANTILES = (0.001, 0.005, 0.995, 0.999)
"""Extra edges for the finest bucketing. Further out they leave too few rows; further in they blur extreme values."""


@dataclass(frozen=True)
class Factor:
    """A categorical variable made from one input: its values, a number's buckets, or a time's hour or weekday."""

    name: str
    input: Input
    part: TimePart | None = None
    edges: tuple[float, ...] = ()
    """A number's bucket edges. Its level is the count of edges at or below it."""
    is_folded: bool = False
    """Whether bidders don't have it, so that it is folded out of the model before publishing."""

    @property
    def conjoinable(self) -> bool:
        """Whether the factor may join conjunctions. A number does so through just one of its bucketings."""
        return self.input.kind != "number" or self.name == self.input.name

    @property
    def is_derived(self) -> bool:
        """Whether the factor's levels are computed from a number or a time, and not just read from a shard."""
        return self.input.kind in ("number", "time")

    def levels(self, encoded: pa.Array, timezone: str) -> Levels:
        """Return the hash of each row's level, or levels, given the encoded column of the factor's input."""
        match self.input.kind:
            case "category":
                return Levels(_read_only(encoded.to_numpy()))
            case "list":
                starts = encoded.offsets.to_numpy()
                return Levels(_read_only(encoded.flatten().to_numpy()), starts - starts[0])
            case "number":
                numbers = encoded.to_numpy()
                indices = np.where(np.isnan(numbers), -1, np.searchsorted(self.edges, numbers, side="right"))
            case "time":
                local = encoded.cast(pa.timestamp("us", timezone))
                indices = pc.hour(local) if self.part == "hour_of_day" else pc.day_of_week(local)
                indices = indices.fill_null(-1).to_numpy()
        return Levels(_read_only(self.level_hashes[indices]))

    @cached_property
    def level_hashes(self) -> Integers:
        """The hashes of the levels "0", "1", ... of a number or a time, and last that of "no value"."""
        indices = range(len(self.edges) + 1 if self.part is None else 24)
        return hash_column(pa.array([*map(str, indices), ""]), hash_key(self.name))


def _read_only(hashes: Integers) -> Integers:
    """Mark an array read-only, like Arrow's, and return it. numba would compile again for a writable array."""
    hashes.flags.writeable = False
    return hashes


def factor_levels(factors: Iterable[Factor], encoded: Mapping[str, pa.Array], timezone: str) -> dict[str, Levels]:
    """Return each factor's hashed levels by its name, given the encoded columns by `Input.encoded_name`."""
    return {factor.name: factor.levels(encoded[factor.input.encoded_name], timezone) for factor in factors}


def bucket_factors(column: Input, sample: Floats) -> list[Factor]:
    """Return a numeric input's factors: bucketings of several sizes, cut at the quantiles of a sample.

    Each gets its own λ, or is dropped. The first has the input's own name, and bucketings with equal edges count once.
    """
    sample = np.sort(sample[np.isfinite(sample)])
    with np.errstate(over="ignore"):
        narrowed = sample.astype(np.float32).astype(float)
    # Logs may have a value both as a float32 and as a double, and no edge must part the two.
    sample = np.where(np.isin(narrowed, sample), narrowed, sample)
    factors: dict[tuple[float, ...], Factor] = {}
    for buckets in (_CONJUNCTION_BUCKETS, *_FURTHER_BUCKETS):
        shares = [*(np.arange(1, buckets) / buckets), *(_TAIL_QUANTILES if buckets == _FURTHER_BUCKETS[-1] else ())]
        edges = _bucket_edges(sample, shares)
        name = f"{column.name}/{buckets}" if factors else column.name
        factors.setdefault(edges, Factor(name, column, edges=edges))
    return list(factors.values())


def _bucket_edges(sample: Floats, shares: list[float]) -> tuple[float, ...]:
    """Return bucket edges at about these quantiles of a sample, or between all its values if they are few.

    Edges lie midway between values seen, so that rounding in a bidder can't move a common value.
    """
    distinct = np.unique(sample)
    if len(distinct) <= len(shares) + 1:
        gaps = np.arange(len(distinct) - 1)
    else:
        at = np.searchsorted(distinct, np.quantile(sample, shares, method="lower"))
        ranks, hits = np.unique(at, return_counts=True)
        # A value that spans several quantiles, or is the largest, gets an edge below it too.
        gaps = np.union1d(ranks, ranks[(hits > 1) | (ranks == len(distinct) - 1)] - 1)
        gaps = gaps[(gaps >= 0) & (gaps < len(distinct) - 1)]
    return tuple((distinct[gaps] / 2 + distinct[gaps + 1] / 2).tolist())
