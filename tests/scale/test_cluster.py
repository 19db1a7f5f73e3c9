"""A real Dask scheduler, with workers in processes and folders of their own."""

import os
from dataclasses import replace
from itertools import count

import boto3
import numpy as np
import pandas as pd
import pytest

from adcore.cluster import connection, shards, worker
from adcore.days import builder, extraction, key_search, parts
from adcore.errors import AdcoreError, LogError, UnreachableError, WorkerLostError
from adcore.fitting.objective import Objective
from adcore.offline.evaluate import evaluate
from adcore.runs.sequence import run_steps
from benchmarks import faults
from tests.days.test_parts import EVENTS, facts
from tests.support import servers
from tests.support.aggregated import aggregated, project_of
from tests.support.campaigns import FOLDED, LAUNCH_COLUMNS, Launches, write_world
from tests.support.low_rank import SMALL_FEED, feed_project
from tests.support.project import COLUMNS, WORLD, Project, frame

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cluster")]

RICH = replace(WORLD, pairs=1, interaction=0.8, numbers=True, tags=True)
FEATURES = {
    "categorical": sorted({*COLUMNS, *RICH.planted[0]}),
    "numeric": ["floor_price"],
    "lists": {"tags": ","},
    "time": ["hour_of_day"],
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, s3_server):
    with servers.dask(tmp_path_factory.mktemp("dask"), 3, AWS_ENDPOINT_URL=s3_server) as started:
        yield started


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """The same night and update on one machine."""
    project = Project(tmp_path_factory.mktemp("alone")).write_days(6, RICH).configure(features=FEATURES)
    outcomes = [project.night(4), project.update(5)]
    assert outcomes[0].conjunctions
    return project, [outcome.version for outcome in outcomes]


@pytest.fixture
def project(project, cluster, alone):
    logs = {"path": f"{alone[0].folder}/logs/date={{date}}/*"}
    return project.configure(logs=logs, features=FEATURES, cluster={"address": cluster.address})


def assert_same_as_alone(project, outcome, alone):
    assert (outcome.status, outcome.version in alone[1]) == ("published", True)
    ours, theirs = (each.scorer(outcome.version).score_batch(frame(6, RICH)) for each in (project, alone[0]))
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)


def test_a_low_rank_term_is_that_of_one_machine(tmp_path, cluster):
    projects = feed_project(tmp_path / "alone"), feed_project(tmp_path / "dask", cluster={"address": cluster.address})
    assert all(project.night(4).low_rank for project in projects)
    np.testing.assert_allclose(*(each.scorer().score_batch(frame(5, SMALL_FEED)) for each in projects), rtol=1e-3)


def test_aggregated_logs_give_one_machines_model(tmp_path, cluster):
    days = [aggregated(day, 10**6) for day in range(2)]
    here, there = (project_of(tmp_path / name, days) for name in ("here", "there"))
    there.configure(cluster={"address": cluster.address})
    ours, theirs = ([each.night(0).holdout.rows, each.update(1).holdout.rows] for each in (here, there))
    assert ours == theirs
    np.testing.assert_allclose(*(each.scorer().score_batch(days[1]) for each in (here, there)), atol=1e-4)


def test_logs_on_s3_give_one_machines_model_and_no_rows_reach_the_driver(project, alone, bucket, monkeypatch):
    monkeypatch.setattr(shards, "_FAN_IN", 2)
    for day in range(6):
        boto3.Session().client("s3").upload_file(alone[0].file(day), bucket, f"{WORLD.date(day)}/a.parquet")
    project.configure(logs={"path": f"s3://{bucket}/{{date}}/*"})
    assert_same_as_alone(project, outcome := project.night(4, report=True), alone)
    assert outcome.report, outcome.notes
    assert_same_as_alone(project, project.update(5), alone)
    ours, theirs = (evaluate(each.config, WORLD.date(5), WORLD.date(5), by="position") for each in (project, alone[0]))
    assert ours.log_loss == pytest.approx(theirs.log_loss, rel=1e-5)
    assert [path.name for path in project.config.cache_folder.rglob("*")] in ([], ["lock"])


def test_incidents_and_accepts_give_one_machines_model(project, tmp_path):
    def faulty(rows):
        rows = faults.stop_clicks(rows, "click", faults.Segment("position", "pos-1"))
        return faults.change_unit(rows, "floor_price", 100)

    def scores(each):
        assert each.night(4).status == "published"
        assert [incident.check for incident in each.accepted(5).incidents] == ["level"]
        return each.scorer().score_batch(faulty(frame(6, RICH)))

    local = Project(tmp_path / "local").write_days(5, RICH).write_days([5], RICH, faulty).configure(features=FEATURES)
    project.configure(logs={"path": f"{local.folder}/logs/date={{date}}/*"})
    np.testing.assert_allclose(scores(project), scores(local), rtol=1e-4)


def test_a_past_and_a_training_only_pair_give_one_machines_model(tmp_path, cluster):
    def scores(name, **settings):
        project = write_world(Project(tmp_path / name), world, 6, LAUNCH_COLUMNS, **FOLDED).configure(**settings)
        assert all(outcome.training.past for outcome in (project.night(4), project.update(5)))
        return project.scorer().score_batch(world.day(6))

    world = Launches(novelty=0.7)
    np.testing.assert_allclose(scores("there", cluster={"address": cluster.address}), scores("here"), rtol=1e-4)


