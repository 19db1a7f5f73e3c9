"""The manual's examples run, its links lead somewhere, and it names every key."""

import gzip
import os
import re
import shlex
import subprocess
import sys
import tomllib
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import boto3
import pandas as pd
import pytest
from prefect.settings import PREFECT_API_URL, temporary_settings

from adcore.cli.main import main
from adcore.config.loading import _keys
from adcore.config.schema import Config
from adcore.synthetic import demo
from tests.support.project import WORLD, Project, frame, invoke

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path.read_text() for path in (ROOT / "README.md", *(ROOT / "docs").glob("*.md"))}

# .ci/run, tests/operating and tests/scale run these, except for the benchmarks and the containers.
RUN_ELSEWHERE = (
    "make ",
    "source ",
    "export ",
    "python -m ",
    ".venv/",
    "ADCORE_CONFIG=",
    "prefect ",
    "PRIVATE_ADDRESS=",
)
OWN_TESTS = {"README.md", "tutorial.md", "replacing.md"}
ENDLESS = ("serve", "--follow")


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


def commands(page):
    return [line for block in blocks(page, "sh") for line in block.splitlines() if not line.startswith(RUN_ELSEWHERE)]


@pytest.mark.slow
@pytest.mark.xdist_group("prefect")
def test_the_readme_leads_from_a_csv_to_a_model_on_s3_and_the_manual_goes_on(
    tmp_path, bucket, prefect_server, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    boto3.Session().client("s3").create_bucket(Bucket="my-bucket")
    rows = pd.concat(map(frame, range(5)))[["ts", "advertiser", "publisher", "position", "click"]]
    rows.to_csv("clicks.csv", index=False)
    Path("requests.csv.gz").write_bytes(gzip.compress(rows[:9].to_csv(index=False).encode()))

    environment = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PREFECT_API_URL": prefect_server}
    script = "\n".join(line for line in commands("README.md") if "serve" not in line)
    subprocess.run(["bash", "-ec", script], env=os.environ | environment, check=True, timeout=300)
    exec("\n".join(blocks("README.md", "python")), names := {})
    assert names["scorer"].version.startswith("2026-03-05")
    assert pd.read_csv("scores.csv").probability.tolist() == pytest.approx(names["scorer"].score_batch(rows))

    with temporary_settings({PREFECT_API_URL: prefect_server}):
        for line in (line for page in sorted(PAGES.keys() - OWN_TESTS) for line in commands(page)):
            program, name, *arguments = shlex.split(line, comments=True)
            assert program == "adcore", line
            if any(word in ENDLESS for word in (name, *arguments)):
                main.commands[name].make_context(name, arguments)
            else:
                assert (result := invoke(name, *arguments)).exit_code == 0, (line, result.output)


@pytest.mark.slow
@pytest.mark.xdist_group("prefect")
def test_the_tutorial_leads_from_a_log_to_a_bidder(tmp_path, prefect_server, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PREFECT_API_URL", prefect_server)
    monkeypatch.setattr(demo, "EXCHANGE", replace(demo.EXCHANGE, rows_per_day=3_000))  # small, to be quick

    printed = {}
    with temporary_settings({PREFECT_API_URL: prefect_server}):
        for line in commands("tutorial.md"):
            program, name, *arguments = shlex.split(line)
            assert program == "adcore", line
            result = invoke(name, *arguments)
            assert result.exit_code == 0, (line, result.output)
            printed[name] = result.stdout
    assert printed["init"] == blocks("tutorial.md", "text")[0]
    assert [line.split()[1] for line in printed["versions"].splitlines()] == ["state", "passed", "live"]

    exec("\n".join(blocks("tutorial.md", "python")), names := {})
    assert names["scorer"].version.startswith("2026-03-09")


@pytest.mark.slow
@pytest.mark.xdist_group("prefect")
def test_the_page_on_replacing_a_model_finds_a_weak_one_worse(project, prefect_server, monkeypatch):
    def with_a_weak_model(rows):
        return rows.assign(production_ctr=WORLD.click_rate)

    monkeypatch.chdir(project.write_days(7, replace(WORLD, rows_per_day=3000), with_a_weak_model).folder)
    monkeypatch.setenv("PREFECT_API_URL", prefect_server)
    Path("idea.toml").write_text(project.path.read_text().replace('"publisher",', ""))
    exec("\n".join(blocks("replacing.md", "python")), names := {})
    assert names["ours"] < names["theirs"]

    with temporary_settings({PREFECT_API_URL: prefect_server}):
        results = [invoke(*shlex.split(line)[1:]) for line in commands("replacing.md")]
    assert [result.exit_code for result in results] == [0] * 5
    shown, printed = blocks("replacing.md", "text")[0].strip(), results[1].stdout.splitlines()[-1]
    assert re.sub(r"[\d.]+%", "", printed) == re.sub(r"[\d.]+%", "", shown)
    assert list(pd.read_parquet("scores.parquet")) == ["request_id", "click", "probability"]


@pytest.mark.slow
def test_the_python_examples_run(project, monkeypatch):
    """Airflow is too large to install for this. Its decorators are stood in for, and the task is called directly."""
    sdk = SimpleNamespace(dag=lambda **_: lambda dag: dag, task=lambda **_: lambda task: partial(task, ds="2026-03-05"))
    for name, module in {"airflow": Mock(), "airflow.sdk": sdk, "airflow.timetables.interval": Mock()}.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.chdir(project.write_days(4, replace(WORLD, rows_per_day=3000)).folder)
    night, airflow, classifier = blocks("python.md", "python")
    exec(airflow, {})
    exec(night + classifier, names := {})
    assert (names["outcome"].status, len(names["losses"])) == ("unchanged", 3)


def test_the_bidders_examples_run_on_a_model_from_the_least_config(project, monkeypatch):
    project.write_days(3).path.write_text(blocks("configuration.md", "toml")[0])
    project.night(2)
    monkeypatch.chdir(project.folder)
    exec("\n".join(blocks("bidders.md", "python")), names := {})
    assert names["scorer"].version.startswith("2026-03-04")


@pytest.mark.parametrize("example", [block for page in sorted(PAGES) for block in blocks(page, "toml")])
def test_config_examples_load(tmp_path, example):
    sections = tomllib.loads(example)
    project = Project(tmp_path).configure(**sections)
    assert project.configure(label={"column": None} if "events" in sections.get("label", ()) else {}).config


def test_every_key_is_documented():
    for key in set(_keys(Config)) - {"folder"}:
        assert re.search(rf"[`.\[]{key.rpartition('.')[2]}[`.\]]", PAGES["configuration.md"]), key


def test_the_architecture_names_files_that_exist():
    for path in re.findall(r"`([\w./]+(?:\.py|/))`", PAGES["architecture.md"]):
        assert (ROOT / path).exists() or (ROOT / "adcore" / path).exists(), path


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere(page):
    folder = ROOT if page == "README.md" else ROOT / "docs"
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = folder / (path or page)
        assert target.exists(), path
        headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
