"""A damaged cache is made again from the logs. Where they have expired, the day is left out."""

import logging
import re
import shutil
from dataclasses import replace
from pathlib import Path

import boto3
import pyarrow as pa
import pytest

from adcore.days.day import FILES, RAW_SAMPLE, SHARD, TABLES
from adcore.logs.finding import FileFinder
from tests.support import servers
from tests.support.project import WORLD, frame

pytestmark = pytest.mark.slow

RELEASED = Path(__file__).parents[1] / "stored/release-0.1.0"
SMALL = replace(WORLD, rows_per_day=2000, numbers=True, tags=True)


def truncated(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def emptied(path):
    path.write_bytes(b"")


def zeroed(path):
    size = path.stat().st_size
    zero(path, size // 2, max(size // 8, 1))


def missing(path):
    path.unlink()


def zero(path, start, length):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(bytes(length))


each_damage = pytest.mark.parametrize("damage", [truncated, emptied, zeroed, missing])
each_file = pytest.mark.parametrize("name", FILES)


def cached(project, name, day=0):
    [path] = project.config.cache_folder.glob(f"days/{WORLD.date(day)}/*/*/{name}")
    return path


def everything_in(extraction):
    return [
        (
            day.content,
            day.shard.batch.to_pydict(),
            len(day.raw_sample),
            [each.tolist() for each in day.tables["position"]],
        )
        for day in extraction.days
    ]


def remove_checksums(project):
    for path in list(project.config.cache_folder.rglob("*.crc32")):
        path.unlink()


@pytest.fixture
def released(project):
    """The cache of release 0.1.0, which has no checksums. The logs of its days 0 to 8 have expired."""
    shutil.copytree(RELEASED, project.folder, dirs_exist_ok=True)
    return project


@each_file
@each_damage
def test_a_damaged_day_is_extracted_again(project, name, damage):
    before = everything_in(project.write_days(1, SMALL).extract(0))
    damage(cached(project, name))
    after = project.extract(0)
    assert (everything_in(after), after.damaged) == (before, [])


@each_file
@each_damage
def test_a_damaged_day_whose_logs_have_expired_is_left_out(project, name, damage):
    project.write_days(2, SMALL).extract(1)
    project.file(0).unlink()
    damage(cached(project, name))
    for after in (project.extract(1), project.extract(1)):
        assert ([day.date for day in after.days], after.damaged, after.expired) == (
            [WORLD.date(1)],
            [WORLD.date(0)],
            [],
        )


def test_a_damaged_day_is_not_made_from_the_files_that_have_yet_to_expire(project):
    rows = frame(0, SMALL).sort_values("ts")
    project.write_days([1], SMALL).write(0, rows[:1000], "early.parquet")
    project.write(0, rows[1000:], "late.parquet")
    project.extract(1)
    project.file(0, "early.parquet").unlink()
    zeroed(cached(project, SHARD))
    assert project.extract(1).damaged == [WORLD.date(0)]


@each_damage
def test_a_damaged_checksum_costs_no_day(project, damage):
    before = everything_in(project.write_days(1, SMALL).extract(0))
    project.file(0).unlink()
    damage(cached(project, f"{SHARD}.crc32"))
    assert everything_in(project.extract(0)) == before


@each_file
@each_damage
def test_damage_to_a_released_cache_is_found(released, name, damage):
    damage(cached(released, name))
    after = released.extract(8)
    assert (after.damaged, len(after.days)) == ([WORLD.date(0)], 8)


@pytest.mark.parametrize("name", [TABLES, RAW_SAMPLE])
def test_no_zeroed_sector_of_released_tables_or_probes_goes_unseen(released, name):
    path = cached(released, name, 7)
    sound = path.read_bytes()
    for start in range(0, len(sound), 128):
        path.write_bytes(sound)
        zero(path, start, min(512, len(sound) - start))
        assert released.extract(8).damaged == [WORLD.date(7)], start


def test_a_released_day_gets_checksums_which_then_see_every_byte(released):
    assert released.extract(8).damaged == []
    zero(cached(released, TABLES), 0, 1)
    assert released.extract(8).damaged == [WORLD.date(0)]


@pytest.mark.parametrize("rate", [0.3, "rate"])
@pytest.mark.parametrize("most_levels", [100_000, 20])
def test_a_sound_day_without_checksums_is_kept_whatever_its_inputs(project, monkeypatch, caplog, rate, most_levels):
    monkeypatch.setattr("adcore.days.contingency.MAX_LEVELS", most_levels)
    rows = frame(0, SMALL)
    spellings = pa.array(["7", "7.0", None, "", "NA", "true", "True", "größe"] * 250)
    rows = rows.assign(odd=spellings.to_pandas(), whole=rows.index % 7, rate=0.1 + rows.index % 9 / 10)
    project.write(0, rows.assign(floor_price=rows.floor_price.mask(rows.index % 5 == 0)))
    project.write_days([1], SMALL, lambda rows: rows.assign(rate=0.5)[:3])
    features = {"numeric": ["floor_price"], "lists": {"tags": ","}, "time": ["hour_of_day"]}
    project.configure(
        logs={"missing": ["NA"], "negative_rate": rate},
        features=features | {"categorical": ["odd", "whole", "placement"]},
    ).extract(1)
    remove_checksums(project)
    with caplog.at_level(logging.INFO, "adcore"):
        caplog.clear()
        assert len(project.extract(1).days) == 2
    assert "extracted" not in caplog.text


@pytest.mark.parametrize("pattern", ["surveys/*.json", "files/*.parquet", "files/*.parquet.crc32"])
@each_damage
def test_a_damaged_survey_or_staged_file_is_made_again(project, pattern, damage):
    frame(0, SMALL).to_csv(project.file(0, "a.csv"), index=False)
    before = everything_in(project.extract(0))
    shutil.rmtree(project.config.cache_folder / "days")
    [path] = project.config.cache_folder.glob(pattern)
    sound = path.read_bytes()
    damage(path)
    assert everything_in(project.extract(0)) == before
    assert path.read_bytes() == sound


@each_damage
def test_a_damaged_download_is_fetched_again_and_a_sound_one_is_not(project, bucket, monkeypatch, damage):
    boto3.Session().client("s3").upload_file(project.write_days(1, SMALL).file(0), bucket, "a.parquet")
    before = everything_in(project.configure(logs={"path": f"s3://{bucket}/a.parquet"}).extract(0))
    [path] = [path for path in project.config.cache_folder.glob("files/*") if not path.suffix]
    damage(path)
    fetched, download = [], FileFinder.download
    monkeypatch.setattr(FileFinder, "download", lambda *call: (fetched.append(call[1]), download(*call)))
    for _ in range(2):
        shutil.rmtree(project.config.cache_folder / "days")
        assert everything_in(project.extract(0)) == before
    assert len(fetched) == 1


def test_workers_verify_their_own_caches_also_when_they_take_over_a_day(project, tmp_path):
    def clicks(day):
        shard = replace(day.shard, placement=None)
        return day.shard.placement.run(lambda: int(shard.labels.sum()))

    expected = [frame(day, SMALL).click.sum() for day in range(4)]
    with servers.dask(tmp_path / "dask", 2) as cluster:
        project.write_days(4, SMALL).configure(cluster={"address": cluster.address}).extract(3)
        # Both workers get a copy of every day.
        first, second = (tmp_path / "dask").glob("**/days")
        shutil.copytree(first, second, dirs_exist_ok=True)
        shutil.copytree(second, first, dirs_exist_ok=True)

        def damage(day, *caches):
            for cache in caches:
                [shard] = cache.glob(f"{WORLD.date(day)}/*/*/{SHARD}")
                zero(shard, 0, shard.stat().st_size // 2)

        for day, caches in enumerate([(first, second), (first,), (second,), (first, second)]):
            damage(day, *caches)
        for day in range(3):
            project.file(day).unlink()
        after = project.extract(3)
        assert after.damaged == [WORLD.date(0)]
        assert [clicks(day) for day in after.days] == expected[1:]

        newest = after.days[-1]
        home = newest.shard.placement
        [other] = set(cluster.client.nthreads()) - {home.cluster._worker_by_number[home.number]}
        home.cluster._worker_by_number[home.number] = other
        assert clicks(newest) == expected[3]


def test_a_survey_lists_its_hours_in_order_whatever_order_duckdb_gives(project):
    frame(0, SMALL).sample(frac=1, random_state=0).to_csv(project.file(0, "a.csv"), index=False)
    project.extract(0)
    [path] = project.config.cache_folder.glob("surveys/*.json")
    hours = re.findall(r'"(\d{16})":', path.read_text())
    assert (len(hours), hours) == (24, sorted(hours))
