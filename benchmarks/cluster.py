"""Dask with a second worker: the fit's speed, traffic and agreement with one machine, and extracting one new day."""

import pickle
import shutil
import time
from contextlib import ExitStack, contextmanager
from itertools import count
from unittest.mock import patch

import numpy as np
import psutil
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from tenacity import retry, retry_if_exception_type

from adcore.cluster import worker
from adcore.cluster.connection import Connection
from adcore.days.extraction import scan
from adcore.errors import WorkerLostError
from adcore.fitting.objective import Objective
from adcore.serving.batches import score_table
from adcore.synthetic.exchange import FACTORS, Exchange
from benchmarks.common import REFERENCE, conjunctions, say, table, timed
from benchmarks.fitting import Workload
from benchmarks.scale import KEPT
from tests.support import servers
from tests.support.project import Project

DAYS = 4
SETTINGS = {"features": {"conjunctions": conjunctions()}, "train": {"negative_rate": 1.0}}
NEW_DAY = Exchange(rows_per_day=4_000_000, click_rate=0.005)
KEY = {"logs": {"key": "request_id"}}
EVENTS = {"label": {"column": None, "events": "../logs/events/date={date}/*", "window": "1h"}}
NEW_DAYS = {
    "24 hourly Parquet files": ("hourly", {}),
    "The same, one row per key": ("hourly", KEY),
    "The same, labelled by events": ("hourly", KEY | EVENTS),
    "24 hourly CSV files": ("csv", {}),
    "One Parquet file, in no order": ("whole", {}),
}


def run(setting):
    for name, part in {"fit": _fit, "day": _new_day}.items():
        if not setting.only or name in setting.only:
            yield from part(setting)


def _fit(setting):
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


def _new_day(setting):
    _write_logs(setting.scratch / "logs")
    with servers.dask(setting.scratch / "one", 1) as one, servers.dask(setting.scratch / "two", 2) as two:
        rows = [_compare(setting.scratch, one, two, name) for name in NEW_DAYS]
    shutil.rmtree(setting.scratch / "logs")
    header = "Seconds on one worker", "On two", "Times as fast", "The same by the critical path's CPU time"
    yield table((f"Extracting a new day of {NEW_DAY.rows_per_day / 1e6:g}M rows", *header, "Serial share"), rows)


def _write_logs(folder):
    """The new day and the day before in each form, and a small day with which the workers load their kernels."""

    def path(form, name):
        (partition := folder / form / f"date={NEW_DAY.date(day)}").mkdir(parents=True, exist_ok=True)
        return partition / name

    for day in range(2):
        rows = NEW_DAY.day(day)
        pq.write_table(rows, path("whole", "a.parquet"), row_group_size=125_000)
        clicks = rows.filter(rows["click"].cast("bool")).select(["request_id", "ts"])
        pq.write_table(clicks, path("events", "a.parquet"))
        for hour in range(24):
            hourly = rows.filter(pc.equal(pc.hour(rows["ts"]), hour))
            pq.write_table(hourly, path("hourly", f"{hour:02}.parquet"), row_group_size=125_000)
            if day:  # without a key, the day before isn't read
                pyarrow.csv.write_csv(hourly, path("csv", f"{hour:02}.csv"))
    pq.write_table(rows.slice(0, 300_000), path("small", "a.parquet"))


def _compare(folder, one, two, name):
    """A row of the table. The serial share is that of the steps in which a second worker gets next to nothing to do."""
    (single, content), (double, same) = (_extract(folder, cluster, *NEW_DAYS[name]) for cluster in (one, two))
    assert content == same
    say(name, *(np.round(each.steps, 2).tolist() for each in (single, double)))
    times = f"{single.seconds:.1f}", f"{double.seconds:.1f}", f"{single.seconds / double.seconds:.2f}"
    return name, *times, f"{single.critical_path / double.critical_path:.2f}", f"{double.serial_share:.0%}"


def _extract(folder, cluster, form, settings):
    """The clocks of extracting the second day, once the first day's files are known, and that day's digest."""

    def project(form, settings):
        made = Project(folder / f"project-{next(_projects)}")
        made.configure(logs={"path": f"../logs/{form}/date={{date}}/*"}, features={"categorical": list(FACTORS)})
        return made.configure(train={"days": 1}, cluster={"address": cluster.address}).configure(**settings)

    project("small", KEY if settings else {}).extract(1)
    scan((measured := project(form, settings)).config, NEW_DAY.date(0), NEW_DAY.date(0))
    with (clocks := _Clocks(cluster.workers)).running():
        [day] = measured.extract(1).days
    return clocks, day.content


_projects = count()


class _Clocks:
    """The wall time, and the CPU time of the driver and of each worker in each round trip."""

    def __init__(self, workers):
        self._processes = [psutil.Process(), *(psutil.Process(each.pid) for each in workers)]

    @contextmanager
    def running(self):
        def read():
            readings.append([sum(process.cpu_times()[:2]) for process in self._processes])

        def results(*arguments):
            answers = real(*arguments)
            read()
            return answers

        real, readings, started = Connection.results, [], time.perf_counter()
        read()
        with patch.object(Connection, "results", results):
            yield
        read()
        self.seconds, self.steps = time.perf_counter() - started, np.diff(readings, axis=0)

    @property
    def critical_path(self):
        """The time that it would take with a core for each process, if the driver never worked while the workers do."""
        return self.steps[:, 0].sum() + self.steps[:, 1:].max(axis=1).sum()

    @property
    def serial_share(self):
        workers = self.steps[:, 1:]
        alone = workers.min(axis=1) < workers.max(axis=1) / 4
        return (self.steps[:, 0].sum() + workers[alone].max(axis=1).sum()) / self.steps.sum()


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
