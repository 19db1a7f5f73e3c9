"""Which rows make a day, and when the cache may stand in for them."""

import logging
import os
import shutil
from datetime import date, timedelta

import boto3
import numpy as np
import pandas as pd
import pytest

from adcore.days.extraction import extract
from adcore.errors import LogError
from adcore.logs.finding import FileFinder
from tests.support.project import COLUMNS, WORLD, Project, frame


def contents(extraction):
    return [day.content for day in extraction.days]


def days_read(project, day, caplog):
    caplog.clear()
    with caplog.at_level(logging.INFO, "adcore"):
        project.extract(day)
    return [(record.args[0] - WORLD.date(0)).days for record in caplog.records if "extracted" in record.msg]


def test_tables_count_all_rows_while_the_shard_keeps_a_sample(project):
    [day] = project.write_days(1).configure(train={"negative_rate": 0.1}, logs={"negative_rate": 0.5}).extract(0).days
    rows, table = frame(0), day.tables["position"]
    expected = rows.groupby("position").click.agg(["size", "sum"])
    assert dict(zip(table.texts.to_pylist(), table.rows, strict=True)) == expected["size"].to_dict()
    assert dict(zip(table.texts.to_pylist(), table.positives, strict=True)) == expected["sum"].to_dict()
    assert table.negatives.sum() == 2 * (rows.click == 0).sum()
    assert day.shard.labels.sum() == rows.click.sum()
    assert np.sum(day.shard.labels == 0) == pytest.approx(0.1 * (rows.click == 0).sum(), rel=0.1)
    assert set(day.shard.rates) == {0.05}


@pytest.mark.parametrize("key", [None, "request_id"])
def test_the_sample_depends_on_neither_order_nor_files(tmp_path, key):
    rows = frame(0).assign(ts=lambda rows: rows.ts.dt.floor("D"), advertiser="a", publisher="p")
    projects = [Project(tmp_path / name).configure(train={"negative_rate": 0.3}, logs={"key": key}) for name in "ab"]
    projects[0].write(0, rows)
    shuffled = rows.sample(frac=1, random_state=0)
    projects[1].write(0, shuffled[:5000])
    shuffled[5000:].to_csv(projects[1].file(0, "rest.csv"), index=False)
    first, second = (project.extract(0) for project in projects)
    assert contents(first) == contents(second)
    # Most of these rows have identical twins, which must not be kept or dropped together.
    assert np.sum(first.days[0].shard.labels == 0) == pytest.approx(0.3 * (rows.click == 0).sum(), rel=0.05)


def test_the_earliest_row_of_a_key_is_kept_across_midnight(project):
    header = f"ts,id,click,{','.join(COLUMNS)}\n"
    project.file(0, "a.csv").write_text(header + "2026-03-02 23:59,7,0,,,,,\n2026-03-02 23:00,7,1,,,,,\n")
    project.file(1, "a.csv").write_text(header + "2026-03-03 00:01,7.0,0,,,,,\n" + "2026-03-03 00:02,,0,,,,,\n" * 2)
    days = project.configure(logs={"key": "id"}).extract(1).days
    assert [(day.shard.labels.tolist(), day.duplicates) for day in days] == [([1], 1), ([0, 0], 1)]


@pytest.mark.parametrize(("night", "hours"), [(date(2026, 3, 8), 23), (date(2026, 11, 1), 25)])
@pytest.mark.parametrize("partition_zone", ["UTC", "America/New_York", "America/Los_Angeles", None])
def test_days_follow_the_logs_zone_however_files_are_cut(project, monkeypatch, night, hours, partition_zone):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    times = pd.date_range(night - timedelta(6), periods=24 * 10, freq="h", tz="UTC")
    rows = pd.DataFrame({"ts": times, "click": 0, "site": "a"})
    for day, part in rows.groupby(times.tz_convert(partition_zone).date) if partition_zone else [("all", rows)]:
        part.to_parquet(project.folder / f"{day}.parquet")
    path = "{date}.parquet" if partition_zone else "all.parquet"
    project.configure(logs={"path": path, "timezone": "America/New_York"}, features={"categorical": ["site"]})
    assert [day.rows for day in extract(project.config, night, days=3).days] == [24, 24, hours]


def test_hourly_partitions_and_several_paths_give_the_same_days(tmp_path):
    daily, hourly = Project(tmp_path / "daily").write_days(2), Project(tmp_path / "hour[ly]")
    for day in range(2):
        for hour, rows in frame(day).groupby(frame(day).ts.dt.hour):
            hourly.write(day, rows, f"hour={hour}/part.parquet", log="early" if hour < 9 else "late")
    hourly.configure(
        logs={"path": ["early/date={date}", "late/date={date:%Y-%m-%d}/**/*.parquet", "early/date={date}/*"]}
    )
    assert contents(hourly.extract(1)) == contents(daily.extract(1))


def test_a_day_is_read_once_until_its_file_is_corrected(project, caplog):
    for day in range(3):
        frame(day).to_csv(project.file(day, "a.csv"), index=False)
    assert days_read(project, 1, caplog) == [0, 1]
    assert days_read(project, 2, caplog) == [2]
    path, before = project.file(1, "a.csv"), project.file(1, "a.csv").stat()
    frame(1).assign(click=0).to_csv(path, index=False)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert days_read(project, 2, caplog) == [1]
    assert project.extract(2).days[1].positives == 0


