"""adcore-scorer, with nothing but the libraries that it asks for. .ci/try-installs builds it."""

import json
import os
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from adcore.store.store import Store
from tests.support import bidder
from tests.support.low_rank import with_random_terms
from tests.support.rows import NESTED, NESTED_INPUTS, artifact_of, publish
from tests.support.servers import as_another_user, keys_for

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
TRAINER, SCORER = (
    tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"] for folder in ("", "packaging/scorer")
)
IMPORTS = {
    "adcore", "annotated_types", "boto3", "botocore", "dateutil", "jmespath", "llvmlite", "mmh3", "numba", "numpy",
    "pydantic", "pydantic_core", "s3transfer", "safetensors", "six", "typing_extensions", "typing_inspection",
    "urllib3",
}  # fmt: skip


def needed(requirements):
    """The installed distributions that meet these requirements and their own, by name."""
    found = {}
    for requirement in map(Requirement, requirements):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            distribution = metadata.distribution(requirement.name)
            found |= {distribution.name: distribution} | needed(distribution.requires or [])
    return found


def link(distributions, folder):
    folder.mkdir()
    for distribution in distributions:
        for name in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            (folder / name).symlink_to(distribution.locate_file(name))
    return folder


def register(folder, name, version):
    (info := folder / f"{name.replace('-', '_')}-{version}.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")


@pytest.fixture
def site(tmp_path):
    folder = link(needed(SCORER["dependencies"]).values(), tmp_path / "site")
    (folder / "adcore").symlink_to(ROOT / "adcore")
    register(folder, SCORER["name"], SCORER["version"])
    return folder


def python(site, *arguments, prefix=(), **settings):
    environment = os.environ | {"PYTHONPATH": str(site), "HOME": "/nonexistent"} | settings
    command = [*prefix, sys.executable, "-S", "-P", *map(str, arguments)]
    return subprocess.run(command, env=environment, cwd=site, capture_output=True, text=True)


def test_it_asks_for_few_of_the_trainers_libraries():
    assert SCORER["version"] == TRAINER["version"]
    assert set(SCORER["dependencies"]) < set(TRAINER["dependencies"])
    assert len(libraries := needed(SCORER["dependencies"])) < 25
    assert not {"prefect", "duckdb", "scipy", "pyarrow"} & libraries.keys()


def test_a_bidder_with_no_rights_gets_the_same_results_from_s3(site, bucket, tmp_path):
    artifact = with_random_terms(artifact_of(inputs=NESTED_INPUTS), {"ad": [7, 8], "site": [1, 2]}, ("ad", "site"))
    publish(Store.open(store := f"s3://{bucket}/models", "ctr"), artifact)
    rows, expected = bidder.results(store, NESTED[0])
    expected |= bidder.frame_results(store, rows)

    keys, pandas = keys_for("bidder", bucket), link([metadata.distribution("pandas")], tmp_path / "pandas")
    ran = python(site, bidder.__file__, store, json.dumps(NESTED[0]), pandas, prefix=as_another_user(), **keys)
    assert ran.returncode == 0, ran.stderr
    imported, found = json.loads(ran.stdout)
    assert {name for name in imported if not name.startswith("_")} - {"tzdata"} == IMPORTS
    for call, results in expected.items():
        assert found[call] == pytest.approx(results, rel=1e-12), call

    fetched = python(site, "-m", "adcore", "fetch", store, tmp_path / "copy", "--name", "ctr", **keys)
    assert fetched.stderr == f"{tmp_path}/copy/current is now {artifact.manifest.version}\n"


def test_what_needs_the_trainer_says_so_in_one_line(site):
    advice = "needs the trainer, and only adcore-scorer is installed; install adcore instead\n"
    assert python(site, "-m", "adcore", "run", "adcore.toml").stderr == f"error: `adcore run` {advice}"
    assert python(site, "-c", "from adcore import Classifier").stderr.endswith(f"adcore.Classifier {advice}")
    assert SCORER["version"] in python(site, "-m", "adcore", "--version").stdout

    register(site, "adcore", "0.0.1")
    assert "share their files; uninstall both" in python(site, "-m", "adcore", "run", "adcore.toml").stderr
