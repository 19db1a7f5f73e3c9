"""init, check and score."""

import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from adcore.config.loading import load_config
from tests.support.project import COLUMNS, WORLD, frame, invoke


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


def test_init_asks_for_what_it_cannot_guess(tmp_path):
    rows = frame(0)[["ts", "click", "os"]].assign(
        ts=frame(0).ts.dt.strftime("%y%m%d%H"), mobile=lambda rows: rows.index % 2
    )
    rows.rename(columns={"click": "outcome"}).to_csv(tmp_path / "log.csv", index=False, sep=";")
    arguments = ("init", tmp_path / "log.csv", "--out", tmp_path / "c.toml")
    assert "name it with --label" in invoke(*arguments).stderr
    assert invoke(*arguments, "--label", "outcome").stdout.endswith("--date 2026-03-02\n")
    assert load_config(tmp_path / "c.toml").logs.time_format == "%y%m%d%H"


def test_check_finds_what_would_fail_or_hold_and_writes_nothing(project):
    def status(day):
        return project.command("check", "--date", WORLD.date(day)).exit_code

    project.write_days(5).write(4, frame(4).assign(click=0))
    assert [status(3), status(4), status(5), status(99)] == [0, 3, 3, 1]
    project.write(2, frame(2).assign(click="maybe"))
    assert "'maybe' is not a label" in project.json("check", "--date", WORLD.date(3))["error"]
    assert not (project.folder / "models").exists()


class TestScore:
    @pytest.fixture(autouse=True)
    def published(self, project, monkeypatch):
        monkeypatch.setattr("adcore.file_scoring.batch_rows", lambda _: 2048 // 2)
        self.first = project.write_days(3).night(1).version
        project.night(2)
        monkeypatch.chdir(project.folder)

    @pytest.mark.parametrize(("name", "out"), [("in.csv.gz", "out.csv"), ("in.parquet", "out.parquet")])
    def test_it_keeps_the_order_of_the_input(self, project, name, out):
        rows = frame(3)[COLUMNS].mask(np.arange(len(frame(3)))[:, None].repeat(len(COLUMNS), 1) == 5)
        rows.to_csv(name, index=False) if "csv" in name else rows.to_parquet(name, row_group_size=1000)
        for options, version in [((), None), (("--version", self.first), self.first)]:
            assert project.command("score", name, "--out", out, *options).exit_code == 0
            scored = pd.read_csv(out) if "csv" in out else pd.read_parquet(out)
            np.testing.assert_allclose(scored.probability, project.scorer(version).score_batch(rows), rtol=1e-12)

    def test_a_fault_leaves_earlier_output_and_the_input_as_they_were(self, project):
        frame(3).assign(position=np.where(frame(3).index == 4999, 2.0**60, 1.0)).to_parquet("bad.parquet")
        frame(3).drop(columns="position").to_csv("short.csv")
        (project.folder / "out.csv").write_text("earlier")
        faults = {
            "bad.parquet": "row 5,000: input 'position'",
            "short.csv": "no column 'position'",
            "none.csv": "No such file",
        }
        for name, message in faults.items():
            assert message in project.command("score", name, "--out", "out.csv").stderr
        assert project.command("score", "out.csv", "--out", "./out.csv").exit_code == 2
        assert (project.folder / "out.csv").read_text() == "earlier"
