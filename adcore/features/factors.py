"""Factors: the categorical variables that a model reads off its inputs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from adcore.compiled import Floats, Integers
from adcore.features.hashing import hash_key
from adcore.features.inputs import Input, hash_column
from adcore.features.levels import Levels

TimePart = Literal["hour_of_day", "day_of_week"]

_CONJUNCTION_BUCKETS = 8
# These counts share no divisor, so their edges interleave and the summed steps come out smooth.
_FURTHER_BUCKETS = (3, 23, 61)
_TAILS = (0.001, 0.005, 0.995, 0.999)


@dataclass(frozen=True)
class Factor:
    name: str
    input: Input
    part: TimePart | None = None
    edges: tuple[float, ...] = ()
    """A number's level is the count of edges at or below it."""

    @property
    def conjoinable(self) -> bool:
        """A number joins conjunctions through just one of its bucketings."""
        return self.input.kind != "number" or self.name == self.input.name

    @property
    def is_derived(self) -> bool:
        """Whether its levels are worked out, and not just read from a shard."""
        return self.input.kind in ("number", "time")

    def levels(self, encoded: pa.Array, timezone: str) -> Levels:
        match self.input.kind:
            case "category":
                return Levels(_frozen(encoded.to_numpy()))
            case "list":
                starts = encoded.offsets.to_numpy()
                return Levels(_frozen(encoded.flatten().to_numpy()), starts - starts[0])
            case "number":
                numbers = encoded.to_numpy()
                counts = np.where(np.isnan(numbers), -1, np.searchsorted(self.edges, numbers, side="right"))
            case "time":
                local = encoded.cast(pa.timestamp("us", timezone))
                counts = pc.hour(local) if self.part == "hour_of_day" else pc.day_of_week(local)
                counts = counts.fill_null(-1).to_numpy()
        return Levels(_frozen(self.level_hashes[counts]))

    @cached_property
    def level_hashes(self) -> Integers:
        """The hashes of the levels "0", "1", ... of a number or a time, and last that of "no value"."""
        counts = range(len(self.edges) + 1 if self.part is None else 24)
        return hash_column(pa.array([*map(str, counts), ""]), hash_key(self.name))


def _frozen(hashes: Integers) -> Integers:
    """numba compiles once for writable arrays and once for Arrow's read-only ones; one will do."""
    hashes.flags.writeable = False
    return hashes


def factor_levels(factors: Iterable[Factor], encoded: Mapping[str, pa.Array], timezone: str) -> dict[str, Levels]:
    return {factor.name: factor.levels(encoded[factor.input.encoded_name], timezone) for factor in factors}


def bucket_factors(column: Input, sample: Floats) -> list[Factor]:
    """A number as several factors, from coarse to fine. Each earns its own λ, or is dropped."""
    sample = np.sort(sample[np.isfinite(sample)])
    with np.errstate(over="ignore"):
        narrowed = sample.astype(np.float32).astype(float)
    # Logs may have a value both as a float32 and as a double, and no edge must part the two.
    sample = np.where(np.isin(narrowed, sample), narrowed, sample)
    factors: dict[tuple[float, ...], Factor] = {}
    for buckets in (_CONJUNCTION_BUCKETS, *_FURTHER_BUCKETS):
        shares = [*(np.arange(1, buckets) / buckets), *(_TAILS if buckets == _FURTHER_BUCKETS[-1] else ())]
        edges = _edges(sample, shares)
        name = f"{column.name}/{buckets}" if factors else column.name
        factors.setdefault(edges, Factor(name, column, edges=edges))
    return list(factors.values())


def _edges(sample: Floats, shares: list[float]) -> tuple[float, ...]:
    """Edges lie midway between values seen, so that rounding in a bidder can't move a common value."""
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
