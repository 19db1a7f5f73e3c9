"""Shards on a cluster. A sum is one round: the function goes out, and the totals come back through a tree."""

import weakref
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any

from adcore.cluster import worker
from adcore.cluster.totals import added, combine
from adcore.cluster.worker import Family, Order, Round, Sealed
from adcore.rows.sums import Derived, Part, Shards, Total

if TYPE_CHECKING:
    from adcore.cluster.connection import DaskCluster

_FAN_IN = 4
_PAST_THE_SCHEDULER_BYTES = 1 << 18

_numbers = count(1)
_teams: weakref.WeakValueDictionary[int, "Team"] = weakref.WeakValueDictionary()


class Team:
    """The workers that hold some rows, and the orders that wait for the next round."""

    def __init__(self, cluster: "DaskCluster", places: list[str]) -> None:
        self._cluster, self._places, self._waiting = cluster, places, deque[Sealed]()
        self.number = next(_numbers)
        _teams[self.number] = self

    def order(self, order: Order) -> None:
        self._waiting.append(Sealed(order))

    def total(self, order: Order) -> Any:
        cluster, places = self._cluster, self._places
        orders = [*(self._waiting.popleft() for _ in range(len(self._waiting))), Sealed(order)]
        round_ = Round(cluster.client.id, self.number, list(_teams), orders)
        with cluster.watching(places):
            if sum(each.nbytes for each in orders) > _PAST_THE_SCHEDULER_BYTES:
                # It leaves the driver once, and the workers pass it on.
                round_ = cluster.client.scatter(round_, workers=places[:1], hash=False)
            level = [(place, cluster.submit(place, worker.carry_out, round_)) for place in places]
            while len(level) > _FAN_IN:
                groups = (level[first : first + _FAN_IN] for first in range(0, len(level), _FAN_IN))
                level = [(g[0][0], cluster.submit(g[0][0], combine, *(total for _, total in g))) for g in groups]
        return added(*cluster.results([total for _, total in level], places))


class RemoteShards(Shards[Part]):
    ideal_total_bytes = 1 << 24  # every pass is a round

    def __init__(self, team: Team, number: int, rows: int) -> None:
        self._team, self._number, self._rows = team, number, rows
        weakref.finalize(self, team.order, partial(_release, number)).atexit = False

    def __len__(self) -> int:
        return self._rows

    def map(self, function: Callable[[Part], Derived]) -> Shards[Derived]:
        """Nothing comes back, so it needs no round of its own."""
        own, derived = self._number, next(_numbers)
        self._team.order(lambda family: family.update({derived: family[own].map(function)}))
        return RemoteShards[Derived](self._team, derived, self._rows)

    def sum(self, function: Callable[[Part], Total]) -> Total:
        own = self._number
        total: Total = self._team.total(lambda family: family[own].sum(function))
        return total

    def accumulate(self, function: Callable[[Part, Total], None], zero: Callable[[], Total]) -> Total:
        own = self._number
        total: Total = self._team.total(lambda family: family[own].accumulate(function, zero))
        return total


def _release(number: int, family: Family) -> None:
    del family[number]
