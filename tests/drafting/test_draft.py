"""init as a whole: its options, its paths and its joins, through to a published model."""

import shlex
from dataclasses import replace
from pathlib import Path

import boto3
import numpy as np
import pandas as pd
import pytest

from adcore.cli.init import init as command
from adcore.config.loading import load_config
from adcore.config.schema import Logs
from tests.support.drafting import impressions, init
from tests.support.project import COLUMNS, WORLD, frame, invoke

ROWS = impressions()


def test_init_drafts_a_config_that_runs_and_says_what_it_left_out(project, monkeypatch):
    def as_logged(rows):
        kept = rows[["request_id", "ts", "click", "floor_price", "tags", "true_probability", *COLUMNS]]
        return kept.assign(
            payprice=rows.index % 90, landed=rows.request_id.where(rows.click == 1), same=1, **{'"odd"\nname': rows.os}
        )

    world = replace(WORLD, numbers=True, tags=True)
    project.write_days(4, world, lambda rows: as_logged(rows).sort_values("ts")).write(
        4, as_logged(frame(4, world)).sort_values("ts")[:8000]
    )
    monkeypatch.chdir(project.folder)
    result = invoke("init", "logs", "--out", "my config.toml")
    assert shlex.split(result.stdout.splitlines()[-1]) == ["adcore", "run", "my config.toml", "--date", "2026-03-05"]
    config, text = load_config("my config.toml"), (project.folder / "my config.toml").read_text()
    assert (config.logs.path, config.logs.time, config.label.column) == (("logs/date={date}",), "ts", "click")
    assert config.features.categorical == (*COLUMNS, '"odd"\nname')
    assert (config.features.numeric, config.features.lists) == (("floor_price",), {"tags": ","})
    reasons = {"request_id": "row id", "payprice": "after the auction", "landed": "label away", "same": "one value"}
    assert all(any(name in line and reason in line for line in text.splitlines()) for name, reason in reasons.items())
    project.path.write_text(text)
    assert project.night(3).status == "published"
    assert invoke("init", "logs", "--out", "my config.toml").exit_code == 2


def test_a_draft_of_an_awkward_export_gives_a_model_that_reads_its_values(project, monkeypatch):
    random, rows = np.random.default_rng(2), impressions(4000)
    floors, countries = random.integers(1, 300, len(rows)) / 100, random.choice(["NA", "DE", ""], len(rows))
    clicks = random.random(len(rows)) < 0.1 + 0.3 * (floors > 1.5) + 0.3 * (countries == "NA")
    export = {"Date": rows.ts.dt.strftime("%d.%m.%Y"), "Time": rows.ts.dt.time, "Größe": floors, "Land": countries}
    export = pd.DataFrame(export | {"Click": clicks.astype(int)})
    export.loc[::50, "Größe"] = np.nan
    text = export.to_csv(sep=";", decimal=",", na_rep="NA", index=False)
    monkeypatch.chdir(project.folder)
    Path("log.txt").write_text(f"sep=;\nDaily report\n{text}", "cp1252")
    assert "pass --encoding" in init("log.txt").error
    assert init("log.txt", "--encoding", "cp1252").date == "2026-03-05"
    assert project.night(3).status == "published"
    requests = [{"Größe": floor, "Land": land} for floor, land in ((0.5, "DE"), (2.5, None), (2.5, "NA"))]
    assert [*map(project.scorer().score, requests)] == pytest.approx([0.1, 0.4, 0.7], abs=0.07)


def test_every_setting_of_the_logs_is_an_option():
    assert set(Logs.model_fields) - {option.name for option in command.params} == {"path", "lookups"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--timezone", "Europe/Berln"), "--timezone: 'Europe/Berln' is not a time zone"),
        (("--negative-rate", "2"), "--negative-rate: 2.0 is neither"),
        (("--format", "xml"), "--format: should be"),
        (("--events", "log.csv", "--window", "soon"), "--window: 'soon' is not a duration"),
        (("--time-format", "%Q"), "--time-format: "),
        (("--key", "request"), "no column 'request'"),
        (("--store", "ftp://bucket"), "store: 'ftp://bucket' is neither"),
    ],
)
def test_options_are_checked_like_a_configs_keys(options, message):
    assert message in init(ROWS, *options).error


def test_an_error_names_the_option_that_mends_it():
    rows = ROWS.assign(ad=ROWS.ad.replace("a", 'the "big", old shop'))
    advice = init(rows, doublequote=False, escapechar="\\").error
    assert advice.endswith("pass --escape '\\'")
    assert init("log.csv", "--escape", "\\").logs.escape == "\\"


