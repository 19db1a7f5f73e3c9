"""Shards whose pieces are on a cluster's workers.

A sum takes one round: a round trip in which the function goes out to the workers, and their totals come back through a
tree of additions. Tasks that return nothing are queued, and go with the next round.
"""

import weakref
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

from adcore.cluster import worker
from adcore.cluster.connection import Connection
from adcore.cluster.reduction import add_totals, combine
from adcore.cluster.worker import PickledPayload, RoundRequest, ShardCache, Task
from adcore.rows.map_reduce import Derived, Piece, Shards, Total

_FAN_IN = 4
"""The totals that one node of the tree adds. More burden that node and the driver; fewer make the tree deeper."""
_MAX_BYTES_VIA_SCHEDULER = 1 << 18
"""The size above which a request bypasses the scheduler. Lower adds a trip to small ones; higher burdens it."""

_numbers = count(1)
_groups: weakref.WeakValueDictionary[int, "WorkerGroup"] = weakref.WeakValueDictionary()
"""The groups that are still in use, by number. Workers free the rows of all others."""


class WorkerGroup:
    """The workers that have one set of rows, and the tasks that are queued for their next round."""

    def __init__(self, connection: Connection, addresses: list[str]) -> None:
        self._connection, self._addresses, self._queued = connection, addresses, deque[PickledPayload]()
        self.number = next(_numbers)
        _groups[self.number] = self

    def enqueue(self, task: Task) -> None:
        """Queue a task for every worker to run in the next round. It is pickled at once."""
        self._queued.append(PickledPayload(task))

    def run_round(self, task: Task) -> Any:
        """Run the queued tasks and then this task on every worker, and return the sum of this task's results."""
        connection, addresses = self._connection, self._addresses
        tasks = [*(self._queued.popleft() for _ in range(len(self._queued))), PickledPayload(task)]
        request = RoundRequest(connection.client.id, self.number, list(_groups), tasks)
        with connection.translating_errors(addresses):
            if sum(payload.nbytes for payload in tasks) > _MAX_BYTES_VIA_SCHEDULER:
                # It leaves the driver once, and the workers pass it on.
                request = connection.client.scatter(request, workers=addresses[:1], hash=False)
            pending = [(address, connection.submit(address, worker.run_tasks, request)) for address in addresses]
            while len(pending) > _FAN_IN:
                batches = (pending[first : first + _FAN_IN] for first in range(0, len(pending), _FAN_IN))
                pending = [(g[0][0], connection.submit(g[0][0], combine, *(total for _, total in g))) for g in batches]
        return add_totals(*connection.results([total for _, total in pending], addresses))


class RemoteShards(Shards[Piece]):
    """`Shards` whose pieces are on a group of workers. The pieces are freed once this handle is dropped."""

    accumulator_bytes = 1 << 24  # larger than for threads, since every pass is a round trip

    def __init__(self, group: WorkerGroup, number: int, rows: int) -> None:
        self._group, self._number, self._rows = group, number, rows
        weakref.finalize(self, group.enqueue, partial(_release, number)).atexit = False

    def __len__(self) -> int:
        return self._rows

    def map(self, function: Callable[[Piece], Derived]) -> Shards[Derived]:
        """Queue a function to be applied to each piece. The results stay on the workers, so it needs no round."""
        number, derived = self._number, next(_numbers)
        self._group.enqueue(lambda shard_cache: shard_cache.update({derived: shard_cache[number].map(function)}))
        return RemoteShards[Derived](self._group, derived, self._rows)

    def sum(self, function: Callable[[Piece], Total]) -> Total:
        """Apply a function to each piece on its worker, and add up the results, in one round."""
        number = self._number
        total: Total = self._group.run_round(lambda shard_cache: shard_cache[number].sum(function))
        return total

    def accumulate(self, function: Callable[[Piece, Total], None], zero: Callable[[], Total]) -> Total:
        """Add each worker's pieces in place to totals made by `zero`, and return their sum, in one round."""
        number = self._number
        total: Total = self._group.run_round(lambda shard_cache: shard_cache[number].accumulate(function, zero))
        return total


def _release(number: int, shard_cache: ShardCache) -> None:
    """Free the shards with this number from a worker's cache."""
    del shard_cache[number]
