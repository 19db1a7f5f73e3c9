"""The same rows give the same model however they are written, and every way of scoring them agrees."""

import bz2
import csv
import gzip
import io
import json
import random
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from urllib.parse import quote
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from adcore import Scorer
from adcore.file_scoring import score_file
from adcore.store.artifact import Artifact
from tests.support.project import Project

ZONE, NIGHT = "America/New_York", datetime(2026, 3, 5).date()
SETTINGS = {
    "logs": {"path": "logs", "timezone": ZONE, "missing": ["0.1"]},
    "features": {
        "categorical": ["site", "device.os", "slot"],
        "numeric": ["floor"],
        "lists": {"tags": "|", "sizes": "|"},
        "time": ["hour_of_day"],
    },
    "selection": {"max_conjunctions": 0, "keep": ["site", "device.os", "slot", "floor", "tags", "sizes"]},
    "train": {"l2": 1.0},
}
FRACTIONS = [pa.float64(), pa.float32(), pa.decimal128(9, 3)]


def made_up_rows():
    draw, rows = random.Random(0), []
    for index in range(900):
        row = {
            "ts": datetime(2026, 3, 2, 5, tzinfo=UTC) + index * timedelta(seconds=384),
            "site": draw.choice(['the "big" shop', "#1, a/b", "007", None]),
            "device.os": draw.choice(["ios", "é", None]),
            "slot": draw.choice([0.3, 0.7, 7.0, 0.1]),
            "floor": draw.choice([0.3, 1.7, 12.0, 0.1, None]),
            "tags": draw.sample(["a", "it's", "b c"], draw.randrange(3)),
            "sizes": draw.sample([0.3, 2.0, 17.1, 0.1], draw.randrange(3)),
        }
        rate = 0.1 + 0.3 * (row["slot"] == 0.3) + 0.2 * ("a" in row["tags"]) + 0.2 * (17.1 in row["sizes"])
        rows.append(row | {"click": int(draw.random() < rate)})
    return rows


ROWS = made_up_rows()


def nested(row):
    return {name: value for name, value in row.items() if name != "device.os"} | {"device": {"os": row["device.os"]}}


def as_table(rows, draw, fraction=None):
    def fractions(values, listed=False):
        kind = fraction or draw.choice(FRACTIONS)
        spell = lambda v: Decimal(str(v)) if v is not None and pa.types.is_decimal(kind) else v  # noqa: E731
        return pa.array([[*map(spell, v)] if listed else spell(v) for v in values], pa.list_(kind) if listed else kind)

    table = pa.Table.from_pylist([*map(nested, rows)] if draw.random() < 0.5 else rows)
    columns = dict(zip(table.column_names, table.columns, strict=True))
    for name in ("slot", "floor", "sizes"):
        columns[name] = fractions([row[name] for row in rows], listed=name == "sizes")
    columns["ts"] = columns["ts"].cast(pa.timestamp(draw.choice(["ms", "us", "ns"]), "UTC"))
    columns["click"] = columns["click"].cast(draw.choice([pa.bool_(), pa.int8(), pa.float32()]))
    return pa.table(columns)


def as_parquet(rows, draw, _logs):
    pq.write_table(as_table(rows, draw), file := io.BytesIO(), use_deprecated_int96_timestamps=draw.random() < 0.5)
    return file.getvalue()


def time_text(draw):
    local = ZoneInfo(ZONE)
    return draw.choice(
        [
            lambda time: f"{time:%F %T} Z",
            lambda time: f"{time.astimezone(local):%F %T %z}",
            lambda time: f"{time.astimezone(local):%FT%T}",
            lambda time: int(time.timestamp() * 1000),
        ]
    )


def as_json(rows, draw, _logs):
    shape, time = draw.choice([nested, dict]), time_text(draw)
    records = [json.dumps(shape(row) | {"ts": time(row["ts"])}) for row in rows]
    return packed(draw.choice(["".join(records), "\n".join(records), f"[{','.join(records)}]"]), draw)


def as_csv(rows, draw, logs):
    time, separator = time_text(draw), draw.choice(",;\t")
    listed = draw.choice([str, json.dumps, lambda items: str(np.array(items)), lambda items: "|".join(map(str, items))])

    def field(value):
        if isinstance(value, float):
            return str(value).replace(".", logs["decimal"])
        value = listed(value) if isinstance(value, list) else time(value) if isinstance(value, datetime) else value
        return "" if value is None else str(value)

    def line(fields):
        if logs["escape"]:
            return separator.join('"' + each.replace("\\", "\\\\").replace('"', '\\"') + '"' for each in fields) + "\n"
        csv.writer(text := io.StringIO(), delimiter=separator).writerow(fields)
        return text.getvalue()

    lines = [line(rows[0]), *(line(map(field, row.values())) for row in rows)]
    lines.insert(draw.randrange(1, len(lines)), draw.choice(["# a note\n", separator * (len(rows[0]) - 1) + "\n"]))
    return packed("".join(lines), draw)


def packed(text, draw):
    compress = draw.choice([bytes, gzip.compress, bz2.compress, lambda data: pa.compress(data, "zstd", asbytes=True)])
    return compress(text.encode(draw.choice(["utf-8", "utf-8-sig", "utf-16"])))


