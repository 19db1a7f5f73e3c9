"""Shards on a cluster. A sum is one round: the function goes out, and the totals come back through a tree."""

import weakref
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

from adcore.cluster import worker
from adcore.cluster.connection import Connection
from adcore.cluster.reduction import add_totals, combine
from adcore.cluster.worker import PartitionCache, PickledPayload, RoundRequest, Task
from adcore.rows.map_reduce import Derived, Piece, Shards, Total

_FAN_IN = 4
_PAST_THE_SCHEDULER_BYTES = 1 << 18

_numbers = count(1)
_groups: weakref.WeakValueDictionary[int, "WorkerGroup"] = weakref.WeakValueDictionary()


class WorkerGroup:
    """The workers that hold some rows, and the orders that wait for the next round."""

    def __init__(self, connection: Connection, places: list[str]) -> None:
        self._connection, self._places, self._waiting = connection, places, deque[PickledPayload]()
        self.number = next(_numbers)
        _groups[self.number] = self

    def order(self, order: Task) -> None:
        self._waiting.append(PickledPayload(order))

    def total(self, order: Task) -> Any:
        connection, places = self._connection, self._places
        orders = [*(self._waiting.popleft() for _ in range(len(self._waiting))), PickledPayload(order)]
        round_ = RoundRequest(connection.client.id, self.number, list(_groups), orders)
        with connection.watching(places):
            if sum(each.nbytes for each in orders) > _PAST_THE_SCHEDULER_BYTES:
                # It leaves the driver once, and the workers pass it on.
                round_ = connection.client.scatter(round_, workers=places[:1], hash=False)
            level = [(place, connection.submit(place, worker.run_tasks, round_)) for place in places]
            while len(level) > _FAN_IN:
                batches = (level[first : first + _FAN_IN] for first in range(0, len(level), _FAN_IN))
                level = [(g[0][0], connection.submit(g[0][0], combine, *(total for _, total in g))) for g in batches]
        return add_totals(*connection.results([total for _, total in level], places))


class RemoteShards(Shards[Piece]):
    accumulator_bytes = 1 << 24  # every pass is a round

    def __init__(self, group: WorkerGroup, number: int, rows: int) -> None:
        self._group, self._number, self._rows = group, number, rows
        weakref.finalize(self, group.order, partial(_release, number)).atexit = False

    def __len__(self) -> int:
        return self._rows

    def map(self, function: Callable[[Piece], Derived]) -> Shards[Derived]:
        """Nothing comes back, so it needs no round of its own."""
        own, derived = self._number, next(_numbers)
        self._group.order(lambda family: family.update({derived: family[own].map(function)}))
        return RemoteShards[Derived](self._group, derived, self._rows)

    def sum(self, function: Callable[[Piece], Total]) -> Total:
        own = self._number
        total: Total = self._group.total(lambda family: family[own].sum(function))
        return total

    def accumulate(self, function: Callable[[Piece, Total], None], zero: Callable[[], Total]) -> Total:
        own = self._number
        total: Total = self._group.total(lambda family: family[own].accumulate(function, zero))
        return total


def _release(number: int, family: PartitionCache) -> None:
    del family[number]
