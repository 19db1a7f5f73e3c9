"""Where the work on a day's files runs: in this process, or on a cluster."""

from collections.abc import Callable, Iterator, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from adcore.files import digest
from adcore.rows.map_reduce import Shards

Piece = TypeVar("Piece", bound=Sized)
Result = TypeVar("Result")
Job = tuple[int, Callable[[], Result]]
"""Jobs with the same number go to the same worker, and find its files."""

# DuckDB spreads one job over all cores. A second job fills the time that the first spends in Python.
JOBS_AT_ONCE = 2

_worker_folder: Path | None = None


class Cluster(Protocol):
    def run_jobs(self, jobs: Sequence[Job[Result]]) -> Iterator[Result]: ...

    def run_everywhere(self, job: Callable[[], object]) -> None: ...

    def pin(self, numbers_kept: Callable[[], list[int]]) -> None:
        """Ask every worker which numbers it has files for, and send those jobs to it."""

    def distribute(self, pieces: Sequence[tuple[int, Piece]]) -> Shards[Piece]:
        """Send each piece to the worker that runs the jobs of its number, and keep it there."""


class Placement(NamedTuple):
    """The worker that keeps a day."""

    cluster: Cluster
    number: int

    def run(self, job: Callable[[], Result]) -> Result:
        [result] = self.cluster.run_jobs([(self.number, job)])
        return result


def run_jobs(cluster: Cluster | None, jobs: Sequence[Job[Result]]) -> Iterator[Result]:
    """Results in the order of the jobs."""
    if cluster:
        yield from cluster.run_jobs(jobs)
        return
    with ThreadPoolExecutor(JOBS_AT_ONCE) as pool:
        # In groups, so that there are moments when nothing runs and the cache can be trimmed.
        for first in range(0, len(jobs), JOBS_AT_ONCE):
            yield from pool.map(lambda job: job[1](), jobs[first : first + JOBS_AT_ONCE])


def run_everywhere(cluster: Cluster | None, job: Callable[[], object]) -> None:
    cluster.run_everywhere(job) if cluster else job()


def become_worker(folder: Path) -> None:
    global _worker_folder
    _worker_folder = folder


def local_folder(folder: Path) -> Path:
    """This process's stand-in for a folder of the driver's."""
    return _worker_folder / worker_folder_name(folder) if _worker_folder else folder


def worker_folder_name(folder: Path) -> str:
    """Return the name of a driver's folder on a worker. `config/digests.py` has the rules for a change."""
    return f"{folder.name}-" + digest(f"PosixPath({str(folder)!r})")