def test_workers_share_a_day_with_keys_and_events_and_parse_each_file_once(tmp_path, cluster, monkeypatch):
    def without_text_files(*arguments):
        """They have been parsed by now."""
        for path in here.folder.glob("logs/*/*.csv"):
            path.unlink()
        return real(*arguments)

    here, real = Project(tmp_path / "here"), extraction.build_days
    before, rows = (frame(day)[:3000] for day in range(2))
    at_other_times = pd.concat([before[:40], rows[:40]]).assign(ts=rows.ts[100:180].to_numpy())
    rows = pd.concat([rows, at_other_times, rows[40:80].assign(position="other")], ignore_index=True)
    here.write(0, before).write(1, rows[rows.click == 1][["request_id", "ts"]], log="events")
    for third in range(3):
        rows[rows.ts.dt.hour // 8 == third].to_csv(here.file(1, f"{third}.csv"), index=False)
    paths = {"path": f"{here.folder}/logs/date={{date}}/*", "key": "request_id"}
    settings = {"logs": paths, "label": EVENTS | {"events": f"{here.folder}/{EVENTS['events']}"}, "train": {"days": 1}}
    there = Project(tmp_path / "there").configure(**settings, cluster={"address": cluster.address})
    expected = here.configure(**settings).extract(1)

    monkeypatch.setattr(parts, "_MIN_WORKER_ROWS", 100)
    monkeypatch.setattr(key_search, "_MIN_ROWS", 100)
    monkeypatch.setattr(extraction, "build_days", without_text_files)
    shared = there.extract(1)
    [day], [alone] = shared.days, expected.days
    assert (len(day.parts), len(alone.parts)) == (3, 1)
    closed = pd.concat([before, rows[rows.ts < pd.Timestamp(WORLD.date(1)) + pd.Timedelta("21h")]])
    assert day.duplicates == closed.request_id.duplicated().sum() > 50
    assert (facts(day), shared.event_matches) == (facts(alone), expected.event_matches)
    assert not list(cluster.folder.glob("**/.*.draft"))


def test_a_fault_in_the_logs_reads_as_on_one_machine(project):
    project.configure(logs={"path": "logs/date={date}/*"}).write(0, frame(0, RICH).assign(click=0.5))
    with pytest.raises(LogError, match=r"part-0.parquet, row 1: click: '0.5' is not a label"):
        project.night(0)


def test_other_software_on_a_worker_is_refused(project, monkeypatch):
    monkeypatch.setitem(worker.software_versions(), "numba", "0.1")
    with pytest.raises(AdcoreError, match=r"the worker at tcp://127.0.0.1:\d+ has numba [\d.]+, and this process 0.1"):
        project.night(4)


def test_an_unreachable_cluster_is_named(project, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.5)
    address = f"tcp://127.0.0.1:{servers.free_port()}"
    with pytest.raises(UnreachableError, match=f"no Dask scheduler answers at {address}"):
        project.configure(cluster={"address": address}).night(4)


def test_a_worker_that_pauses_in_mid_fit_is_dropped(project, cluster, alone, monkeypatch):
    def set_limit(limit):
        """Dask pauses a worker that has used most of its limit."""
        cluster.client.run(
            lambda dask_worker: setattr(dask_worker.memory_manager, "memory_limit", limit), workers=[paused]
        )

    def advance(objective, step):
        if len(objective.rows) == 4 * RICH.rows_per_day and next(steps) == 2:
            set_limit(1)
            servers.eventually(lambda: cluster.client.scheduler_info(-1)["workers"][paused]["status"] == "paused")
        real(objective, step)

    real, steps, paused = Objective.take_step, count(1), min(cluster.client.nthreads())
    limit = cluster.client.scheduler_info(-1)["workers"][paused]["memory_limit"]
    monkeypatch.setattr(Objective, "take_step", advance)
    monkeypatch.setattr(connection, "PAUSE_SECONDS", 1)
    try:
        assert_same_as_alone(project, run_steps(project.config, WORLD.date(4)), alone)
        assert next(steps) > 2
    finally:
        set_limit(limit)


def test_a_worker_killed_in_mid_fit_changes_nothing(project, cluster, alone, monkeypatch):
    def advance(objective, step):
        if len(objective.rows) == 4 * RICH.rows_per_day and next(steps) == 2:
            cluster.workers[0].kill()
        real(objective, step)

    real, steps = Objective.take_step, count(1)
    monkeypatch.setattr(Objective, "take_step", advance)
    assert_same_as_alone(project, run_steps(project.config, WORLD.date(4)), alone)
    assert cluster.workers[0].poll() is not None


def test_a_worker_killed_with_parts_of_another_workers_day_changes_nothing(project, cluster, alone, monkeypatch):
    def extract_and_kill(dask, days):
        new_parts = real(dask, days)
        if len(dask._connection.workers) == alive:
            home = dask._worker_for(WORLD.date(0).toordinal())
            pids = cluster.client.run(os.getpid)
            [process] = [each for each in cluster.workers if each.pid == pids[min(pids.keys() - {home})]]
            process.kill()
        return new_parts

    real, alive = builder._extract_parts, len(cluster.client.nthreads())
    monkeypatch.setattr(parts, "_MIN_WORKER_ROWS", 100)
    monkeypatch.setattr(builder, "_extract_parts", extract_and_kill)
    with pytest.raises(WorkerLostError):
        project.extract(0)
    assert facts(project.extract(0).days[0]) == facts(alone[0].extract(0).days[0])
