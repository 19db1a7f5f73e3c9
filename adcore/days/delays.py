"""How long events take, and the correction for those that have yet to come.

A row of age t shows its event with probability p F(t), where F is the distribution of delays (Chapelle, "Modeling
delayed feedback in display advertising", 2014). Its odds of looking positive are then the true odds times
F / (1 + (1−F) odds). Subsampling negatives multiplies the odds too, so the correction goes into the row's rate.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pyarrow as pa

from adcore.compiled import Floats, Integers
from adcore.model.model import Model
from adcore.rows.shard import Shard

BINS_PER_DOUBLING = 8
_SEEN = "seen"


@dataclass(frozen=True, eq=False)
class DelayDistribution:
    events: int
    edges: Floats
    """In microseconds."""
    shares: Floats
    """Of the events that come, those that have by each edge."""

    @classmethod
    def of(cls, histograms: Iterable[Mapping[int, int]], window: int) -> "DelayDistribution":
        counts = sum(map(Counter, histograms), Counter[int]())
        bins = np.arange(max(counts, default=0) + 1)
        edges = np.minimum(1e6 * 2 ** ((bins + 1) / BINS_PER_DOUBLING), window)
        # The half keeps any delay from being impossible.
        so_far = 0.5 + np.cumsum([0, *(counts[each] for each in bins.tolist())])
        return cls(counts.total(), np.append(0, edges), so_far / so_far[-1])

    def cdf(self, ages: Integers | Floats) -> Floats:
        return np.interp(ages, self.edges, self.shares)

    def quantile(self, share: float) -> timedelta:
        return timedelta(seconds=round(np.interp(share, self.shares, self.edges) / 1e6))

    def first_order_correction(self, now: int, shard: Shard) -> Shard:
        """Right where events are rare. `delay_corrected` adds the part that depends on the odds."""
        seen = self.cdf(now - shard.times)
        return shard.with_rates(shard.rates / seen, **{_SEEN: pa.array(seen)})


def delay_corrected(shards: Iterable[Shard], model: Model) -> list[Shard]:
    """With the correction for open rows completed, from the odds that this model gives them."""

    def settle(shard: Shard) -> Shard:
        odds = np.exp(model.scores(shard.columns, shard.stored_rows))
        return shard.with_rates(shard.rates * (1 + (1 - shard.columns[_SEEN].to_numpy()) * odds))

    return [shard.transformed(settle) if shard.is_open else shard for shard in shards]
