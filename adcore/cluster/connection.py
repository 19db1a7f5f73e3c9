"""The driver's connection to a Dask scheduler, and calls that fail when their worker is lost."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from distributed import Client, Future, KilledWorker, wait

from adcore.errors import UnreachableError, WorkerLostError

CONNECT_SECONDS = 30
_LOOK_SECONDS = 1

_clients: dict[str, Any] = {}


class Connection:
    def __init__(self, address: str) -> None:
        self.address = address
        if address not in _clients or _clients[address].status != "running":
            try:
                _clients[address] = Client(
                    address, timeout=CONNECT_SECONDS, set_as_default=False, direct_to_workers=True
                )
            except OSError as error:
                raise UnreachableError(f"cluster.address: no Dask scheduler answers at {address}") from error
        self.client = _clients[address]
        self.workers: list[str] = []
        """The addresses of the workers that are prepared. Losing one empties it."""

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
            self.workers = []
            if self.client.status != "running":
                raise UnreachableError(f"the Dask scheduler at {self.address} has stopped answering") from error
            cause = (
                error if isinstance(error, WorkerLostError) else f"one of the workers at {', '.join(places)} is lost"
            )
            raise WorkerLostError(str(cause)) from error

    def _require(self, places: Sequence[str]) -> None:
        if self.client.status != "running":
            raise ConnectionError
        if lost := set(places) - self.client.nthreads().keys():
            raise WorkerLostError(f"the worker at {min(lost)} is lost")
