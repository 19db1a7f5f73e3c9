"""Whole nights, from logs to a scorer."""

import shutil
from dataclasses import replace

import boto3
import numba
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import log_loss

from adcore.errors import LogError
from adcore.night import publishing
from adcore.synthetic.exchange import FACTORS
from tests.support.project import COLUMNS, WORLD, Project, frame

pytestmark = pytest.mark.slow

LARGER = replace(WORLD, rows_per_day=40_000, click_rate=0.05)


def loss(project, rows):
    return log_loss(rows.click, project.scorer().score_batch(rows), labels=[0, 1])


def constant_loss(rows, rate):
    return log_loss(rows.click, np.full(len(rows), rate), labels=[0, 1])


def upstream_sample(rows):
    rate = {2: 1.0, 3: 0.5, 4: 0.1, 5: 0.3}[rows.ts[0].day] * np.where(rows.position == "pos-0", 0.5, 1)
    return rows.assign(rate=rate)[(rows.click == 1) | (np.random.default_rng(rows.ts[0].day).random(len(rows)) < rate)]


@pytest.mark.parametrize(
    ("settings", "change"),
    [
        ({"train": {"negative_rate": 1.0}}, None),
        ({"train": {"negative_rate": 0.05}}, None),
        (
            {"logs": {"negative_rate": 0.25}, "train": {"negative_rate": 0.5}},
            lambda r: r[(r.click == 1) | (r.index % 4 == 0)],
        ),
        ({"logs": {"negative_rate": "rate"}}, upstream_sample),
    ],
    ids=["all kept", "a twentieth", "upstream and here", "by day and segment"],
)
def test_predictions_are_calibrated_however_negatives_were_sampled(project, monkeypatch, settings, change):
    monkeypatch.setattr(
        "adcore.checks.data.pipeline.check_traffic", lambda *_: []
    )  # a changed rate does change the volume
    outcome = project.write_days(4, LARGER, change).configure(**settings).night(3)
    assert outcome.holdout.predicted_over_observed == pytest.approx(1, abs=0.1)
    rows = frame(4, LARGER).assign(predicted=project.scorer().score_batch(frame(4, LARGER)))
    assert rows.predicted.mean() == pytest.approx(rows.true_probability.mean(), rel=0.04)
    by_position = rows.groupby("position")[["predicted", "true_probability"]].mean()
    np.testing.assert_allclose(by_position.predicted, by_position.true_probability, rtol=0.15)


def test_the_scorer_gives_the_trainers_scores_with_every_kind_of_feature(project, monkeypatch):
    world, trained = replace(WORLD, numbers=True, tags=True, seasons=True), []
    conjunctions = [["tags", "position"], ["floor_price", "hour_of_day"]]
    features = {
        "numeric": ["floor_price", "viewability"],
        "lists": {"tags": ","},
        "time": ["hour_of_day", "day_of_week"],
    }
    project.write_days(5, world).configure(
        features=features | {"conjunctions": conjunctions}, logs={"timezone": "Africa/Abidjan"}
    )
    real = publishing.pack
    monkeypatch.setattr(publishing, "pack", lambda model, *rest: trained.append(model) or real(model, *rest))
    assert sorted(project.night(4).conjunctions) == sorted(map(sorted, conjunctions))

    shard, rows = project.extract(4).days[-1].shard, frame(4, world)
    expected = 1 / (1 + np.exp(-trained[0].scores(shard.columns, len(shard))))
    np.testing.assert_allclose(np.sort(project.scorer().score_batch(rows)), np.sort(expected), rtol=1e-6)
    plain = Project(project.folder / "plain").write_days(5, world)
    plain.night(4)
    assert loss(project, frame(5, world)) < loss(plain, frame(5, world)) - 0.015


def test_the_same_rows_give_the_same_model_in_every_format_locally_and_on_s3(tmp_path, bucket):
    writers = {
        "a.parquet": lambda rows, path: rows.to_parquet(path),
        "a.csv": lambda rows, path: rows[::-1].to_csv(path, index=False),
        "a.tsv.gz": lambda rows, path: rows.to_csv(path, index=False, sep="\t"),
        "a.jsonl": lambda rows, path: rows.to_json(path, orient="records", lines=True, date_format="iso"),
        "a.csv.zst": lambda rows, path: path.write_bytes(pa.compress(rows.to_csv().encode(), "zstd", asbytes=True)),
    }
    client, models = boto3.Session().client("s3"), set()
    for name, write in writers.items():
        project = Project(tmp_path / name).configure(train={"negative_rate": 0.5})
        for day in range(3):
            write(frame(day)[["ts", "click", *COLUMNS]], project.file(day, name))
            client.upload_file(str(project.file(day, name)), bucket, f"{name}/{WORLD.date(day)}/{name}")
        for remote in (
            {},
            {"logs": {"path": f"s3://{bucket}/{name}/{{date}}/"}, "store": f"s3://{bucket}/models/{name}"},
        ):
            version = project.configure(**remote).night(2).version
            models.add((version, project.store.artifact().files["weights.safetensors"]))
    assert len(models) == 1