def write_at_random(project, seed):
    """Return each file with its rows."""
    draw, groups, files = random.Random(seed), defaultdict(list), {}
    logs = {"decimal": draw.choice(".,"), "escape": draw.choice([None, "\\"]), "comment": "#"}
    project.configure(logs=logs)
    for row in ROWS:
        site = "__HIVE_DEFAULT_PARTITION__" if row["site"] is None else quote(row["site"], safe="")
        groups[[f"site={site}", f"{row['ts']:%d}", f"{row['ts'].minute % 3}"][seed % 3]].append(row)
    for folder, rows in groups.items():
        stored = [{k: v for k, v in row.items() if not folder.startswith(f"{k}=")} for row in rows]
        (path := project.folder / "logs" / folder / "part-0").parent.mkdir(parents=True)
        path.write_bytes(draw.choice([as_parquet, as_json, as_csv])(stored, draw, logs))
        files[path] = rows
    return files


def trained(project):
    outcome = project.night(NIGHT)
    ledger = outcome.ledger
    assert (outcome.status, ledger.used) == ("published", len(ROWS))
    assert ledger.read - ledger.used == ledger.set_aside["blank"] == sum(ledger.set_aside.values())
    return project.scorer()


def plainly(folder, rows):
    project = Project(folder).configure(**SETTINGS)
    (folder / "logs").mkdir()
    pq.write_table(pa.Table.from_pylist(rows), folder / "logs/a.parquet")
    return project


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    project = plainly(tmp_path_factory.mktemp("plain"), ROWS)
    trained(project)
    return project


@pytest.mark.parametrize("seed", range(6))
def test_the_same_rows_give_the_same_model_in_any_format(project, reference, seed):
    files = write_at_random(project.configure(**SETTINGS), seed)
    scorer, expected = trained(project), reference.scorer()
    assert scorer.manifest.inputs == expected.manifest.inputs
    np.testing.assert_array_equal(scorer.model.weights.slots, expected.model.weights.slots)
    np.testing.assert_array_equal(scorer.model.weights.values, expected.model.weights.values)
    tables = [day.tables for each in (project, reference) for day in each.extract(3).days[-1:]]
    assert len({str({name: table[:3] for name, table in each.items()}) for each in tables}) == 1
    for path, rows in files.items():
        score_file(project.config, path, out := project.folder / "scores.parquet")
        np.testing.assert_allclose(pq.read_table(out)["probability"], list(map(expected.score, rows)), rtol=1e-12)


def assert_all_calls_give(expected, scorer, table):
    frames = [table.to_pandas(), table.to_pandas(types_mapper=pd.ArrowDtype)]
    for rows in (table.to_pylist(), *(frame.to_dict("records") for frame in frames)):
        np.testing.assert_allclose(list(map(scorer.score, rows)), expected, rtol=1e-12)
        np.testing.assert_allclose(scorer.rank({}, rows), expected, rtol=1e-12)
    for columns in (table, table.to_pydict(), *frames):
        np.testing.assert_allclose(scorer.score_batch(columns), expected, rtol=1e-12)
        np.testing.assert_allclose(scorer.rank({}, scorer.prepare(columns)), expected, rtol=1e-12)


@pytest.mark.parametrize("fraction", FRACTIONS, ids=str)
def test_the_calls_agree_on_what_pandas_and_arrow_hand_back(reference, fraction):
    scorer = reference.scorer()
    for seed in (0, 1):
        table = as_table(ROWS[:60], random.Random(seed), fraction)
        assert_all_calls_give(list(map(scorer.score, ROWS[:60])), scorer, table)


def test_logs_that_spell_numbers_otherwise_keep_their_spelling(tmp_path):
    rows = [row | {"slot": float(np.float32(row["slot"])), "site": f"{row['slot']:.2f}"} for row in ROWS]
    scorer = trained(plainly(tmp_path, rows))
    table = pa.Table.from_pylist([row | {"site": Decimal(row["site"])} for row in rows[:60]])
    table = table.set_column(table.column_names.index("slot"), "slot", table["slot"].cast(pa.float32()))
    assert_all_calls_give([scorer.score(row | {"slot": repr(row["slot"])}) for row in rows[:60]], scorer, table)


def test_a_model_without_respellings_takes_values_as_released(reference):
    artifact = reference.store.artifact(None)
    inputs = [each.model_copy(update={"respell": ()}) for each in artifact.manifest.inputs]
    scorer = Scorer(Artifact(artifact.manifest.model_copy(update={"inputs": inputs}), artifact.files))
    for name, value, text in [
        ("slot", float(np.float32(0.3)), "0.30000001192092896"),
        ("slot", Decimal("0.30"), "0.30"),
        ("tags", "['a']", ["['a']"]),
    ]:
        row = ROWS[0] | {name: value}
        assert scorer.score(row) == scorer.score(row | {name: text}) != reference.scorer().score(row)
        assert scorer.score_batch(pa.Table.from_pylist([row])) == pytest.approx([scorer.score(row)], rel=1e-12)
