"""The manual's examples run, and it names every key."""

import re
import tomllib
from pathlib import Path

import pytest

from adcore.config.loading import _keys
from adcore.config.schema import Config
from tests.support.project import Project

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path.read_text() for path in (ROOT / "README.md", *(ROOT / "docs").glob("*.md"))}


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "bidders.md"])
def test_python_examples_run_on_a_model_from_the_least_config(project, monkeypatch, page):
    project.write_days(3).path.write_text(blocks("configuration.md", "toml")[0])
    project.night(2)
    monkeypatch.chdir(project.folder)
    exec("\n".join(blocks(page, "python")), names := {})
    assert names["scorer"].version.startswith("2026-03-04")


@pytest.mark.parametrize("page", ["logs.md", "operating.md"])
def test_config_examples_load(tmp_path, page):
    for sections in map(tomllib.loads, blocks(page, "toml")):
        project = Project(tmp_path).configure(**sections)
        assert project.configure(label={"column": None} if "label" in sections else {}).config


def test_every_key_is_documented():
    for key in set(_keys(Config)) - {"folder"}:
        assert re.search(rf"[`.\[]{key.rpartition('.')[2]}[`.\]]", PAGES["configuration.md"]), key
