"""The second process that compiles kernels during a first run."""

import psutil
import pytest

from adcore.errors import LogError
from adcore.runs import precompiling as module
from adcore.runs.precompiling import precompiling
from adcore.runs.rehearsal import rehearse
from adcore.store.store import Store
from tests.support.servers import eventually


def rehearsals():
    commands = {child: child.as_dict(["cmdline"])["cmdline"] or [] for child in psutil.Process().children()}
    return [child for child, command in commands.items() if "adcore.runs.rehearsal" in command]


def test_the_rehearsal_goes_through_every_step(tmp_path):
    """Its failure would be silent, and only make the first night slower."""
    rehearse(tmp_path)
    store = Store.open(tmp_path / "models", "rehearsal")
    assert any(len(feature) > 1 for feature in store.artifact(store.live().version).model().features)


def test_it_is_started_once_unless_the_run_fails_and_never_outlives_the_run(project, tmp_path, monkeypatch):
    monkeypatch.setattr("adcore.kernel_cache._folders", lambda: [tmp_path / "kernels"])
    monkeypatch.setattr(module, "available_resources", lambda: (8e9, 2))
    monkeypatch.setattr(module, "thread_count", lambda: 2)
    with pytest.raises(LogError), precompiling(project.config):
        raise LogError("made up")
    with precompiling(project.config), precompiling(project.config):
        [process] = eventually(rehearsals)
    assert not process.is_running()
    with precompiling(project.config):
        assert not rehearsals()
