"""The files under deploy/, against real servers."""

import os
import subprocess
import sys
from pathlib import Path

import boto3
import pytest
from prefect.runner import Runner
from prefect.settings import PREFECT_API_URL, temporary_settings

from adcore.errors import StoreError
from adcore.flows.deployments import deployments_of, reconciled
from adcore.store.pointer import rollback
from adcore.store.pruning import prune
from adcore.store.store import Store
from tests.support.project import WORLD
from tests.support.servers import keys_for, prefect_api

pytestmark = pytest.mark.slow

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.mark.xdist_group("prefect")
def test_a_process_worker_runs_the_night_from_prefect_yaml(project, prefect_server):
    def python(*arguments):
        environment = os.environ | {"PREFECT_API_URL": prefect_server, "ADCORE_CONFIG": str(project.path)}
        subprocess.run([sys.executable, "-m", *arguments], env=environment, cwd=project.folder, check=True, timeout=300)

    project.write_days(3)
    python("adcore.flows.pool", "adcore")
    python("prefect", "deploy", "--all", "--no-prompt", "--prefect-file", DEPLOY / "prefect.yaml")
    with prefect_api(prefect_server) as api:
        deployment = api.get("/deployments/name/adcore-night/ctr-nightly").json()
        run = api.post(
            f"/deployments/{deployment['id']}/create_flow_run", json={"parameters": {"date": "2026-03-04"}}
        ).json()
        python("prefect", "worker", "start", "--pool", "adcore", "--run-once")
        assert api.get(f"/flow_runs/{run['id']}").json()["state_name"] == "Published"
        status = api.get("/artifacts/adcore-ctr-status/latest").json()["data"]
        assert project.scorer().version.replace("-", r"\-") in status

        # What the Compose worker does when it restarts.
        api.patch("/work_pools/adcore", json={"is_paused": True, "concurrency_limit": 1}).raise_for_status()
        pause(api, deployment)
        python("adcore.flows.pool", "adcore")
        python("prefect", "deploy", "--name", "ctr-nightly", "--no-prompt", "--prefect-file", DEPLOY / "prefect.yaml")
        pool = api.get("/work_pools/adcore").json()
        assert (pool["is_paused"], pool["concurrency_limit"], is_paused(api, deployment)) == (True, 1, True)
    assert project.scorer().version.startswith("2026-03-04")


@pytest.mark.xdist_group("prefect")
def test_deploying_again_as_serve_does_keeps_a_pause_and_follows_the_config(project, prefect_server):
    def deploy(**schedule):
        config = project.configure(name="paused", schedule=schedule).config
        with temporary_settings({PREFECT_API_URL: prefect_server}):
            runner = Runner()
            for each in deployments_of(project.path, config):
                runner.add_deployment(reconciled(each))

    with prefect_api(prefect_server) as api:
        deploy(update_every="1h")
        pause(api, nightly := api.get("/deployments/name/adcore-night/paused-nightly").json())
        deploy(update_every=None, at="05:00")
        assert is_paused(api, nightly)
        assert api.get(f"/deployments/{nightly['id']}").json()["schedules"][0]["schedule"]["cron"] == "0 5 * * *"
        assert api.get("/deployments/name/adcore-hourly/paused-hourly").json()["schedules"] == []


def pause(api, deployment):
    """In both of the ways that the UI has."""
    path = f"/deployments/{deployment['id']}"
    api.patch(f"{path}/schedules/{deployment['schedules'][0]['id']}", json={"active": False}).raise_for_status()
    api.post(f"{path}/pause_deployment").raise_for_status()


def is_paused(api, deployment):
    latest = api.get(f"/deployments/{deployment['id']}").json()
    return latest["paused"] and not latest["schedules"][0]["active"]


def test_each_policy_allows_its_job_and_no_more(project, bucket, monkeypatch):
    client, keys = boto3.Session().client("s3"), {role: keys_for(role, bucket) for role in ("trainer", "bidder")}
    for day in range(3):
        client.upload_file(str(project.write_days([day]).file(day)), bucket, f"logs/{WORLD.date(day)}.parquet")
    project.configure(store=f"s3://{bucket}/models", logs={"path": f"s3://{bucket}/logs/{{date}}.parquet"})

    def become(role):
        for name, value in keys[role].items():
            monkeypatch.setenv(name, value)

    def refused(action):
        with pytest.raises(StoreError, match="AccessDenied"):
            action()

    whole_bucket = lambda: Store.open(f"s3://{bucket}", "logs").backend  # noqa: E731
    become("trainer")
    versions = [project.night(day).version for day in (0, 1, 2)]
    assert rollback(project.store).version == versions[1]
    refused(lambda: prune(project.store, versions, keep_days=0))
    refused(lambda: whole_bucket().put("forged.parquet", b""))

    become("bidder")
    assert project.scorer().version == versions[1]
    refused(lambda: project.store.backend.put("latest.json", b""))
    refused(lambda: whole_bucket().get(f"{WORLD.date(0)}.parquet"))