def test_neither_threads_nor_the_cache_nor_later_days_change_the_model(tmp_path, monkeypatch):
    monkeypatch.setattr("adcore.rows.map_reduce._MIN_ROWS_FOR_THREADS", 0)
    warm, cold = (Project(tmp_path / "warm").write_days(6, LARGER), Project(tmp_path / "cold").write_days(4, LARGER))
    warm.night(2), warm.night(5)
    outcome = warm.night(3)
    assert outcome.status == "stored"
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    assert cold.night(3).version == outcome.version
    np.testing.assert_allclose(
        warm.scorer(outcome.version).score_batch(frame(4)), cold.scorer().score_batch(frame(4)), 1e-4
    )


def test_a_rerun_is_unchanged_and_a_corrected_day_replaces_the_live_version(project):
    first = project.write_days(4).night(3)
    stored = project.stored_files()
    shutil.rmtree(project.config.cache_folder)
    again = project.night(3)
    assert (again.status, again.version, again.holdout) == ("unchanged", first.version, first.holdout)
    assert project.stored_files() == stored
    project.write(3, frame(3)[50:])
    assert project.night(3).version == project.scorer().version != first.version


def test_a_run_killed_before_the_pointer_moved_is_finished_by_the_next(project, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(publishing, "promote", lambda *_: 1 / 0)
        project.write_days(3).night(2)
    outcome = project.night(2)
    assert (outcome.status, "fit" in outcome.seconds) == ("published", False)


def test_trained_until_is_the_time_of_the_newest_row_and_an_update_goes_on_from_there(project):
    def before_the_evening(rows):
        return rows[rows.ts.dt.hour < 20]

    project.write_days(4, change=before_the_evening).night(2)
    assert project.scorer().manifest.trained_until == before_the_evening(frame(2)).ts.max().tz_localize("UTC")
    assert [day.date for day in project.update(3).training.days] == [WORLD.date(3)]


def test_no_publish_only_reports(project):
    outcome = project.write_days(3).night(2, publish=False)
    assert (outcome.status, outcome.version) == ("stored", None)
    assert outcome.holdout.gain["log_loss"] > 0
    assert not (project.folder / "models").exists()


def test_the_manifest_says_what_was_chosen_and_holds_no_raw_value(project):
    project.write_days(3, LARGER).configure(features={"categorical": [*FACTORS, "request_id"]}).night(2)
    manifest = project.scorer().manifest
    assert manifest.training.dropped["request_id"] == "its values never recur"
    assert 16 <= manifest.bits <= 24
    won = project.scorer().score_batch(frame(3, LARGER)) >= manifest.thresholds["0.1"]
    assert won.mean() == pytest.approx(0.1, abs=0.015)
    everything = b"".join(project.stored_files().values())
    assert not any(text.encode() in everything for text in ("adv-", "r2-1", str(project.folder)))


class TestLittleData:
    @pytest.mark.parametrize("days", [1, 2])
    def test_a_day_or_two(self, project, days):
        assert project.write_days(days).night(days - 1).status == "published"
        assert loss(project, frame(days)) < constant_loss(frame(days), frame(days).click.mean())

    def test_times_that_are_only_dates(self, project):
        project.write_days(1, change=lambda rows: rows.assign(ts=rows.ts.dt.date).sort_values("click"))
        assert project.night(0).holdout.predicted_over_observed == pytest.approx(1, abs=0.15)

    def test_forty_positives(self, project):
        world = replace(WORLD, rows_per_day=1500, click_rate=0.004)
        assert (
            project.write_days(7, world).configure(features={"categorical": list(FACTORS)}).night(6).status
            == "published"
        )
        rows = frame(7, replace(world, rows_per_day=100_000))
        assert loss(project, rows) < 1.01 * constant_loss(rows, rows.click.mean())

    def test_only_a_constant_column_gives_the_constant(self, project):
        project.write_days(3, change=lambda rows: rows.assign(same="x")).configure(features={"categorical": ["same"]})
        assert project.night(2).status == "published"
        rate = pd.concat(map(frame, range(3))).click.mean()
        assert project.scorer().score({"same": "x"}) == pytest.approx(rate, rel=1e-3)
        assert project.scorer().rank({}, [{"same": None}]) == project.scorer().score_batch({"same": [1]})

    def test_a_million_levels(self, project):
        random = np.random.default_rng(0)
        for day in range(3):
            rows = frame(day, LARGER)[["ts", "position", "true_probability"]].sample(
                600_000, replace=True, random_state=0
            )
            clicks = random.random(len(rows)) < rows.true_probability
            project.write(day, rows.assign(click=clicks, cookie=random.integers(0, 1_500_000, len(rows))))
        outcome = project.configure(features={"categorical": ["cookie", "position"]}).night(2)
        assert outcome.status == "published"
        assert outcome.holdout.gain["log_loss"] > 0

    def test_no_positives_says_what_is_lacking(self, project):
        with pytest.raises(LogError, match=r"0 positives .* needs 5 of each"):
            project.write_days(3, change=lambda rows: rows.assign(click=0)).night(2)
