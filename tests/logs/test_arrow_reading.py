"""Arrow's quicker ways of reading must give what DuckDB's do."""

import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from adcore.errors import LogError
from adcore.logs.dictionaries import DictionaryReader
from adcore.logs.formats.regular_text import DelimitedText, IrregularTextError
from tests.support.project import SMALL, frame


def cold(project):
    shutil.rmtree(project.config.cache_folder, ignore_errors=True)
    [day] = project.extract(0).days
    return day.content, (day.folder / "tables.arrow").read_bytes(), day.raw_sample.schema


@pytest.mark.parametrize("key", [None, "request_id"])
def test_dictionaries_give_the_same_day_as_duckdb(project, monkeypatch, key):
    rows = frame(0, SMALL)
    odd = np.random.default_rng(0).choice(np.array(["7", "7.0", None, "", "True", "true", "größe"]), len(rows))
    rows = rows.assign(odd=odd, whole=(rows.index % 7).astype("Int16").where(rows.index % 5 > 0), id=rows.request_id)
    rows = pa.Table.from_pandas(rows.astype({"publisher": "category"}), preserve_index=False)
    pq.write_table(rows[:3000], project.file(0, "a.parquet"), row_group_size=700)
    delta = {"site": "DELTA_BYTE_ARRAY"}
    pq.write_table(rows[2900:], project.file(0, "b.parquet"), use_dictionary=False, column_encoding=delta)
    project.configure(logs={"key": key}, train={"negative_rate": 0.5})
    project.configure(features={"categorical": ["odd", "whole", "publisher", "site", "id"]})
    monkeypatch.setattr("adcore.days.contingency.MAX_LEVELS", 1000)
    monkeypatch.setattr("adcore.days.sharding.batch_rows", lambda *_: 2048)
    quick = cold(project)
    monkeypatch.setattr("adcore.logs.dictionaries._suitable_columns", lambda *_: {})
    assert cold(project) == quick


def test_text_that_is_not_utf8_is_refused(project):
    rows = pa.Table.from_pandas(frame(0, SMALL)[:3])
    project.write(0, rows.append_column("odd", pa.array([b"a", b"b", b"\xff"]).view(pa.string())))
    with pytest.raises(LogError, match=r"part-0\.parquet: .*UTF"):
        project.configure(features={"categorical": ["odd"]}).extract(0)


def test_a_file_that_is_replaced_between_the_two_readers_is_refused(project, monkeypatch):
    add_columns = DictionaryReader.add_columns

    def replacing(*arguments):
        project.write(0, frame(1, SMALL).assign(ts=frame(0, SMALL).ts))
        return add_columns(*arguments)

    monkeypatch.setattr(DictionaryReader, "add_columns", replacing)
    with pytest.raises(LogError, match=r"part-0\.parquet"):
        project.write_days(1, SMALL).extract(0)


def read_text(path, line):
    path.write_text(f"a,b\n1,2\n\n{line}\n", "utf-8")
    return pa.concat_tables(DelimitedText(path, 1, ["a", "b"], ",", '"', '"').read(["a", "b"])).to_pylist()[1:]


def test_quoted_fields_are_regular(tmp_path):
    assert read_text(tmp_path / "text", '"é, ""x""",""') == [{"a": 'é, "x"', "b": None}]


@pytest.mark.parametrize(
    "line",
    ['"a"b,c', ' "a",b', 'a,"b', '"a\nb",c', 'a"b,c', "a", "a,b,", "\0,b", "x" * 2**21 + ",b"],
    ids=lambda line: repr(line[:9]),
)
def test_a_line_on_which_parsers_may_differ_is_left_to_duckdb(tmp_path, line):
    with pytest.raises(IrregularTextError):
        read_text(tmp_path / "text", line)


def test_an_irregular_line_late_in_a_file_gives_the_same_day(project, monkeypatch):
    monkeypatch.setattr("adcore.logs.formats.regular_text._MAX_CHUNK_BYTES", 1)
    text = "Report\n" + frame(0, SMALL).to_csv(index=False)
    project.file(0, "a.csv").write_text(text)
    regular = cold(project)
    assert len(text) > 2**20 and project.file(0, "a.csv").read_text() == text
    project.file(0, "a.csv").write_text(text + " \n")
    assert cold(project) == regular


@pytest.mark.parametrize("name", ["file_row_number", "File_Index"])
def test_a_column_named_like_one_of_duckdbs_own_changes_nothing(project, name):
    plain = cold(project.write(0, frame(0, SMALL)))
    assert cold(project.write(0, frame(0, SMALL).assign(**{name: 0})))[:2] == plain[:2]


def test_a_doubled_quote_is_refused_beside_another_escape(project):
    project.file(0, "a.csv").write_text('ts,click,site\n2026-03-02T01:00:00,1,"a""b"\n2026-03-02T02:00:00,0,c\n')
    with pytest.raises(LogError, match="escape"):
        project.configure(logs={"escape": "\\"}, features={"categorical": ["site"]}).extract(0)


def test_a_float32_is_the_same_number_whatever_the_other_files_hold(project):
    rows = frame(0, SMALL).assign(price=np.float32(0.646))
    project.configure(features={"numeric": ["price"]}).write(0, rows[:100], "a.parquet").write(
        0, rows[100:], "b.parquet"
    )
    alike = cold(project)[0]
    assert cold(project.write(0, rows[:100].astype({"price": float}), "a.parquet"))[0] == alike