def test_nothing_after_the_night_is_used_even_if_it_is_cached(project):
    project.write_days(2).write(2, pd.concat([frame(2), frame(1)[:20].assign(click=1)]))
    assert project.extract(2).days[1].rows == len(frame(1)) + 20
    assert project.extract(1).days[1].rows == len(frame(1))


@pytest.mark.parametrize("key", [None, "request_id"])
def test_a_cached_day_outlives_its_files(project, key):
    before = project.write_days(4).configure(logs={"key": key}).extract(3)
    shutil.rmtree(project.file(0).parent)
    after = project.extract(3)
    assert contents(after) == contents(before)
    assert after.expired == [WORLD.date(0)]
    assert "the logs of 2026-03-02 have expired, so the cache stands in for them" in project.night(3).notes


def test_the_cache_does_not_stand_in_for_logs_that_the_config_no_longer_names(project):
    project.write_days(2).extract(1)
    project.write(1, frame(5).assign(ts=frame(1).ts), log="other")
    assert [day.date for day in project.configure(logs={"path": "other/date={date}"}).extract(1).days] == [
        WORLD.date(1)
    ]


def test_a_file_taken_out_on_purpose_leaves_the_day(project):
    project.write_days(1).write(0, frame(0).assign(position="elsewhere"), "again.parquet")
    assert project.extract(0).days[0].rows == 2 * len(frame(0))
    project.file(0, "again.parquet").unlink()
    assert project.extract(0).days[0].rows == len(frame(0))


def test_an_excluded_day_may_be_unreadable(project):
    project.write_days(3).file(1).write_bytes(b"rubbish")
    days = project.configure(train={"exclude": [WORLD.date(1)]}).extract(2).days
    assert [day.date for day in days] == [WORLD.date(0), WORLD.date(2)]


def test_positives_must_carry_the_rate_of_negatives_like_them(project):
    project.write_days(1, change=lambda rows: rows.assign(rate=np.where(rows.click, 1, 0.1)))
    with pytest.raises(LogError, match="rate is 1 on every positive but below 1 on negatives"):
        project.configure(logs={"negative_rate": "rate"}).extract(0)


class TestOwnSql:
    JOIN = "SELECT *, upper(os) AS system FROM logs JOIN tiers USING (position) WHERE gender <> 'gen-0' -- a remark"

    @pytest.fixture(autouse=True)
    def joined(self, project):
        self.lookup = project.folder / "tiers.csv"
        self.lookup.write_text("position,tier\n" + "".join(f"pos-{i},0{i // 2}\n" for i in range(5)))
        logs = {"sql": self.JOIN, "lookups": {"tiers": "tiers.csv"}}
        project.write_days(1).configure(logs=logs, features={"categorical": ["tier", "system"]})

    def test_it_filters_derives_and_joins(self, project):
        [day] = project.extract(0).days
        assert day.rows == (frame(0).gender != "gen-0").sum()
        assert set(day.tables["tier"].texts.to_pylist()) == {"00", "01", "02"}
        assert "OS-0" in day.tables["system"].texts.to_pylist()

    def test_a_changed_lookup_is_read_again(self, project):
        project.extract(0)
        self.lookup.write_text(self.lookup.read_text().replace("02", "01"))
        assert set(project.extract(0).days[0].tables["tier"].texts.to_pylist()) == {"00", "01"}

    def test_a_join_that_multiplies_rows_is_refused(self, project):
        self.lookup.write_text(self.lookup.read_text() + "pos-0,9\n")
        with pytest.raises(LogError, match="does a lookup repeat a key"):
            project.configure(logs={"sql": self.JOIN.partition(" WHERE")[0]}).extract(0)

    @pytest.mark.parametrize("sql", ["SELECT nothing FROM logs", "FROM logs, read_csv('{lookup}')", "SELEC"])
    def test_a_fault_names_the_setting(self, project, sql):
        with pytest.raises(LogError, match=r"logs\.sql"):
            project.configure(logs={"sql": sql.format(lookup=self.lookup)}).extract(0)


def test_s3_logs_are_listed_in_pages_fetched_once_and_kept_to_a_size(project, bucket, monkeypatch):
    client, local = boto3.Session().client("s3"), contents(project.write_days(3).extract(2))
    for number in range(1001):
        client.put_object(Bucket=bucket, Key=f"logs/date={WORLD.date(0)}/_marker-{number}", Body=b"x")
    keys = [str(project.file(day).relative_to(project.folder)) for day in range(3)]
    for key in keys:
        client.upload_file(str(project.folder / key), bucket, key)
    fetched, download = [], FileFinder.download
    monkeypatch.setattr(FileFinder, "download", lambda *call: (fetched.append(call[1].day), download(*call)))

    project.configure(logs={"path": f"s3://{bucket}/logs/date={{date}}/*"})
    assert contents(project.extract(2)) == contents(project.extract(2)) == local
    assert len(fetched) == 3

    client.put_object(Bucket=bucket, Key=keys[1], Body=frame(1)[:99].to_parquet())
    assert project.configure(cache={"gigabytes": 0.001}).extract(2).days[1].rows == 99
    assert fetched[3:] == [WORLD.date(1)]
    assert sum(path.stat().st_size for path in project.config.cache_folder.glob("files/*")) <= 1e6
