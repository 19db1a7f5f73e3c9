import gc
from dataclasses import replace

import numpy as np
import psutil
import pytest

from adcore import memory
from adcore.errors import AdcoreError
from adcore.rows.shard import PIECE_ROWS, rows_of
from adcore.rows.slicing import count_rows, count_rows_before, systematic_sample
from tests.support.campaigns import FOLDED, LAUNCH_COLUMNS, Launches, write_world
from tests.support.project import WORLD, Project, frame

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def own_budget(monkeypatch):
    monkeypatch.setattr(memory, "_budget", memory._Budget())


def test_arrays_past_the_budget_leave_memory_and_keep_their_values(tmp_path):
    memory.set_budget(memory.LIBRARY_BYTES, tmp_path)
    before = psutil.Process().memory_info().rss
    arrays = [memory.spill_if_needed(np.full(1 << 20, float(index))) for index in range(25)]
    arrays[3] += 1
    assert sum(array.sum() for array in arrays) == 301 * 2**20
    memory._budget.next_check = 0
    memory.release_pages()
    assert psutil.Process().memory_info().rss - before < 50e6
    del arrays[::2]
    gc.collect()
    assert [array[-1] for array in arrays[:3]] == [1, 4, 5]
    assert not list(tmp_path.iterdir())


def test_a_night_from_disk_gives_the_same_model(tmp_path, monkeypatch):
    def scores(name):
        features = {"numeric": ["floor_price"], "lists": {"tags": ","}, "conjunctions": [["position", "tags"]]}
        project = Project(tmp_path / name).write_days(4, world).configure(features=features)
        project.night(3)
        return project.scorer().score_batch(frame(4, world))

    world = replace(WORLD, numbers=True, tags=True)
    in_memory = scores("memory")
    monkeypatch.setattr(memory, "_IN_MEMORY_SHARE", 0)
    monkeypatch.setattr(memory, "_RELEASE_SHARE", 0)
    np.testing.assert_array_equal(scores("disk"), in_memory)
    assert memory._budget.segment


def test_a_past_from_disk_gives_the_same_model(tmp_path, monkeypatch):
    def scores(name):
        project = write_world(Project(tmp_path / name), world, 6, LAUNCH_COLUMNS, **FOLDED)
        assert all(outcome.training.past for outcome in (project.night(4), project.update(5)))
        return project.scorer().score_batch(world.day(6))

    world = Launches(novelty=0.7)
    in_memory = scores("memory")
    monkeypatch.setattr(memory, "_IN_MEMORY_SHARE", 0)
    monkeypatch.setattr(memory, "_RELEASE_SHARE", 0)
    np.testing.assert_array_equal(scores("disk"), in_memory)


def test_a_fit_that_cannot_keep_the_budget_is_refused_with_what_it_needs(project, monkeypatch):
    monkeypatch.setattr("adcore.fitting.layout._BYTES_PER_ENTRY", 1e7)
    with pytest.raises(AdcoreError, match=r"fitting \d+ weights needs a memory budget of \d\.\d GB, and has 1.0 GB"):
        project.write_days(3).configure(memory={"gigabytes": 1}).night(2)


def test_a_day_of_several_pieces_is_in_order_and_can_be_cut_anywhere(project):
    rows = frame(0, replace(WORLD, rows_per_day=2 * PIECE_ROWS + 5))
    project.write(0, rows)
    shard, times = project.extract(0).days[0].shard, np.sort(rows.ts.astype("datetime64[us]").astype(int))
    assert np.array_equal(shard.slice(7, len(rows)).times, times[7:])
    assert count_rows_before(shard, times[PIECE_ROWS + 9]) == np.searchsorted(times, times[PIECE_ROWS + 9])
    few = systematic_sample(shard, 10_000)
    assert 9000 < len(few) == len(few.labels) <= 10_000
    assert count_rows(rows_of([few])).rate == pytest.approx(rows.click.mean(), rel=1e-3)
