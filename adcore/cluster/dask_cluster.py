"""A Dask cluster as the driver uses it: which worker stores each day, and sending jobs to that worker."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from adcore.cluster import worker
from adcore.cluster.connection import CONNECT_SECONDS, Connection
from adcore.cluster.shards import RemoteShards, WorkerGroup
from adcore.cluster.worker import PickledPayload
from adcore.errors import AdcoreError, UnreachableError
from adcore.rows.map_reduce import Shards
from adcore.rows.workers import Job, Piece, Result

logger = logging.getLogger(__name__)


class DaskCluster:
    def __init__(self, address: str) -> None:
        self._connection = Connection(address)
        self._places: dict[int, str] = {}

    def run_jobs(self, jobs: Sequence[Job[Result]]) -> Iterator[Result]:
        places = [self._place(number) for number, _ in jobs]
        yield from self._run([(place, job) for place, (_, job) in zip(places, jobs, strict=True)])

    def run_everywhere(self, job: Callable[[], object]) -> None:
        self._run([(place, job) for place in self._enlisted()])

    def pin(self, numbers_kept: Callable[[], list[int]]) -> None:
        places = self._enlisted()
        for place, numbers in zip(places, self._run([(place, numbers_kept) for place in places]), strict=True):
            self._places |= dict.fromkeys(numbers, place)

    def distribute(self, pieces: Sequence[tuple[int, Piece]]) -> Shards[Piece]:
        by_worker = defaultdict[str, list[Piece]](list)
        for number, piece in pieces:
            by_worker[self._place(number)].append(piece)
        group, client = WorkerGroup(self._connection, sorted(by_worker)), self._connection.client
        self._run([(at, partial(worker.store_pieces, client.id, group.number, own)) for at, own in by_worker.items()])
        return RemoteShards[Piece](group, 0, sum(len(piece) for _, piece in pieces))

    def _run(self, jobs: Sequence[tuple[str, Callable[[], Any]]]) -> list[Any]:
        places = sorted({place for place, _ in jobs})
        with self._connection.watching(places):
            futures = [self._connection.submit(place, worker.run_job, PickledPayload(job)) for place, job in jobs]
        return self._connection.results(futures, places)

    def _place(self, number: int) -> str:
        """Days take turns, so that any run of them is spread evenly."""
        workers = self._enlisted()
        if number not in self._places:
            self._places[number] = workers[number % len(workers)]
        elif self._places[number] not in workers:
            loads = Counter(self._places.values())
            self._places[number] = min(workers, key=loads.__getitem__)
        return self._places[number]

    def _enlisted(self) -> list[str]:
        """The workers, in an order that a restart doesn't change."""
        if not self._connection.workers:
            with suppress(TimeoutError):
                self._connection.client.wait_for_workers(1, CONNECT_SECONDS)
            with self._connection.watching([self._connection.address]):
                if not (places := list(self._connection.client.nthreads())):
                    raise UnreachableError(f"the Dask scheduler at {self._connection.address} has no workers")
                self._refuse_other_software(places)
                clients = self._connection.client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.clients))
                names = self._connection.client.run(worker.prepare, clients=clients, workers=places)
            self._connection.workers = sorted(names, key=names.get)
            logger.info("working on %d Dask workers", len(names))
        return self._connection.workers

    def _refuse_other_software(self, places: list[str]) -> None:
        for place, theirs in self._connection.client.run(
            worker.software_versions, workers=places, on_error="return"
        ).items():
            if isinstance(theirs, OSError):
                raise theirs
            if isinstance(theirs, Exception):
                raise AdcoreError(f"the worker at {place} can't run this adcore; install the same one there ({theirs})")
            for name, ours in worker.software_versions().items():
                if theirs.get(name) != ours:
                    raise AdcoreError(f"the worker at {place} has {name} {theirs.get(name)}, and this process {ours}")
