"""A day is the same wherever it is cut into parts, and only the parts that change are extracted again."""

import shutil

import numpy as np
import pandas as pd
import pytest

from adcore.days import assembly, key_search, parts, subsampling
from adcore.days.parts import cut_into_parts
from adcore.logs.calendar import HOUR_LENGTH
from adcore.rows import workers
from tests.support.project import COLUMNS, WORLD, Project, frame

START = pd.Timestamp(WORLD.date(0))
EVENTS = {"column": None, "events": "events/date={date}/*", "window": "3h"}
FEATURES = {"categorical": COLUMNS[:2], "numeric": ["floor"], "lists": {"tags": ","}}


@pytest.fixture(autouse=True)
def extracted(monkeypatch):
    """The hours at which each part that gets extracted starts and stops. Parts are small, and hours are subsampled."""
    spans, extract_part = [], assembly.extract_part

    def noting(cursor, rows, schema, span, *others):
        spans.append(tuple((each - rows.day.start) / HOUR_LENGTH for each in span))
        return extract_part(cursor, rows, schema, span, *others)

    monkeypatch.setattr(assembly, "extract_part", noting)
    monkeypatch.setattr(workers, "JOBS_AT_ONCE", 1)  # so that they are noted in order
    monkeypatch.setattr(key_search, "_MIN_ROWS", 1)
    monkeypatch.setattr(key_search, "_SORTED_AT_ONCE", 4096)
    monkeypatch.setattr(parts, "PART_ROWS", 1000)
    monkeypatch.setattr(subsampling, "_MIN_NEGATIVES_PER_HOUR", 300)
    monkeypatch.setattr(subsampling, "_NEGATIVES_PER_POSITIVE", 2)
    return spans


def day_rows():
    rows = frame(0)
    return rows.assign(floor=np.arange(len(rows)) % 97 / 10, tags=rows.position + "," + rows.device_type)


def write_quarters(project, rows, quarters=range(4)):
    for quarter in quarters:
        project.write(0, rows[rows.ts.dt.hour // 6 == quarter], f"{quarter}.parquet")
    return project


def facts(day):
    tables = {name: [*map(list, table[:4]), table.texts.to_pylist()] for name, table in day.tables.items()}
    return day.content, day.hourly_positives, day.hourly_negatives, day.identical_positives, tables


def from_scratch(project, night=0):
    shutil.rmtree(project.config.cache_folder)
    return project.extract(night).days[0]


@pytest.mark.parametrize("key", [None, "request_id"])
def test_a_day_in_parts_is_the_day_from_one_file(tmp_path, extracted, monkeypatch, key):
    for module in ("days.assembly", "days.sorting", "rows.shard"):
        monkeypatch.setattr(f"adcore.{module}.PIECE_ROWS", 2048)
    rows = day_rows().assign(request_id=lambda rows: rows.request_id.where(rows.index % 3 > 0))
    whole, cut = (Project(tmp_path / name).configure(logs={"key": key}, features=FEATURES) for name in "ab")
    whole.write(0, rows)
    first, second = whole.extract(0).days[0], write_quarters(cut, rows).extract(0).days[0]
    assert extracted == [(0, 24), (0, 6), (6, 12), (12, 18), (18, 24)]
    assert facts(first) == facts(second)
    assert len(set(first.shard.rates)) > 5
    assert first.shard.weights.sum() == pytest.approx(len(rows), rel=0.02)
    assert first.negative_rate == pytest.approx(np.sum(first.shard.labels == 0) / np.sum(rows.click == 0), rel=0.02)


@pytest.mark.parametrize("key", [None, "request_id"])
def test_a_late_file_costs_only_its_own_part(project, extracted, key):
    rows = day_rows()
    late = (rows.ts.dt.hour == 8) & (rows.index % 2 == 0)
    write_quarters(project.configure(logs={"key": key}, features=FEATURES), rows[~late]).extract(0)
    project.write(0, rows[late], "late.parquet")
    [day] = project.extract(0).days
    assert extracted[4:] == [(6, 12)]
    assert day.rows == len(rows)
    assert facts(day) == facts(from_scratch(project))


def test_new_hours_are_added_to_those_extracted(project, extracted):
    write_quarters(project, frame(0), [0, 1]).extract(0)
    [day] = write_quarters(project, frame(0), [2]).extract(0).days
    assert extracted == [(0, 6), (6, 12), (12, 18)]
    assert facts(day) == facts(from_scratch(project))


def test_a_late_row_makes_a_repeat_of_its_key_in_another_part(project, extracted):
    rows = frame(0)
    write_quarters(project.configure(logs={"key": "request_id"}), rows).extract(0)
    project.write(0, rows[rows.ts.dt.hour == 20][:1].assign(ts=START + pd.Timedelta("1h")), "late.parquet")
    [day] = project.extract(0).days
    assert extracted[4:] == [(0, 6), (18, 24)]
    assert (day.rows, day.duplicates) == (len(rows), 1)
    assert facts(day) == facts(from_scratch(project))


def test_a_late_event_costs_only_the_part_of_its_row(project, extracted):
    rows = frame(0)
    write_quarters(project.configure(logs={"key": "request_id"}, label=EVENTS), rows)
    events = rows[rows.click == 1][["request_id", "ts"]]
    late = events.index == events[events.ts.dt.hour == 13].index[0]
    project.write(0, events[~late], log="events")
    assert project.extract(0).days[0].positives == sum(events.ts.dt.hour < 21) - 1
    project.write(0, events[late], "late.parquet", log="events")
    [day] = project.extract(0).days
    assert extracted[3:] == [(18, 21), (12, 18)]
    assert facts(day) == facts(from_scratch(project))


def test_half_an_hour_before_a_cut_off_is_sampled_again_with_its_other_half(project, extracted):
    write_quarters(project.configure(label={"window": "150m"}), frame(0)).extract(0)
    [day] = project.extract(1).days
    assert extracted[3:] == [(18, 21.5), (18, 24)]
    assert facts(day) == facts(from_scratch(project, 1))


@pytest.mark.parametrize("damaged", ["files/*.tables", "days/*/*/*/shard.arrow"])
def test_a_damaged_part_is_not_built_on(project, extracted, damaged):
    write_quarters(project, frame(0), [0]).extract(0)
    [path] = project.config.cache_folder.glob(damaged)
    content = path.read_bytes()
    path.write_bytes(content[:1000] + bytes(200) + content[1200:])
    [day] = write_quarters(project, frame(0), [1]).extract(0).days
    assert extracted == [(0, 6), (0, 6), (6, 12)]
    assert facts(day) == facts(from_scratch(project))


def test_files_that_span_the_day_are_read_about_once():
    hours = range(0, 24 * HOUR_LENGTH, HOUR_LENGTH)
    day = 0, 24 * HOUR_LENGTH
    assert list(cut_into_parts([dict.fromkeys(hours, 5000)] * 3, day, [])) == [day]
    with_stragglers = [dict.fromkeys(hours[: last + 1], 1) | {hours[last]: 5000} for last in range(24)]
    assert len(list(cut_into_parts(with_stragglers, day, []))) <= 3
    assert len(list(cut_into_parts([{hour: 5000} for hour in hours], day, []))) == 24
