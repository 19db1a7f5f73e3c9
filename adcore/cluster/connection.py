"""The driver's connection to a Dask scheduler, and calls that fail when their worker is lost."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from distributed import Client, Future, KilledWorker, wait

from adcore.errors import UnreachableError, WorkerLostError

CONNECT_SECONDS = 30
"""The wait for the scheduler, a first worker or a result. Longer reports an outage late; shorter fails when slow."""
PAUSE_SECONDS = 60
"""How long a paused worker is waited for. Longer delays a night; shorter drops a worker that would have resumed."""
POLL_SECONDS = 1
"""The time between checks that the workers are alive. Longer notices a loss late; shorter burdens the scheduler."""

_clients: dict[str, Any] = {}
"""The Dask client for each scheduler's address, which all connections in this process share."""


class Connection:
    """A Dask client that ties each call to one worker, and raises an error if that worker is lost."""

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
        """The addresses of the workers that have been prepared. Losing any worker empties the list."""

    def submit(self, worker_address: str, function: Callable[..., Any], *arguments: object) -> Future:
        """Submit a call to the worker at this address, and return its future."""
        return self.client.submit(function, *arguments, workers=[worker_address], pure=False)

    def results(self, futures: Sequence[Future], addresses: Sequence[str]) -> list[Any]:
        """Wait for the futures and return their results, or raise if a call fails or one of these workers is lost.

        Dask would wait for ever for a worker that a task is tied to, so this polls whether the workers still run.
        """
        running_at = dict.fromkeys(addresses, time.monotonic())
        with self.translating_errors(addresses):
            while not all(future.done() for future in futures):
                try:
                    with self.client.as_current():
                        wait(futures, POLL_SECONDS)
                except TimeoutError:
                    self._require_workers(running_at)
            fault = next((future.exception() for future in futures if future.status == "error"), None)
            if not fault or isinstance(fault, KilledWorker | WorkerLostError):
                # A result that is lost from here on would be waited for too.
                return [future.result(CONNECT_SECONDS) for future in futures]
        raise fault

    @contextmanager
    def translating_errors(self, addresses: Sequence[str]) -> Iterator[None]:
        """Raise connection failures as `WorkerLostError`, or as `UnreachableError` if the scheduler is gone."""
        try:
            yield
        except (OSError, CancelledError, KilledWorker, WorkerLostError) as error:
            self.workers = []
            if self.client.status != "running":
                raise UnreachableError(f"the Dask scheduler at {self.address} has stopped answering") from error
            cause = (
                error if isinstance(error, WorkerLostError) else f"one of the workers at {', '.join(addresses)} is lost"
            )
            raise WorkerLostError(str(cause)) from error

    def stalled_workers(self) -> dict[str, bool]:
        """Return, by address, whether each worker is stalled: paused for lack of memory, with no call still running."""
        # Unlike `scheduler_info`, this fails if the scheduler doesn't answer.
        workers = self.client.sync(self.client.scheduler.identity, n_workers=-1)["workers"]
        return {
            address: about["status"] == "paused" and not about["metrics"].get("task_counts", {}).get("executing")
            for address, about in workers.items()
        }

    def _require_workers(self, running_at: dict[str, float]) -> None:
        """Raise an error if the scheduler or one of these workers is gone, or the worker has been stalled too long.

        `running_at` has the time at which each was last seen not to be stalled, and is brought up to date.
        """
        if self.client.status != "running":
            raise ConnectionError
        stalled = self.stalled_workers()
        if lost := running_at.keys() - stalled.keys():
            raise WorkerLostError(f"the worker at {min(lost)} is lost")
        for address in running_at:
            if not stalled[address]:
                running_at[address] = time.monotonic()
            elif time.monotonic() - running_at[address] > PAUSE_SECONDS:
                raise WorkerLostError(f"the worker at {address} has paused, as Dask's do when their memory is full")