def test_a_file_without_a_header_needs_its_columns():
    rows = ROWS.assign(kind=np.where(ROWS.index % 3, "view", "click"))
    assert init(rows, header=False, sep="\t").error.endswith("it has no header; name its fields with --columns")
    draft = init("log.csv", "--columns", "ts,ad,click,kind", "--separator", "\\t")
    assert (draft.logs.columns, draft.features.names) == (("ts", "ad", "click", "kind"), ("ad", "kind"))


def test_a_keys_own_spelling_of_no_value_is_drafted():
    assert init(ROWS.assign(id=np.where(ROWS.index % 9, ROWS.index, "null")), "--key", "ID").logs.missing == ("null",)


def test_logs_on_s3_are_sampled_and_dated(bucket):
    for day, rows in ROWS.groupby(ROWS.ts.dt.date):
        boto3.Session().client("s3").put_object(
            Bucket=bucket, Key=f"logs/{day:%Y/%m/%d}/0", Body=rows.to_csv(index=False)
        )
    assert init(f"s3://{bucket}/logs").logs.path == (f"s3://{bucket}/logs/{{date:%Y/%m/%d}}",)


def test_the_users_sql_and_lookups_shape_the_sample():
    Path("ads.csv").write_text("ad,brand\na,x\nb,x\nc,y\n")
    sql = "SELECT * FROM logs JOIN ads USING (ad)"
    draft = init(ROWS, "--sql", sql, "--lookup", "ads=ads.csv")
    assert (draft.logs.sql, draft.features.names) == (sql, ("ad", "brand"))


@pytest.mark.parametrize(
    ("name", "logs", "path"),
    [
        ("logs/year=%Y/month=%m/day=%d/0.csv", "logs", "logs/year={date:%Y/month=%m/day=%d}"),
        ("logs/imp.%Y%m%d.csv", "logs/imp.*", "logs/imp.{date:%Y%m%d}.csv"),
        ("logs/%Y-%m-%d/0.csv", "logs/*/*.csv", "logs/*/*.csv"),
        ("logs/2026-04-%d.csv", "logs", "logs"),
    ],
)
def test_a_path_gets_a_date_only_where_its_rows_are_of_that_day(name, logs, path):
    for day, rows in ROWS.groupby(ROWS.ts.dt.date):
        (file := Path(day.strftime(name))).parent.mkdir(parents=True, exist_ok=True)
        rows.to_csv(file, index=False)
    draft = init(logs)
    assert (draft.logs.path, draft.features.names, draft.date) == ((path,), ("ad",), "2026-03-05")


def test_an_events_join_is_drafted_and_runs(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    rows = impressions(4000).assign(request_id=lambda rows: "request-" + rows.index.astype(str))
    events = pd.DataFrame(
        {"ref": rows.request_id, "at": (rows.ts + pd.Timedelta("20min")).dt.strftime("%d.%m.%Y %H:%M")}
    )
    events[rows.click == 1].to_csv("events.csv", index=False)
    rows = rows.rename(columns={"click": "z"})
    assert "needs --window, such as 2d" in (error := init(rows, "--events", "events.csv").error)
    assert "within 21m" in error
    draft = init(rows, "--events", "events.csv", "--window", "1h")
    label = draft.label
    assert (draft.logs.key, label.key, label.time, label.time_format) == ("request_id", "ref", "at", "%d.%m.%Y %H:%M")
    assert "label away" in draft.left_out["z"]
    assert project.night(3).status == "published"
    assert project.scorer().score({"ad": "a"}) == pytest.approx(0.3, abs=0.04)


def test_a_draft_with_very_many_columns_loads(monkeypatch):
    monkeypatch.setattr("adcore.drafting.columns.MAX_INPUTS", 201)
    rows = impressions(60)
    draft = init(pd.concat([rows, pd.DataFrame({f"c{at}": rows.ad for at in range(201)})], axis=1))
    assert (len(draft.features.names), draft.selection.max_conjunctions) == (201, 0)
    assert draft.left_out == {"c200": "it is past the limit of 201 columns"}


def test_events_of_several_kinds_are_pointed_out():
    rows = impressions().assign(request_id=lambda rows: [f"request-{n}" for n in rows.index])
    rows[rows.click == 1][["ts", "request_id"]].assign(
        event_type=lambda e: np.where(e.index % 2, "click", "view")
    ).to_csv("e.csv")
    [warning] = init(rows.drop(columns="click"), "--events", "e.csv", "--window", "1h").warnings
    assert "whatever its 'event_type' ('click', 'view')" in warning
