"""What the drill and the healthy replays share: running a night as the schedule would, subsets, and processes."""

import logging
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import get_context
from unittest.mock import patch

import click

from adcore.errors import AdcoreError, StoreError
from adcore.night.ledger import Ledger

MODES = ("nights", "updates")
WINDOW = 14
"""Training days: half of the default, to save time."""
COLUMNS = ["advertiser", "publisher", "exchange", "position", "device_type", "ad_size", "country", "os"]
"""The categorical inputs of the synthetic logs."""

_PROCESSES = 2
_ONE_THREAD = dict.fromkeys(("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


@dataclass(frozen=True)
class Failure:
    """The outcome of a run that ended in an error."""

    reasons: list[str]
    status = "failed"
    version = None
    incidents = new_incidents = ()
    ledger = Ledger()


def run_night(project, date, update, accept=False):
    """Run a night or an update. As on a schedule, an update with nothing to build on becomes a night."""
    try:
        if update:
            with suppress(StoreError):
                return project.update(date, accept=accept)
        return project.night(date, accept=accept)
    except AdcoreError as error:
        return Failure([str(error)])


def run_hour(project, date, hour, accept=False):
    """Run the hourly update that reads up to so many hours into a day."""
    try:
        return project.hourly(date, hour, accept=accept)
    except AdcoreError as error:
        return Failure([str(error)])


def is_stopped(outcome):
    return outcome.status in ("held", "failed")


def opened(outcome):
    """Return the incidents that this run is the first to report."""
    return [incident for incident in outcome.incidents if incident.id in outcome.new_incidents]


def first_alarm(outcome):
    """Return the first reason for a hold, or else the first new incident, or else an empty string."""
    reasons = outcome.reasons if is_stopped(outcome) else []
    return next(iter([*reasons, *(f"incident ({each.check}): {each.evidence}" for each in opened(outcome))]), "")


def subsets(setting, *kinds):
    """Narrow each list of names to those in `--only`. A list with none of them stays whole."""
    known = [name for kind in kinds for name in kind]
    if unknown := [name for name in setting.only if name not in known]:
        raise click.UsageError(f"--only got {', '.join(unknown)}, and takes: {', '.join(known)}")
    return [[name for name in kind if name in setting.only] or list(kind) for kind in kinds]


@contextmanager
def processes():
    """Yield a pool of single-threaded processes. They are spawned, since libraries count threads on import."""
    quiet = logging.disable, (logging.INFO,)  # a command would leave its logging switched on
    with patch.dict(os.environ, _ONE_THREAD), ProcessPoolExecutor(_PROCESSES, get_context("spawn"), *quiet) as pool:
        yield pool


def run_jobs(pool, work, jobs):
    """Return what `work` gives for each of a dict's tuples of arguments, under the same keys."""
    return dict(zip(jobs, pool.map(work, *zip(*jobs.values(), strict=True)), strict=True))
