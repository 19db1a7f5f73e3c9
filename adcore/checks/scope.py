"""Scopes, which name the rows that a finding is about, and the filtering of shards by them.

Times are instants: microseconds since the epoch.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from adcore.days.day import Day
from adcore.features.inputs import Input
from adcore.rows.shard import Shard
from adcore.rows.slicing import filter_rows

FOREVER = 2**62
"""An instant later than any row's."""


class Scope(NamedTuple):
    """The rows of a span of time: all of them, or those with one level of a categorical column."""

    start: int = 0
    stop: int = FOREVER
    column: str | None = None
    level: int | None = None

    def overlap(self, start: int, stop: int) -> int:
        """Return the microseconds that the scope's time span has in common with the span from `start` to `stop`."""
        return max(min(self.stop, stop) - max(self.start, start), 0)

    def contains(self, shard: Shard) -> np.ndarray:
        """Return a mask of the shard's stored rows that are in the scope. None is, if the shard lacks the column."""
        inside = (shard.times >= self.start) & (shard.times < self.stop)
        if self.column is None:
            return inside
        levels = shard.columns.get(Input(self.column, "category").encoded_name)
        return np.asarray(inside & (levels is not None and levels.to_numpy() == self.level))


def outside_mask(scopes: Sequence[Scope], shard: Shard) -> np.ndarray:
    """Return a mask of the shard's stored rows that are in none of the scopes."""
    mask = np.ones(shard.stored_rows, bool)
    for scope in scopes:
        mask &= ~scope.contains(shard)
    return mask


def scopes_overlapping(scopes: Iterable[Scope], day: Day) -> list[Scope]:
    """Return the scopes whose time span overlaps the day."""
    return [scope for scope in scopes if scope.overlap(day.start, day.stop)]


def rows_outside(scopes: Iterable[Scope], day: Day) -> Shard:
    """Return the day's rows that are in none of the scopes."""
    scopes = scopes_overlapping(scopes, day)
    if any(scope.column is None and scope.start <= day.start and day.stop <= scope.stop for scope in scopes):
        return day.shard.slice(0, 0)
    return filter_rows(day.shard, partial(outside_mask, scopes)) if scopes else day.shard


def time_covered(scopes: Iterable[Scope], start: int, stop: int) -> float:
    """Return the share of the time from `start` to `stop` that the scopes cover, ignoring scopes of one level."""
    covered, reached = 0, start
    for scope in sorted(scope[:2] for scope in scopes if scope.column is None):
        covered += Scope(*scope).overlap(reached, stop)
        reached = max(reached, scope[1])
    return covered / (stop - start)
