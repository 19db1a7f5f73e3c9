"""The driver's side of a Dask cluster: which worker keeps which day, and what happens when one is lost."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

from distributed import Client, Future, KilledWorker, wait

from adcore.cluster import worker
from adcore.cluster.shards import RemoteShards, Team
from adcore.cluster.worker import Sealed
from adcore.errors import AdcoreError, UnreachableError, WorkerLostError
from adcore.rows.shard import Shard
from adcore.rows.sums import Rows
from adcore.rows.workers import Job, Result

logger = logging.getLogger(__name__)

CONNECT_SECONDS = 30
_LOOK_SECONDS = 1

_clients: dict[str, Any] = {}


class DaskCluster:
    def __init__(self, address: str) -> None:
        self._address = address
        if address not in _clients or _clients[address].status != "running":
            try:
                _clients[address] = Client(
                    address, timeout=CONNECT_SECONDS, set_as_default=False, direct_to_workers=True
                )
            except OSError as error:
                raise UnreachableError(f"cluster.address: no Dask scheduler answers at {address}") from error
        self.client = _clients[address]
        self._workers: list[str] = []
        self._places: dict[int, str] = {}

    def each(self, jobs: Sequence[Job[Result]]) -> Iterator[Result]:
        places = [self._place(number) for number, _ in jobs]
        yield from self._run([(place, job) for place, (_, job) in zip(places, jobs, strict=True)])

    def everywhere(self, job: Callable[[], object]) -> None:
        self._run([(place, job) for place in self._enlisted()])

    def pin(self, numbers_kept: Callable[[], list[int]]) -> None:
        places = self._enlisted()
        for place, numbers in zip(places, self._run([(place, numbers_kept) for place in places]), strict=True):
            self._places |= dict.fromkeys(numbers, place)

    def rows_of(self, pieces: Sequence[Shard]) -> Rows:
        def place(piece: Shard) -> str:
            assert piece.home, "the driver's own rows can't join those of workers"
            return self._place(piece.home.number)

        shares = {at: [replace(p, home=None) for p in own] for at, own in groupby(sorted(pieces, key=place), place)}
        team = Team(self, list(shares))
        self._run([(at, partial(worker.hold, self.client.id, team.number, own)) for at, own in shares.items()])
        return RemoteShards[Shard](team, 0, sum(map(len, pieces)))

    def submit(self, place: str, function: Callable[..., Any], *arguments: object) -> Future:
        return self.client.submit(function, *arguments, workers=[place], pure=False)

    def results(self, futures: Sequence[Future], places: Sequence[str]) -> list[Any]:
        """Dask would wait for ever for a worker that a task is tied to, so this looks whether they are still there."""
        with self.watching(places):
            while not all(future.done() for future in futures):
                try:
                    with self.client.as_current():
                        wait(futures, _LOOK_SECONDS)
                except TimeoutError:
                    self._require(places)
            fault = next((future.exception() for future in futures if future.status == "error"), None)
            if not fault or isinstance(fault, KilledWorker | WorkerLostError):
                # A result that is lost from here on would be waited for too.
                return [future.result(CONNECT_SECONDS) for future in futures]
        raise fault

    @contextmanager
    def watching(self, places: Sequence[str]) -> Iterator[None]:
        try:
            yield
        except (OSError, CancelledError, KilledWorker, WorkerLostError) as error:
            self._workers = []
            if self.client.status != "running":
                raise UnreachableError(f"the Dask scheduler at {self._address} has stopped answering") from error
            cause = (
                error if isinstance(error, WorkerLostError) else f"one of the workers at {', '.join(places)} is lost"
            )
            raise WorkerLostError(str(cause)) from error

    def _run(self, jobs: Sequence[tuple[str, Callable[[], Any]]]) -> list[Any]:
        places = sorted({place for place, _ in jobs})
        with self.watching(places):
            futures = [self.submit(place, worker.run, Sealed(job)) for place, job in jobs]
        return self.results(futures, places)

    def _require(self, places: Sequence[str]) -> None:
        if self.client.status != "running":
            raise ConnectionError
        if lost := set(places) - self.client.nthreads().keys():
            raise WorkerLostError(f"the worker at {min(lost)} is lost")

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
        if not self._workers:
            with suppress(TimeoutError):
                self.client.wait_for_workers(1, CONNECT_SECONDS)
            with self.watching([self._address]):
                if not (places := list(self.client.nthreads())):
                    raise UnreachableError(f"the Dask scheduler at {self._address} has no workers")
                self._refuse_other_software(places)
                clients = self.client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.clients))
                names = self.client.run(worker.prepare, clients=clients, workers=places)
            self._workers = sorted(names, key=names.get)
            logger.info("working on %d Dask workers", len(names))
        return self._workers

    def _refuse_other_software(self, places: list[str]) -> None:
        for place, theirs in self.client.run(worker.software, workers=places, on_error="return").items():
            if isinstance(theirs, OSError):
                raise theirs
            if isinstance(theirs, Exception):
                raise AdcoreError(f"the worker at {place} can't run this adcore; install the same one there ({theirs})")
            for name, ours in worker.software().items():
                if theirs.get(name) != ours:
                    raise AdcoreError(f"the worker at {place} has {name} {theirs.get(name)}, and this process {ours}")
