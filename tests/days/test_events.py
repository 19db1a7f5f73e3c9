"""Labels from a second log."""

import pandas as pd
import pytest

from adcore.errors import LogError
from tests.support.project import WORLD, frame

START = pd.Timestamp(WORLD.date(0))


@pytest.fixture
def project(project):
    label = {"column": None, "events": "events/date={date}/*", "window": "2d"}
    return project.configure(logs={"key": "request_id"}, label=label)


def write_events(project, events, days):
    for day in days:
        todays = events[events.ts.dt.date == WORLD.date(day)]
        todays[["request_id", "ts"]].to_csv(project.file(day, "e.csv", "events"), index=False)


def conversions(days, delay="5h"):
    rows = pd.concat(map(frame, range(days)))
    return rows[rows.click == 1].assign(ts=lambda rows: rows.ts + pd.Timedelta(delay))


def test_an_event_counts_once_from_zero_to_the_window(project):
    delays = {"at once": "0s", "at the limit": "48h", "late": "172801s", "early": "-1s", "twice": "30h", "never": None}
    times = START + pd.to_timedelta(range(1, 7), "h")
    project.write(0, frame(0)[:6].assign(request_id=list(delays), ts=times))
    events = pd.DataFrame({"request_id": list(delays), "ts": times + pd.to_timedelta(list(delays.values()))}).dropna()
    others = pd.DataFrame({"request_id": ["twice", "stranger"], "ts": START + pd.Timedelta("49h")})
    write_events(project, pd.concat([events, others]), range(3))
    extraction = project.extract(2)
    assert extraction.days[0].shard.labels.tolist() == [1, 1, 0, 0, 1, 0]
    assert extraction.days[0].delays == {0: 1, 133: 1, 139: 1}
    assert extraction.event_matches == (2, 1, 1)


def test_rows_wait_until_their_window_has_closed(project):
    write_events(project.write_days(3).configure(label={"window": "30h"}), conversions(3), range(3))
    days = project.extract(2).days
    assert [day.rows for day in days] == [len(frame(0)), (frame(1).ts.dt.hour < 18).sum()]
    assert days[0].positives == frame(0).click.sum()


def test_a_conversion_that_arrives_two_nights_late_is_learned(project):
    project.write_days(4).configure(label={"window": "47h"}, train={"negative_rate": 0.01})
    write_events(project, conversions(4, "46h"), range(2))
    assert project.extract(1).days[0].positives == frame(0)[frame(0).ts.dt.hour < 1].click.sum()
    write_events(project, conversions(4, "46h"), range(4))
    assert project.extract(3).days[0].shard.labels.sum() == frame(0).click.sum()


def test_missing_events_hold_one_night_and_then_cost_only_the_rows_they_touch(project):
    write_events(project.write_days(7).configure(label={"window": "6h"}), conversions(7), [0, 1, 2, 3, 5, 6])
    held = project.night(4)
    assert held.status == "held"
    assert held.reasons[0].startswith("2026-03-06: missing events")

    later = project.night(6)
    assert later.status == "published"
    rows = {str(day.date): day.rows for day in later.training.days}
    assert rows[str(WORLD.date(3))] == (frame(3).ts.dt.hour < 18).sum()
    assert str(WORLD.date(4)) not in rows
    assert rows[str(WORLD.date(5))] == len(frame(5))
    assert "events come within 5:11:15 for 50%" in " ".join(later.notes)

    write_events(project, conversions(7), [4])
    assert project.extract(6).days[4].positives == frame(4).click.sum()


@pytest.mark.parametrize(
    ("first", "second", "missing"), [("0123", "013", [2]), ("0123", "01", [2, 3]), ("01", "23", [])]
)
def test_each_events_path_must_have_its_partition_unless_another_has_replaced_it(project, first, second, missing):
    project.write_days(4).configure(label={"events": ["web/date={date}", "app/date={date}"], "window": "1h"})
    for log, days in (("web", first), ("app", second)):
        for day in days:
            project.file(int(day), "e.csv", log).touch()
    assert project.extract(3).missing_events == [WORLD.date(day) for day in missing]


def test_an_unreadable_events_file_of_an_excluded_day_counts_as_missing(project):
    write_events(
        project.write_days(3).configure(label={"window": "1h"}, train={"exclude": [WORLD.date(1)]}),
        conversions(3),
        [0, 2],
    )
    project.file(1, "e.parquet", "events").write_bytes(b"rubbish")
    assert project.extract(2).missing_events == [WORLD.date(1)]


def test_an_empty_events_file_is_a_day_without_events(project):
    write_events(project.write_days(2).configure(label={"window": "1h"}), conversions(1, "0s"), [0])
    assert project.extract(1).days[1].rows == 0
    project.file(1, "e.csv", "events").touch()
    extraction = project.extract(1)
    assert (extraction.missing_events, extraction.days[1].positives) == ([], 0)
    assert extraction.days[1].rows > 0


def test_events_may_have_their_own_columns(project):
    project.write_days(1).configure(label={"window": "1h", "key": "id", "time": "at", "time_format": "%d.%m.%Y %H:%M"})
    row = frame(0).sort_values("ts").iloc[0]
    project.file(0, "e.csv", "events").write_text(f"at;id\n02.03.2026 00:30;{row.request_id}\n")
    assert project.extract(0).days[0].positives == 1


def test_events_that_are_nowhere_are_an_error(project):
    with pytest.raises(LogError, match=r"events/date=2026-03-04/\*: no such file"):
        project.write_days(3).extract(2)
