"""Running jobs on a day's files: in this process, or on a cluster.

Each job has a number, which stands for its day and decides its worker. The driver is the process that sends the jobs.
"""

from collections.abc import Callable, Iterator, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from adcore.files import digest
from adcore.rows.map_reduce import Shards

Piece = TypeVar("Piece", bound=Sized)
Result = TypeVar("Result")
Job = tuple[int, Callable[[], Result]]
"""A number and a function to call. Jobs with the same number go to the same worker, and so find its files."""

JOBS_AT_ONCE = 2
"""The jobs that run side by side in one process. More compete for memory; fewer leave cores idle.

DuckDB spreads one job over all cores. A second job fills the time that the first spends in Python.
"""

_worker_folder: Path | None = None


class Cluster(Protocol):
    """The interface to a set of workers, each of which stores some days' files."""

    def run_jobs(self, jobs: Sequence[Job[Result]]) -> Iterator[Result]:
        """Run each job on the worker for its number, and yield the results in the jobs' order."""

    def run_everywhere(self, job: Callable[[], object]) -> None:
        """Run a job once on every worker."""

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


def run_jobs(cluster: Cluster | None, jobs: Sequence[Job[Result]]) -> Iterator[Result]:
    """Run jobs on the cluster, or on local threads if there is none, and yield the results in the jobs' order."""
    if cluster:
        yield from cluster.run_jobs(jobs)
        return
    with ThreadPoolExecutor(JOBS_AT_ONCE) as pool:
        # In groups, so that there are moments when nothing runs and the cache can be trimmed.
        for first in range(0, len(jobs), JOBS_AT_ONCE):
            yield from pool.map(lambda job: job[1](), jobs[first : first + JOBS_AT_ONCE])


def run_everywhere(cluster: Cluster | None, job: Callable[[], object]) -> None:
    """Run a job once on each of the cluster's workers, or in this process if there is no cluster."""
    cluster.run_everywhere(job) if cluster else job()


def become_worker(folder: Path) -> None:
    """Mark this process as a worker, which stores its versions of the driver's folders under `folder`."""
    global _worker_folder
    _worker_folder = folder


def local_folder(folder: Path) -> Path:
    """Return this process's version of a driver's folder: a worker's own stand-in, or else the folder itself."""
    return _worker_folder / worker_folder_name(folder) if _worker_folder else folder


def worker_folder_name(folder: Path) -> str:
    """Return the name of a driver's folder on a worker. `config/digests.py` has the rules for a change."""
    return f"{folder.name}-" + digest(f"PosixPath({str(folder)!r})")
