"""Running jobs on a day's files: in this process, or on a cluster.

A job that needs a cached day has a number, which stands for the day and decides its worker: the day's *home*. Other
jobs have a size, and are spread evenly. The driver is the process that sends the jobs.
"""

from collections.abc import Callable, Iterator, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import accumulate, islice
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from adcore.compiled import thread_count
from adcore.files import digest
from adcore.rows.map_reduce import Shards

Piece = TypeVar("Piece", bound=Sized)
Result = TypeVar("Result")
Job = tuple[int, Callable[[], Result]]
"""A number and a function to call. Jobs with the same number go to the same worker, and so find its files."""
SizedJob = tuple[int, Callable[[], Result]]
"""An amount of work, in any unit, and a function that any worker can call."""

JOBS_AT_ONCE = 2
"""The jobs that run side by side in one process. More compete for memory; fewer leave cores idle.

DuckDB spreads one job over all cores. A second job fills the time that the first spends in Python.
"""

_worker_folder: Path | None = None
_fetch: Callable[[Path], bool] | None = None
_is_inline = ContextVar("is_inline", default=False)


class Cluster(Protocol):
    """The interface to a set of workers, each of which stores some days' files."""

    @property
    def size(self) -> int:
        """Return the number of workers."""

    def run_jobs(self, jobs: Sequence[Job[Result]]) -> Iterator[Result]:
        """Run each job on the worker for its number, and yield the results in the jobs' order."""

    def spread_jobs(self, jobs: Sequence[SizedJob[Result]]) -> Iterator[Result]:
        """Deal jobs to the workers by their sizes, and yield the results in the jobs' order."""

    def run_everywhere(self, job: Callable[[], Result]) -> list[Result]:
        """Run a job once on every worker, and return the results."""

    def pin(self, list_stored_numbers: Callable[[], list[int]]) -> None:
        """Ask every worker which job numbers it has files for, and send later jobs with those numbers to it."""

    def distribute(self, pieces: Sequence[tuple[int, Piece]]) -> Shards[Piece]:
        """Send each piece to the worker that runs the jobs of its number, and keep it there."""


class Placement(NamedTuple):
    """Where a day's rows are: a cluster, and the job number that decides which of its workers has them."""

    cluster: Cluster
    number: int

    def run(self, job: Callable[[], Result]) -> Result:
        """Run a job on the worker that has the day, and return the result."""
        [result] = self.cluster.run_jobs([(self.number, job)])
        return result


def run_here(jobs: Sequence[Callable[[], Result]]) -> Iterator[Result]:
    """Run jobs on this process's threads, and yield the results in the jobs' order."""
    if (at_once := min(JOBS_AT_ONCE, thread_count())) == 1 or _is_inline.get():
        yield from (job() for job in jobs)
        return
    with ThreadPoolExecutor(at_once) as pool:
        # In groups, so that there are moments when nothing runs and the cache can be trimmed.
        for first in range(0, len(jobs), at_once):
            yield from pool.map(lambda job: job(), jobs[first : first + at_once])


@contextmanager
def running_inline() -> Iterator[None]:
    """Have `run_here` use only the calling thread during the body, for a caller that holds locks which jobs need."""
    token = _is_inline.set(True)
    try:
        yield
    finally:
        _is_inline.reset(token)


def run_jobs(cluster: Cluster | None, jobs: Sequence[Job[Result]]) -> Iterator[Result]:
    """Run each job on the worker for its number, or here without a cluster, and yield the results in order."""
    return cluster.run_jobs(jobs) if cluster else run_here([job for _, job in jobs])


def spread_jobs(cluster: Cluster | None, jobs: Sequence[SizedJob[Result]]) -> Iterator[Result]:
    """Share jobs evenly between the workers, or run them here without a cluster, and yield the results in order."""
    return cluster.spread_jobs(jobs) if cluster else run_here([job for _, job in jobs])


def spread_job_groups(cluster: Cluster | None, groups: Sequence[Sequence[SizedJob[Result]]]) -> list[list[Result]]:
    """Spread all the jobs of several groups at once, and return their results by group."""
    results = iter(list(spread_jobs(cluster, [job for group in groups for job in group])))
    return [list(islice(results, len(group))) for group in groups]


def run_everywhere(cluster: Cluster | None, job: Callable[[], Result]) -> list[Result]:
    """Run a job once on each of the cluster's workers, or here without a cluster, and return the results."""
    return cluster.run_everywhere(job) if cluster else [job()]


def deal(sizes: Sequence[int], shares: int) -> list[int]:
    """Return the share that each item falls in, when they are cut in order into runs of about equal size.

    Files and parts both come in order of time, so a part tends to fall to the worker that parsed its files.
    """
    total = sum(sizes) + 1
    return [shares * (2 * end - size) // (2 * total) for size, end in zip(sizes, accumulate(sizes), strict=True)]


def become_worker(folder: Path, fetch: Callable[[Path], bool]) -> None:
    """Mark this process as a worker, which stores its versions of the driver's folders under `folder`."""
    global _worker_folder, _fetch
    _worker_folder, _fetch = folder, fetch


def fetch_from_peer(path: Path) -> bool:
    """Copy another worker's version of a file in a `local_folder` to `path`, and return whether any had one."""
    return bool(_fetch and _fetch(path))


def is_worker() -> bool:
    """Return whether this process is one of a cluster's workers."""
    return _worker_folder is not None


def local_folder(folder: Path) -> Path:
    """Return this process's version of a driver's folder: a worker's own stand-in, or else the folder itself."""
    return _worker_folder / worker_folder_name(folder) if _worker_folder else folder


def worker_folder_name(folder: Path) -> str:
    """Return the name of a driver's folder on a worker. `config/digests.py` has the rules for a change."""
    return f"{folder.name}-" + digest(f"PosixPath({str(folder)!r})")
