"""Copying files from one worker's folder to another's, directly and a chunk at a time.

Dask's own transfers would hold a whole file in memory at both ends. So this adds handlers to each worker, in the way
that Dask's shuffle does.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from distributed.utils import sync

from adcore.cluster.connection import POLL_SECONDS
from adcore.errors import WorkerLostError
from adcore.files import atomic_write

_CHUNK_BYTES = 1 << 24
"""How much of a file is sent at a time. More takes more memory; less, more round trips."""


class Peers:
    """One worker's end of the transfers: it serves the files in its folder, and fetches those of the other workers."""

    def __init__(self, dask_worker: Any, folder: Path, addresses: Sequence[str]) -> None:
        self._worker, self._folder = dask_worker, folder
        self._others = [address for address in addresses if address != dask_worker.address]
        dask_worker.handlers.update(adcore_has=self._has, adcore_read=self._read)

    def fetch(self, path: Path) -> bool:
        """Copy another worker's file to the same `path` in this worker's folder, and return whether any had it."""
        name = str(path.relative_to(self._folder))
        if not (holder := sync(self._worker.loop, self._find_holder, name)):
            return False
        with atomic_write(path) as temporary, temporary.open("wb") as file:
            while chunk := sync(self._worker.loop, self._ask, holder, "adcore_read", name=name, start=file.tell()):
                file.write(chunk)
        return True

    async def _find_holder(self, name: str) -> str | None:
        """Return the address of the first worker to say that it has a file. Raise if only a lost one can have it."""

        async def has(address: str) -> str | None:
            return address if await self._ask(address, "adcore_has", name=name) else None

        answers = [asyncio.ensure_future(has(address)) for address in self._others]
        # It collects the errors of those that aren't waited for, which asyncio would otherwise log.
        everyone = asyncio.gather(*answers, return_exceptions=True)
        for answer in asyncio.as_completed(answers):
            with suppress(WorkerLostError):
                if holder := await answer:
                    return holder
        if fault := next(filter(None, await everyone), None):
            raise WorkerLostError(str(fault))
        return None

    async def _ask(self, address: str, handler: str, **arguments: object) -> Any:
        """Call a handler of another worker, and return its answer.

        Dask would go on trying to reach a worker that has gone, so this polls whether the scheduler still lists it.
        """
        call = asyncio.ensure_future(getattr(self._worker.rpc(address), handler)(**arguments))
        try:
            while not (await asyncio.wait([call], timeout=POLL_SECONDS))[0]:
                if address not in await self._worker.scheduler.ncores():
                    raise WorkerLostError(f"the worker at {address} is lost")
            return call.result()
        except OSError as error:  # also if the file has just left its cache
            raise WorkerLostError(f"the worker at {address} failed to send a file: {error}") from error
        finally:
            call.cancel()

    def _has(self, name: str) -> bool:
        """Return whether this worker's folder has a file."""
        return (self._folder / name).is_file()

    async def _read(self, name: str, start: int) -> bytes:
        """Return a chunk of a file in this worker's folder, which is empty at the file's end."""

        def read() -> bytes:
            with (self._folder / name).open("rb") as file:
                file.seek(start)
                return file.read(_CHUNK_BYTES)

        return await asyncio.to_thread(read)
