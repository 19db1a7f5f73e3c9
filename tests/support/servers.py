"""Real servers on loopback."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest
from tenacity import Retrying, stop_after_delay, wait_fixed


def program(name):
    if path := shutil.which(name):
        return path
    reason = f"{name} is not on the PATH, and pip can't supply it"
    return pytest.fail(reason) if os.environ.get("ADCORE_NO_SKIPS") else pytest.skip(reason)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def eventually(check, seconds=60):
    for attempt in Retrying(stop=stop_after_delay(seconds), wait=wait_fixed(0.25), reraise=True):
        with attempt:
            result = check()
            assert result
    return result


@contextmanager
def running(command, environment, health_url):
    with subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: httpx.get(health_url, trust_env=False).is_success, 180)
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
