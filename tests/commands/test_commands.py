"""check and score."""

import numpy as np
import pandas as pd
import pytest

from tests.support.project import COLUMNS, WORLD, frame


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
        rows["id"] = rows.index  # without it, the row that has no value would be a blank one
        rows.to_csv(name, index=False) if "csv" in name else rows.to_parquet(name, row_group_size=1000)
        for options, version in [((), None), (("--version", self.first), self.first)]:
            assert project.command("score", name, "--out", out, *options).exit_code == 0
            scored = pd.read_csv(out) if "csv" in out else pd.read_parquet(out)
            np.testing.assert_allclose(scored.probability, project.scorer(version).score_batch(rows), rtol=1e-12)

    @pytest.mark.parametrize(("name", "out"), [("in.csv", "out.csv"), ("in.parquet", "out.parquet")])
    def test_kept_columns_stay_as_they_were_logged(self, project, name, out):
        rows = frame(3)[:3000].assign(id=[f"{number:05}" for number in range(3000)], **{'a "b"': 'x,"y"\n'})
        rows.to_csv(name, index=False) if "csv" in name else rows.to_parquet(name)
        assert project.command("score", name, "--out", out, "--keep", "id,position", "--keep", 'a "b"').exit_code == 0
        scored = pd.read_csv(out, dtype={"id": str}) if "csv" in out else pd.read_parquet(out)
        expected = rows[["id", "position", 'a "b"']].assign(probability=project.scorer().score_batch(rows))
        pd.testing.assert_frame_equal(scored, expected, check_dtype=False, check_categorical=False)
        assert "did you mean 'id'" in project.command("score", name, "--out", out, "--keep", "idd").stderr
        assert project.command("score", name, "--out", out, "--keep", "Probability").exit_code == 2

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
