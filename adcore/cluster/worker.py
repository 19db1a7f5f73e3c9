"""The functions that run on a Dask worker. Pieces of shards stay in its memory from one call to the next."""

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
from adcore.cluster.transfer import Peers
from adcore.errors import WorkerLostError
from adcore.package import source_digest
from adcore.resources import set_resource_limits
from adcore.rows.map_reduce import LocalShards, Shards
from adcore.rows.workers import become_worker, run_here

_MEMORY_LIMIT_SHARE = 0.7
"""The share of a worker's memory limit that is its budget. Lower spills more; at 0.8 Dask pauses the worker."""

_LIBRARIES = ("distributed", "duckdb", "numba", "numpy", "pyarrow")
"""The libraries whose versions must be the same on the driver and the workers."""

ShardCache = dict[int, Shards[Any]]
"""A worker's share of one set of rows: the pieces as number 0, and whatever is mapped from them as other numbers."""
Task = Callable[[ShardCache], Any]
"""A function that a worker runs on its share of one set of rows."""

_caches: dict[str, dict[int, ShardCache]] = defaultdict(dict)
"""This worker's shard caches, by client and then by the number of the worker group."""
_one_at_a_time = Lock()


@cache
def software_versions() -> dict[str, str]:
    """Return this process's versions of Python, adcore (with a digest of its code) and the main libraries.

    Functions travel by name or as bytecode, so the driver and the workers need the very same code.
    """
    code = source_digest()[:8]
    own = {"Python": "{}.{}".format(*sys.version_info), "adcore": f"{version('adcore')} (code {code})"}
    return own | {name: version(name) for name in _LIBRARIES}


def prepare(dask_worker: Any, clients: Sequence[str], peers: Sequence[str]) -> str:
    """Set up a worker's folder and resource limits, and return a name for the worker that outlasts a restart.

    `peers` are the workers whose files it may fetch. It also frees the rows of every client that isn't among `clients`,
    those still connected. A paused worker frees all its rows, so that it can resume.
    """
    folder = _claim_folder(Path(dask_worker.local_directory).parent)[0]
    limit = dask_worker.memory_manager.memory_limit
    become_worker(folder, Peers(dask_worker, folder, peers).fetch)
    set_resource_limits(limit and _MEMORY_LIMIT_SHARE * limit, folder, dask_worker.state.nthreads)
    for gone in _caches.keys() - set(() if dask_worker.status.name == "paused" else clients):
        del _caches[gone]
    return f"{gethostname()}:{folder}"


@cache
def _claim_folder(parent: Path) -> tuple[Path, FileLock]:
    """Lock the first free `adcore-N` folder under `parent`, creating it if need be, and return it with its lock.

    Dask deletes a worker's own folder when the worker stops. This folder stays for the next worker on the host.
    """
    for number in count():
        (folder := parent / f"adcore-{number}").mkdir(mode=0o700, exist_ok=True)
        lock = FileLock(folder / "lock", thread_local=False)
        with suppress(Timeout):
            lock.acquire(blocking=False)
            return folder, lock
    raise AssertionError


class PickledPayload:
    """A pickled snapshot of an object. Its arrays are stored beside the pickle, so that they are copied just once."""

    def __init__(self, content: object) -> None:
        buffers: list[pickle.PickleBuffer] = []
        self._header = cloudpickle.dumps(content, 5, buffers.append)
        self._buffers = [np.array(buffer.raw()) for buffer in buffers]
        self.nbytes = len(self._header) + sum(map(len, self._buffers))

    def load(self) -> Any:
        """Unpickle the object."""
        return pickle.loads(self._header, buffers=self._buffers)


def run_jobs(jobs: PickledPayload) -> list[Any]:
    """Unpickle a list of jobs, run them as one process would, and return their results."""
    with _one_at_a_time:
        return list(run_here(jobs.load()))


def store_pieces(client: str, group: int, pieces: Sequence[Sized]) -> None:
    """Store pieces on this worker, as a new shard cache for a client's worker group."""
    _caches[client][group] = {0: LocalShards(pieces, [len(piece) for piece in pieces])}


@dataclass(frozen=True)
class RoundRequest:
    """The tasks that the driver sends to each worker of a group in one round trip."""

    client: str
    group: int
    in_use: Collection[int]
    """The numbers of the client's groups that are still in use. The others' rows can be freed."""
    tasks: Sequence[PickledPayload]


def run_tasks(request: RoundRequest) -> Any:
    """Run a round's tasks in order on this worker's pieces, and return the last task's result, compressed."""
    with _one_at_a_time:
        caches = _caches[request.client]
        for unused in caches.keys() - request.in_use:
            del caches[unused]
        if request.group not in caches:
            raise WorkerLostError("a worker has restarted, and lost its shards")
        return compress([task.load()(caches[request.group]) for task in request.tasks][-1])
