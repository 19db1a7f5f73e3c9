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
"""The resolution of the histogram of delays, in which cached days store them. More is noisier; fewer, coarser."""
_SEEN = "seen"
"""The shard's column for F(t): the chance that a row's event, if it has one, has come."""


@dataclass(frozen=True, eq=False)
class DelayDistribution:
    """The empirical distribution F of the delay from a row to its event, among events inside the window."""

    events: int
    """The number of events that it was measured on."""
    edges: Floats
    """The edges of the bins of delays, in microseconds."""
    shares: Floats
    """The share of the events that have come by each edge."""

    @classmethod
    def of(cls, histograms: Iterable[Mapping[int, int]], window: int) -> "DelayDistribution":
        """Estimate the distribution from days' histograms of delays. `window` is the label window, in microseconds."""
        counts = sum(map(Counter, histograms), Counter[int]())
        bins = np.arange(max(counts, default=0) + 1)
        edges = np.minimum(1e6 * 2 ** ((bins + 1) / BINS_PER_DOUBLING), window)
        # The half keeps any delay from being impossible.
        cumulative = 0.5 + np.cumsum([0, *(counts[delay_bin] for delay_bin in bins.tolist())])
        return cls(counts.total(), np.append(0, edges), cumulative / cumulative[-1])

    def cdf(self, ages: Integers | Floats) -> Floats:
        """Return the share of events that come within each age, which is in microseconds."""
        return np.interp(ages, self.edges, self.shares)

    def quantile(self, share: float) -> timedelta:
        """Return the delay within which this share of the events come."""
        return timedelta(seconds=round(np.interp(share, self.shares, self.edges) / 1e6))

    def first_order_correction(self, now: int, shard: Shard) -> Shard:
        """Return the shard with each row's rate divided by F at the row's age, to allow for events yet to come.

        This is right where events are rare. `delay_corrected` adds the term that depends on the odds.
        """
        seen = self.cdf(now - shard.times)
        return shard.with_rates(shard.rates / seen, **{_SEEN: pa.array(seen)})


def delay_corrected(shards: Iterable[Shard], model: Model) -> list[Shard]:
    """Return the shards with open rows' rates fully corrected for delay, using the odds that the model predicts.

    Open shards must already have the first-order correction. Closed shards are returned as they are.
    """

    def correct(shard: Shard) -> Shard:
        odds = np.exp(model.scores(shard.columns, shard.stored_rows))
        return shard.with_rates(shard.rates * (1 + (1 - shard.columns[_SEEN].to_numpy()) * odds))

    return [shard.transformed(correct) if shard.is_open else shard for shard in shards]
