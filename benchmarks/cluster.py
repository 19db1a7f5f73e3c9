"""The fit on Dask: its speed with a second worker, its agreement with one machine, and what its rounds cost."""

import pickle
from contextlib import ExitStack
from itertools import count
from unittest.mock import patch

import numpy as np
from tenacity import retry, retry_if_exception_type

from adcore.cluster import worker
from adcore.cluster.connection import Connection
from adcore.errors import WorkerLostError
from adcore.fitting.objective import Objective
from adcore.serving.batches import score_table
from benchmarks.common import REFERENCE, conjunctions, say, table, timed
from benchmarks.fitting import Workload
from benchmarks.scale import KEPT
from tests.support import servers

DAYS = 4
SETTINGS = {"features": {"conjunctions": conjunctions()}, "train": {"negative_rate": 1.0}}


def run(setting):
    project, tomorrow, rows = setting.project(KEPT, DAYS, **SETTINGS), REFERENCE.day(DAYS), []

    def measure(name, workload):
        with (traffic := _Traffic()).counting():
            seconds, fitted = timed(retry(retry=retry_if_exception_type(WorkerLostError))(workload.fit))
        predictions.append(score_table(workload.model(fitted), tomorrow))
        times.append(seconds)
        rows.append(
            (name, f"{seconds:.1f}", f"{np.max(np.abs(predictions[-1] / predictions[0] - 1)):.0e}", *traffic.cells())
        )
        say(rows[-1], fitted.objective.layout.size)
        return fitted.objective.layout.size

    predictions, times = [], []
    entries = measure("One process, two threads", Workload(project.config, KEPT.date(DAYS - 1)))
    with servers.dask(setting.scratch / "dask", 1) as cluster:
        project.configure(cluster={"address": cluster.address})
        for name in ("One worker", "Two workers"):
            workload = Workload(project.config, KEPT.date(DAYS - 1))
            workload.fit([shard.slice(0, 50_000) for shard in workload.shards])  # loads the kernels
            measure(name, workload)
            cluster.add_workers(name == "One worker")
        with _killing(cluster.workers[0], at_step=5):
            measure("Two workers, one killed at the fifth step", workload)
    yield table(
        ("Fit", "Seconds", "Largest relative difference in predictions", "Steps", "Round trips", "MB out", "MB back"),
        rows,
    )
    yield f"Two workers are {times[1] / times[2]:.2f} times as fast as one. The model has {entries:,} entries."


class _Traffic:
    """What leaves and reaches the driver."""

    def __init__(self):
        self.steps = self.rounds = self.sent = self.received = 0

    def counting(self):
        def seal(sealed, content):
            real_seal(sealed, content)
            self.sent += sealed.nbytes

        def results(cluster, futures, places):
            self.rounds += 1
            totals = real_results(cluster, futures, places)
            header = pickle.dumps(totals, 5, buffer_callback=(arrays := []).append)
            self.received += len(header) + sum(each.raw().nbytes for each in arrays)
            return totals

        def advance(*arguments):
            self.steps += 1
            real_advance(*arguments)

        real_seal, real_results, real_advance = worker.PickledPayload.__init__, Connection.results, Objective.take_step
        stack = ExitStack()
        for owner, name, stand_in in (
            (worker.PickledPayload, "__init__", seal),
            (Connection, "results", results),
            (Objective, "take_step", advance),
        ):
            stack.enter_context(patch.object(owner, name, stand_in))
        return stack

    def cells(self):
        traffic = self.rounds, f"{self.sent / 1e6:.0f}", f"{self.received / 1e6:.0f}"
        return self.steps, *(traffic if self.rounds else ("", "", ""))


def _killing(process, at_step):
    def advance(*arguments):
        if next(steps) == at_step:
            process.kill()
        real(*arguments)

    real, steps = Objective.take_step, count(1)
    return patch.object(Objective, "take_step", advance)
