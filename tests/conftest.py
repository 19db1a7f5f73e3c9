import gc
import os
import tempfile
from uuid import uuid4

# Before anything imports Prefect or boto3: no test may touch the user's own settings, or leave this machine.
for name in [name for name in os.environ if name.startswith(("PREFECT_", "AWS_"))]:
    del os.environ[name]
_PREFECT_HOME = tempfile.TemporaryDirectory()
os.environ |= {
    "PREFECT_HOME": _PREFECT_HOME.name,
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "OPENBLAS_NUM_THREADS": "1",  # its idle threads spin, and take the cores from other tests
    "NUMPY_MADVISE_HUGEPAGE": "0",  # the tests' tables of weights are nearly empty, and a huge page is zeroed whole
    "AWS_ACCESS_KEY_ID": "test-user",
    "AWS_SECRET_ACCESS_KEY": "test-password",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
}

from adcore.prefect_defaults import set_prefect_defaults  # noqa: E402

set_prefect_defaults()

import boto3  # noqa: E402
import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

from tests.support import servers  # noqa: E402
from tests.support.project import Project  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if {"s3_server", "prefect_server"}.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    gc.freeze()  # or each full collection scans all the libraries


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with servers.minio(servers.program("minio"), tmp_path_factory.mktemp("minio")) as address:
        yield address


@pytest.fixture
def bucket(s3_server, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_server)
    name = f"test-{uuid4().hex}"
    boto3.Session().client("s3").create_bucket(Bucket=name)
    return name


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.slow)])
def location(request, tmp_path):
    """Where a store can go, of each kind."""
    return str(tmp_path / "store") if request.param == "folder" else f"s3://{request.getfixturevalue('bucket')}/a/b"


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    with servers.prefect(tmp_path_factory.mktemp("prefect")) as address:
        yield address
