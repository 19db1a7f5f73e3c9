"""A Dask cluster as the driver uses it: which worker stores each day, and sending jobs to the workers."""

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
from adcore.rows.workers import Job, Piece, Result, SizedJob, deal

logger = logging.getLogger(__name__)


class DaskCluster:
    """A `Cluster` on Dask, which remembers the worker for each job number."""

    def __init__(self, address: str) -> None:
        self._connection = Connection(address)
        self._worker_by_number: dict[int, str] = {}

    @property
    def size(self) -> int:
        """Return the number of workers."""
        return len(self._prepared_workers())

    def run_jobs(self, jobs: Sequence[Job[Result]]) -> Iterator[Result]:
        """Run each job on the worker for its number, and yield the results in the jobs' order."""
        addresses = [self._worker_for(number) for number, _ in jobs]
        yield from self._run([(worker_address, job) for worker_address, (_, job) in zip(addresses, jobs, strict=True)])

    def spread_jobs(self, jobs: Sequence[SizedJob[Result]]) -> Iterator[Result]:
        """Deal jobs to the workers by their sizes, and yield the results in the jobs' order."""
        workers = self._prepared_workers()
        shares = deal([size for size, _ in jobs], len(workers))
        yield from self._run([(workers[share], job) for share, (_, job) in zip(shares, jobs, strict=True)])

    def run_everywhere(self, job: Callable[[], Result]) -> list[Result]:
        """Run a job once on every worker, and return the results."""
        return self._run([(worker_address, job) for worker_address in self._prepared_workers()])

    def pin(self, list_stored_numbers: Callable[[], list[int]]) -> None:
        """Ask every worker which job numbers it has files for, and send later jobs with those numbers to it."""
        for worker_address, numbers in zip(
            self._prepared_workers(), self.run_everywhere(list_stored_numbers), strict=True
        ):
            self._worker_by_number |= dict.fromkeys(numbers, worker_address)

    def distribute(self, pieces: Sequence[tuple[int, Piece]]) -> Shards[Piece]:
        """Send each piece to the worker for its number, and return a handle for mapping and summing over them."""
        by_worker = defaultdict[str, list[Piece]](list)
        for number, piece in pieces:
            by_worker[self._worker_for(number)].append(piece)
        group, client = WorkerGroup(self._connection, sorted(by_worker)), self._connection.client
        self._run(
            [
                (address, partial(worker.store_pieces, client.id, group.number, batch))
                for address, batch in by_worker.items()
            ]
        )
        return RemoteShards[Piece](group, 0, sum(len(piece) for _, piece in pieces))

    def _run(self, jobs: Sequence[tuple[str, Callable[[], Any]]]) -> list[Any]:
        """Run each (address, function) on the worker at that address, and return the results in order.

        A worker's functions travel together, so that what they share is pickled once.
        """
        by_worker = defaultdict[str, list[Callable[[], Any]]](list)
        for worker_address, job in jobs:
            by_worker[worker_address].append(job)
        addresses = sorted(by_worker)
        with self._connection.translating_errors(addresses):
            futures = [
                self._connection.submit(worker_address, worker.run_jobs, PickledPayload(batch))
                for worker_address, batch in by_worker.items()
            ]
        results = dict(zip(by_worker, map(iter, self._connection.results(futures, addresses)), strict=True))
        return [next(results[worker_address]) for worker_address, _ in jobs]

    def _worker_for(self, number: int) -> str:
        """Return the address of the worker for a job number, assigning one if the number is new or its worker lost.

        New numbers take turns, so that any range of days is spread evenly. A lost worker's go to the least loaded.
        """
        workers = self._prepared_workers()
        if number not in self._worker_by_number:
            self._worker_by_number[number] = workers[number % len(workers)]
        elif self._worker_by_number[number] not in workers:
            loads = Counter(self._worker_by_number.values())
            self._worker_by_number[number] = min(workers, key=loads.__getitem__)
        return self._worker_by_number[number]

    def _prepared_workers(self) -> list[str]:
        """Return the workers' addresses, in an order that a restart doesn't change.

        On first use, and after a loss, it waits for a worker, checks the workers' software and prepares them. Those
        that have paused are left out.
        """
        if not self._connection.workers:
            with suppress(TimeoutError):
                self._connection.client.wait_for_workers(1, CONNECT_SECONDS)
            with self._connection.translating_errors([self._connection.address]):
                if not (addresses := list(self._connection.client.nthreads())):
                    raise UnreachableError(f"the Dask scheduler at {self._connection.address} has no workers")
                self._require_same_software(addresses)
                clients = self._connection.client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.clients))
                names = self._connection.client.run(worker.prepare, clients=clients, peers=addresses, workers=addresses)
                stalled = self._connection.stalled_workers()
            if not (running := [address for address in names if not stalled.get(address, True)]):
                raise UnreachableError(f"every Dask worker at {self._connection.address} has paused for lack of memory")
            if paused := sorted(names.keys() - set(running)):
                logger.warning("leaving out the paused workers at %s, and their cached days", ", ".join(paused))
            self._connection.workers = sorted(running, key=names.get)
            logger.info("working on %d Dask workers", len(running))
        return self._connection.workers

    def _require_same_software(self, addresses: list[str]) -> None:
        """Raise an error if a worker's Python, adcore code or libraries differ from this process's."""
        for worker_address, theirs in self._connection.client.run(
            worker.software_versions, workers=addresses, on_error="return"
        ).items():
            if isinstance(theirs, OSError):
                raise theirs
            if isinstance(theirs, Exception):
                raise AdcoreError(
                    f"the worker at {worker_address} can't run this adcore; install the same one there ({theirs})"
                )
            for name, ours in worker.software_versions().items():
                if theirs.get(name) != ours:
                    raise AdcoreError(
                        f"the worker at {worker_address} has {name} {theirs.get(name)}, and this process {ours}"
                    )
