"""What runs on a Dask worker. Parts of shards stay in its memory from one call to the next."""

import pickle
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from itertools import count
from pathlib import Path
from socket import gethostname
from threading import Lock
from typing import Any

import cloudpickle
import numpy as np
from filelock import FileLock, Timeout

from adcore.cluster.reduction import compress
from adcore.errors import WorkerLostError
from adcore.package import source_digest
from adcore.resources import set_resource_limits
from adcore.rows.map_reduce import LocalShards, Shards
from adcore.rows.workers import become_worker

# Dask pauses a worker at four fifths of its limit.
_SHARE_OF_LIMIT = 0.7

_LIBRARIES = ("distributed", "duckdb", "numba", "numpy", "pyarrow")

PartitionCache = dict[int, Shards[Any]]
"""Some pieces of shards, as number 0, and what has been derived from them."""
Task = Callable[[PartitionCache], Any]

_families: dict[str, dict[int, PartitionCache]] = defaultdict(dict)
"""By the client that they are for."""
_one_at_a_time = Lock()


@cache
def software_versions() -> dict[str, str]:
    """Functions travel by name or as bytecode, so both ends need the very same code."""
    code = source_digest()[:8]
    own = {"Python": "{}.{}".format(*sys.version_info), "adcore": f"{version('adcore')} (code {code})"}
    return own | {name: version(name) for name in _LIBRARIES}


def prepare(dask_worker: Any, clients: Sequence[str]) -> str:
    """Returns a name that outlasts a restart. `clients` are those still connected."""
    folder = _claim_folder(Path(dask_worker.local_directory).parent)[0]
    limit = dask_worker.memory_manager.memory_limit
    become_worker(folder)
    set_resource_limits(limit and _SHARE_OF_LIMIT * limit, folder, dask_worker.state.nthreads)
    for gone in _families.keys() - clients:
        del _families[gone]
    return f"{gethostname()}:{folder}"


@cache
def _claim_folder(parent: Path) -> tuple[Path, FileLock]:
    """Dask deletes a worker's own folder when it stops. This one stays for the next worker on the host."""
    for number in count():
        (folder := parent / f"adcore-{number}").mkdir(mode=0o700, exist_ok=True)
        lock = FileLock(folder / "lock", thread_local=False)
        with suppress(Timeout):
            lock.acquire(blocking=False)
            return folder, lock
    raise AssertionError


class PickledPayload:
    """An object as it is now, pickled, with its arrays beside it so that they are copied just once."""

    def __init__(self, content: object) -> None:
        buffers: list[pickle.PickleBuffer] = []
        self._header = cloudpickle.dumps(content, 5, buffers.append)
        self._buffers = [np.array(buffer.raw()) for buffer in buffers]
        self.nbytes = len(self._header) + sum(map(len, self._buffers))

    def load(self) -> Any:
        return pickle.loads(self._header, buffers=self._buffers)


def run_job(job: PickledPayload) -> Any:
    """A job has all of the worker's threads."""
    with _one_at_a_time:
        return job.load()()


def store_pieces(client: str, family: int, pieces: Sequence[Sized]) -> None:
    _families[client][family] = {0: LocalShards(pieces, [len(piece) for piece in pieces])}


@dataclass(frozen=True)
class RoundRequest:
    client: str
    family: int
    in_use: Collection[int]
    """The client's other families can go."""
    orders: Sequence[PickledPayload]


def run_tasks(round_: RoundRequest) -> Any:
    """Returns what the last order does."""
    with _one_at_a_time:
        families = _families[round_.client]
        for unused in families.keys() - round_.in_use:
            del families[unused]
        if round_.family not in families:
            raise WorkerLostError("a worker has restarted, and lost its shards")
        return compress([order.load()(families[round_.family]) for order in round_.orders][-1])
