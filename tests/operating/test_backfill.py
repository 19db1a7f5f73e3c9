import json
import os
import re
import subprocess
import sys

import pytest

from adcore.store.records import log_day
from tests.support.project import WORLD, Project, adcore, frame
from tests.support.servers import eventually, prefect_api

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("prefect")]


def weights(project):
    return {
        version: project.store.artifact(version).files["weights.safetensors"] for version in project.store.versions()
    }


def test_a_killed_backfill_frees_its_place_resumes_and_matches_separate_nights(tmp_path, prefect_server):
    project, separate = (Project(tmp_path / name).write_days(6) for name in ("backfilled", "separate"))
    backfill = ("backfill", project.path, "--start", str(WORLD.date(1)), "--end", str(WORLD.date(5)), "--json")

    def started(*arguments):
        environment = os.environ | {"PREFECT_API_URL": prefect_server}
        return subprocess.Popen(
            [sys.executable, "-m", "adcore", *arguments], env=environment, stderr=subprocess.PIPE, text=True
        )

    with started(*backfill) as killed:
        eventually(project.store.versions, 180)
        with started("run", project.path, "--date", str(WORLD.date(2))) as nightly:
            try:
                assert "waiting for another run" in nightly.stderr.readline()
                eventually(lambda: len(project.store.versions()) >= 3)
            finally:
                killed.kill()
            assert nightly.wait(180) == 0
        said = killed.stderr.read()

    resumed = adcore(*backfill, PREFECT_API_URL=prefect_server)
    assert resumed.returncode == 0, resumed.stderr
    assert [night["status"] for night in json.loads(resumed.stdout)["nights"]][::4] == ["stored", "published"]
    extracted = re.findall(r"extracted (\S+):", said + resumed.stderr)
    assert len(extracted) == len(set(extracted)) >= 5
    for day in range(1, 6):
        separate.night(day)
    assert weights(project) == weights(separate)


def test_a_backfill_of_corrected_logs_ends_by_rebuilding_the_live_model(project, prefect_server):
    project.write_days(6).write(3, frame(3).assign(click=0))
    before = project.night(5).version
    project.write_days([3])
    result = adcore(
        "backfill",
        project.path,
        "--start",
        WORLD.date(3),
        "--end",
        WORLD.date(3),
        "--json",
        PREFECT_API_URL=prefect_server,
    )
    assert [(night["date"], night["status"]) for night in json.loads(result.stdout)["nights"]] == [
        ("2026-03-05", "stored"),
        ("2026-03-07", "published"),
    ]
    assert project.scorer().version != before
    with prefect_api(prefect_server) as api:
        summary = api.get("/artifacts/adcore-ctr-backfill/latest").json()["data"].replace("\\", "")
    assert f"is now {project.scorer().version}, in place of {before}" in summary
    assert log_day(project.scorer().version) == WORLD.date(5)
