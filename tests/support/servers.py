"""Real servers on loopback."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import boto3
import httpx
import pytest
from prefect.client.base import PrefectHttpxSyncClient
from tenacity import Retrying, stop_after_delay, wait_fixed

_CLUSTER_SCRIPT = Path(__file__).parents[2] / "deploy/cluster.sh"


def program(name):
    if path := shutil.which(name):
        return path
    reason = f"{name} is not on the PATH, and pip can't supply it"
    return pytest.fail(reason) if os.environ.get("ADCORE_NO_SKIPS") else pytest.skip(reason)


def as_another_user():
    """Return a command's prefix that takes root's rights, except to read, since Python may be in root's home.

    It is empty where that can't be done, as for a user who has no such rights in the first place.
    """
    prefix = ["setpriv", "--reuid=54321", "--regid=54321", "--clear-groups"]
    prefix += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    return prefix if shutil.which("setpriv") and not subprocess.run([*prefix, "true"]).returncode else []


def keys_for(role, bucket):
    """Return the settings of temporary keys that have one of the policies under deploy/."""
    policy = (_CLUSTER_SCRIPT.parent / f"{role}-policy.json").read_text()
    policy = policy.replace("LOGS_BUCKET", bucket).replace("STORE_BUCKET", bucket)
    tokens = boto3.Session().client("sts")
    keys = tokens.assume_role(RoleArn="arn:aws:iam:::role/unused", RoleSessionName=role, Policy=policy)["Credentials"]
    return {
        "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
        "AWS_SESSION_TOKEN": keys["SessionToken"],
    }


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def prefect_api(address):
    """Return an HTTP client that retries as Prefect's own does. The server answers 503 while SQLite is locked."""
    return PrefectHttpxSyncClient(base_url=address, trust_env=False, timeout=60, raise_on_all_errors=False)


def eventually(check, seconds=60):
    for attempt in Retrying(stop=stop_after_delay(seconds), wait=wait_fixed(0.25), reraise=True):
        with attempt:
            result = check()
            assert result
    return result


@contextmanager
def running(command, environment, health_url):
    with (
        httpx.Client(trust_env=False) as client,  # one for each poll would read all the certificates again
        subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.DEVNULL) as process,
    ):
        try:
            eventually(lambda: client.get(health_url).is_success, 180)
            yield process
        finally:
            process.terminate()


@contextmanager
def minio(path, folder):
    address = f"127.0.0.1:{free_port()}"
    environment = {
        "MINIO_ROOT_USER": os.environ["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": os.environ["AWS_SECRET_ACCESS_KEY"],
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    command = [path, "server", "--address", address, "--certs-dir", folder / "certs", "--quiet", folder / "data"]
    with running(command, environment, f"http://{address}/minio/health/cluster"):
        yield f"http://{address}"


@contextmanager
def prefect(folder):
    port = free_port()
    command = [sys.executable, "-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port)]
    environment = {"PREFECT_HOME": str(folder), "PREFECT_SERVER_UI_ENABLED": "false"}
    with running([*command, "--no-services"], environment, f"http://127.0.0.1:{port}/api/health"):
        yield f"http://127.0.0.1:{port}/api"


class Dask:
    """A scheduler, and one-thread workers that each have a process and a folder of their own."""

    def __init__(self, folder, stack):
        self.address, self.workers = f"tcp://127.0.0.1:{free_port()}", []
        from distributed import Client  # slow to import, and few need it

        self.folder, self._stack = folder, stack
        self._start("scheduler", "--port", self.address.rpartition(":")[2])
        self.client = stack.enter_context(Client(self.address, timeout=120, set_as_default=False))

    def add_workers(self, count, **environment):
        for _ in range(count):
            (folder := self.folder / f"worker-{len(self.workers)}").mkdir(parents=True)
            self.workers.append(self._start("worker", self.address, folder, "--nthreads", "1", **environment))
        eventually(lambda: len(self.client.nthreads()) == sum(each.poll() is None for each in self.workers), 120)
        return self

    def _start(self, *arguments, **environment):
        environment = os.environ | {"DASK_LOGGING__DISTRIBUTED": "error", "PRIVATE_ADDRESS": ""} | environment
        environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
        process = self._stack.enter_context(subprocess.Popen([_CLUSTER_SCRIPT, *arguments], env=environment))
        self._stack.callback(process.kill)
        return process


@contextmanager
def dask(folder, workers, **environment):
    with ExitStack() as stack:
        yield Dask(folder, stack).add_workers(workers, **environment)
