"""`adcore run` in a process of its own, against a real Prefect server."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from unittest.mock import Mock

import psutil
import pytest
from prefect.exceptions import CancelledRun
from prefect.settings import temporary_settings

from adcore.errors import LogError, UnreachableError
from adcore.flows.nightly import night
from adcore.flows.states import run_for_result
from adcore.hosting.startup import is_migrated
from tests.support.project import WORLD, adcore, frame
from tests.support.servers import free_port, prefect_api

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("prefect")]


@pytest.fixture
def run(project, prefect_server):
    project.write_days(4)
    return lambda *options, day=3: adcore(
        "run", project.path, "--date", WORLD.date(day), *options, PREFECT_API_URL=prefect_server
    )


def test_a_night_is_a_flow_run_that_publishes_to_s3(project, run, bucket, prefect_server):
    project.configure(store=f"s3://{bucket}/models")
    result = run("--json")
    assert result.returncode == 0, result.stderr
    outcome = json.loads(result.stdout)
    assert (outcome["status"], outcome["date"], outcome["version"]) == (
        "published",
        "2026-03-05",
        project.scorer().version,
    )
    assert set(outcome["seconds"]) >= {"extract", "check", "select", "fit", "gate", "refit", "publish"}
    assert "\x1b" not in result.stderr
    assert "Warning" not in result.stderr
    with prefect_api(prefect_server) as api:
        runs = api.post("/flow_runs/filter").json()
    [ours] = [each for each in runs if each["parameters"]["config"] == str(project.path)]
    assert ours["state_type"] == "COMPLETED"


def test_a_hold_exits_with_3(project, run):
    project.write(3, frame(3).assign(publisher=frame(3).click))
    result = run()
    assert result.returncode == 3
    assert "label leak: 100% of the positives are on values of 'publisher'" in result.stdout


@pytest.mark.parametrize(
    ("change", "status", "message"),
    [
        ({"logs": {"path": "elsewhere/{date}.csv"}}, 1, "elsewhere/2026-03-05.csv: no such file"),
        ({"features": {"categorical": ["postion"]}}, 1, "no column 'postion' (did you mean 'position'?)"),
        ({"store": "s3://no-such-bucket"}, 1, "NoSuchBucket"),
        ({"train": {"dais": 3}}, 2, "did you mean 'days'"),
    ],
)
def test_a_fault_is_one_line_and_leaves_the_store_alone(project, run, bucket, change, status, message):
    project.night(2)
    before = project.stored_files()
    project.configure(**change)
    result = run()
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
    assert project.stored_files() == before


def test_only_a_server_that_does_not_answer_is_retried(project, prefect_server, monkeypatch):
    def attempts(fault):
        monkeypatch.setattr("adcore.night.plan.set_resource_limits", failing := Mock(side_effect=fault("made up")))
        with pytest.raises(fault):
            run_for_result(night, str(project.path), WORLD.date(3))
        return failing.call_count

    monkeypatch.setattr("adcore.tasks.steps.RETRY_DELAYS", [0] * 3)
    with temporary_settings({"PREFECT_API_URL": prefect_server}):
        assert [attempts(UnreachableError), attempts(LogError)] == [4, 1]


def test_a_flow_returns_its_outcome_and_raises_prefects_own_error_for_a_hold(project, prefect_server):
    project.write_days(4).write(4, frame(4).assign(click=0))
    with temporary_settings({"PREFECT_API_URL": prefect_server}):
        assert night(str(project.path), WORLD.date(3)).version == project.scorer().version
        with pytest.raises(CancelledRun, match="labels stop"):
            night(str(project.path), WORLD.date(4))


def test_without_a_server_an_embedded_one_records_the_whole_night(project, tmp_path):
    home = tmp_path / "not" / "there"
    # As a daemon in a company's network might start it: with no input, and a proxy for everything.
    command = [sys.executable, "-m", "adcore", "run", project.write_days(3).path, "--date", str(WORLD.date(2))]
    environment = {"PREFECT_HOME": str(home), "http_proxy": f"http://127.0.0.1:{free_port()}", "no_proxy": "example"}
    subprocess.run(
        ["bash", "-c", 'exec "$@" <&-', "-", *command], env=os.environ | environment, check=True, timeout=300
    )
    with closing(sqlite3.connect(home / "prefect.db")) as database:
        assert database.execute("SELECT state_name FROM flow_run").fetchall() == [("Published",)]
        assert database.execute("SELECT state_name, count(*) FROM task_run GROUP BY 1").fetchall() == [
            ("Completed", 10)
        ]
        # The next start needn't migrate the database, unless something else has changed it.
        url = f"sqlite+aiosqlite:///{home}/prefect.db"
        with temporary_settings({"PREFECT_HOME": home, "PREFECT_SERVER_DATABASE_CONNECTION_URL": url}):
            assert is_migrated()
            database.executescript("UPDATE alembic_version SET version_num = 'another'")
            assert not is_migrated()


def test_a_hosted_server_stops_when_its_parent_is_killed():
    hosting = (
        "from adcore.hosting.process import hosted_server\n"
        "with hosted_server('127.0.0.1', 0): print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", hosting], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        assert psutil.Process(parent.pid).children()
        parent.kill()
        parent.communicate(timeout=60)  # the server holds the same output open


def test_a_prefect_server_that_is_down_is_one_line(project):
    result = adcore("run", project.path, PREFECT_API_URL=f"http://127.0.0.1:{free_port()}/api")
    assert result.returncode == 1
    assert result.stderr.startswith("error: Prefect at")
    assert len(result.stderr.splitlines()) == 1


def test_a_terminal_gets_progress_bars(project):
    command = [sys.executable, "-m", "adcore", "check", str(project.write_days(3).path), "--date", "2026-03-04"]
    in_a_terminal = [sys.executable, "-c", "import pty, sys; pty.spawn(sys.argv[1:])", *command]
    shown = subprocess.check_output(in_a_terminal, stdin=subprocess.DEVNULL, env=os.environ | {"TERM": "xterm"})
    assert "━" in shown.decode()


def test_a_day_that_is_not_over_is_refused(project):
    result = project.command("run", "--date", "2098-01-01")
    assert (result.exit_code, "in the future" in result.stderr) == (2, True)
