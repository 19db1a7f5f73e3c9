"""`adcore.run`, which is a night without Prefect."""

import subprocess
import sys
from datetime import datetime
from unittest.mock import Mock

import pytest

import adcore
from adcore.errors import ConfigError, LogError, UnreachableError
from tests.support.project import Project, frame


def test_it_is_the_same_night_and_imports_neither_prefect_nor_scikit_learn(project, tmp_path):
    script = "import sys, adcore; print(adcore.run(sys.argv[1], date='2026-03-04').report, *sys.modules)"
    report, *modules = subprocess.check_output([sys.executable, "-c", script, project.write_days(3).path]).split()
    assert {b"prefect", b"sklearn"}.isdisjoint(modules)
    version = Project(tmp_path / "other").write_days(3).night(2).version
    assert (project.scorer().version, report.decode().endswith(f"{version}.html")) == (version, True)


@pytest.mark.slow
def test_it_updates_holds_and_accepts(project, caplog):
    project.write_days(4).write(4, frame(4).assign(click=0)).night(1)
    assert adcore.run(project.path, "2026-03-04", publish=False).version is None
    update = adcore.run(project.path, "2026-03-04", update=True)
    assert adcore.run(project.path, until="2026-03-05T12:00").parent == update.version
    assert adcore.run(project.path, "2026-03-06").status == "held"
    assert "2026-03-06: held" in caplog.text
    project.configure(features={"numeric": ["true_probability"]})
    statuses = [adcore.run(project.path, "2026-03-05", accept=accept).status for accept in (False, True)]
    assert statuses == ["held", "published"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"date": "5 March"}, "not a day"),
        ({"date": datetime(2026, 3, 5)}, "not a day"),
        ({"date": "2098-01-01"}, "future"),
        ({"until": "2026-03-05"}, "not a time"),
        ({"date": "2026-03-05", "until": "2026-03-05T10:00"}, "can't go with date"),
        ({"accept": True}, "needs a date"),
    ],
)
def test_a_wrong_argument_is_named(project, options, message):
    with pytest.raises(ConfigError, match=message):
        adcore.run(project.path, **options)


@pytest.mark.parametrize(("fault", "attempts"), [(UnreachableError, 4), (LogError, 1)])
def test_only_a_server_that_does_not_answer_is_retried(project, monkeypatch, fault, attempts):
    monkeypatch.setattr("adcore.runs.steps.RETRY_DELAYS", [0] * 3)
    monkeypatch.setattr("adcore.night.plan.set_resource_limits", failing := Mock(side_effect=fault("made up")))
    with pytest.raises(fault):
        adcore.run(project.path)
    assert failing.call_count == attempts
