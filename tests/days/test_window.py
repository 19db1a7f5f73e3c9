"""Which dates a night extracts: its window, and earlier days that it asks for."""

import shutil

import pytest

from adcore import memory
from adcore.days.extraction import evict_old_days, extract, window_dates
from adcore.errors import LogError, NoLogsError
from tests.support.conversions import write_conversions
from tests.support.project import WORLD, frame


def dates(*days):
    return [WORLD.date(day) for day in days]


def extracted(project, night, *earlier):
    return extract(project.config, WORLD.date(night), earlier=dates(*earlier))


def contents(extraction):
    return {day.date: day.content for day in extraction.days}


@pytest.fixture
def project(project):
    return project.configure(train={"days": 2})


def test_earlier_days_come_first_from_the_logs_or_the_cache_or_not_at_all(project):
    before = contents(project.write_days([0, 2, 3, 5, 6]).extract(0))
    shutil.rmtree(project.file(0).parent)
    extraction = extracted(project.configure(train={"exclude": dates(3)}), 6, 0, 1, 2, 3, 5)
    assert extraction.dates == [day.date for day in extraction.days] == dates(0, 2, 5, 6)
    assert extraction.expired == dates(0)
    assert before.items() <= contents(extraction).items()


def test_only_an_earlier_days_own_files_have_to_be_sound(project):
    project.write_days(7).file(1).write_bytes(b"rubbish")
    project.write(3, frame(3).assign(click=0.5))
    assert list(contents(extracted(project, 6, 0, 2))) == dates(0, 2, 5, 6)
    with pytest.raises(LogError, match="is not a label"):
        extracted(project, 6, 3)


def test_earlier_days_do_not_hide_an_empty_window(project):
    with pytest.raises(NoLogsError):
        extracted(project.write_days(1), 6, 0)


def test_an_earlier_day_gets_its_events_and_leaves_the_window_as_it_is(project):
    write_conversions(project, WORLD, 10, launch=0).configure(label={"window": "1d"})
    project.file(4, log="events").write_bytes(b"rubbish")
    both = extracted(project, 9, 1)
    shutil.rmtree(project.config.cache_folder)
    alone = project.extract(9)
    assert contents(both) == {WORLD.date(1): project.extract(2).days[-1].content} | contents(alone)
    assert (both.missing_events, both.delays.events) == ([], alone.delays.events)


@pytest.mark.parametrize(
    ("label", "days"),
    [
        ({}, (8,)),
        ({"window": "2d"}, (6, 7)),
        ({"window": "36h"}, (7, 8)),
        ({"window": "2d", "use_open_rows": True}, (6, 7, 8)),
    ],
)
def test_the_window_is_known_without_any_logs(project, label, days):
    if label:
        project.configure(logs={"key": "request_id"}, label={"column": None, "events": "events"} | label)
    assert window_dates(project.configure(train={"exclude": dates(9)}).config, WORLD.date(9)) == dates(*days)


@pytest.mark.parametrize(("oldest_used", "left"), [(None, 3), (WORLD.date(1), 1), (WORLD.date(5), 3)])
def test_eviction_spares_the_window_and_all_from_the_oldest_day_used(project, oldest_used, left):
    newest = extracted(project.write_days(6), 5, 0, 1, 2, 3).days[-1]
    evict_old_days(project.config, newest, oldest_used)
    cached = sorted(path.name for path in project.config.cache_folder.glob("days/*"))
    assert cached == [str(day) for day in dates(*range(left, 6))]


def test_extracting_leaves_the_memory_budget_alone(project, monkeypatch):
    monkeypatch.setattr(memory, "_budget", memory._Budget())
    extract(project.write_days(1).configure(memory={"gigabytes": 1}).config, WORLD.date(0))
    assert memory.working_bytes() == float("inf")
