import json
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from threading import Event, Thread

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba.core.compiler_lock import global_compiler_lock
from scipy.special import expit

from adcore import Scorer
from adcore.errors import InputError, StoreError
from adcore.store.store import Store
from tests.support.rows import REQUEST, artifact_of, publish

REPOSITORY = Path(__file__).parents[2]
STORED = REPOSITORY / "tests/stored/format-1"

texts = st.text(max_size=14) | st.sampled_from(["7.0", "null", "-1", "True", "a\0b", "007"])
values = texts | st.none() | st.booleans() | st.integers() | st.floats(-1e15, 1e15)
requests = st.fixed_dictionaries(
    {
        "ad": values,
        "site": values,
        "unused": values,
        "tags": values | st.lists(values, max_size=4) | st.lists(texts, max_size=4).map(",".join),
        "price": st.none() | st.floats(-2, 9) | st.floats(0, 9).map(str) | st.sampled_from(["null", -1, ""]),
        "ts": st.none()
        | st.integers(17 * 10**8, 18 * 10**8)
        | st.datetimes(datetime(2026, 3, 7), datetime(2026, 3, 9), timezones=st.sampled_from([None, UTC])).map(
            datetime.isoformat
        ),
    }
)


@pytest.fixture(scope="module")
def scorer():
    return Scorer(artifact_of(), posterior=True)


def columns(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


@given(st.lists(requests, min_size=1, max_size=4), st.sets(st.sampled_from(list(REQUEST))))
def test_score_batch_and_rank_agree(scorer, rows, theirs):
    np.testing.assert_allclose(scorer.score_batch(columns(rows)), list(map(scorer.score, rows)), rtol=1e-12)
    context, candidates = rows[0], [{name: row[name] for name in theirs} for row in rows]
    expected = [scorer.score(context | candidate) for candidate in candidates]
    np.testing.assert_allclose(scorer.rank(context, candidates), expected, rtol=1e-12)
    np.testing.assert_allclose(scorer.rank(context, scorer.prepare(candidates)), expected, rtol=1e-12)


@given(requests)
def test_an_explanation_adds_up_to_the_score(scorer, row):
    assert expit(sum(scorer.explain(row).values())) == pytest.approx(scorer.score(row), rel=1e-12)


def test_every_kind_of_table_scores_alike(scorer):
    rows = [
        REQUEST | {"ad": ad, "site": site, "ts": datetime(2026, 3, 8, hour, 30)}
        for ad, site, hour in [(7, 17.1, 1), (None, None, 2), (8, 2.0, 3)]
    ]
    plain, expected = pd.DataFrame(rows, index=[5, 3, 1]), list(map(scorer.score, rows))
    narrow = plain.astype({"ad": "Int8", "site": "float32", "tags": "category"})
    chunked = pa.concat_tables([pa.Table.from_pandas(plain)[:1], pa.Table.from_pandas(plain)[1:]])
    for table in (
        plain,
        narrow,
        chunked,
        pa.RecordBatch.from_pandas(narrow),
        dict(plain.items()),
        plain.astype(object),
    ):
        np.testing.assert_allclose(scorer.score_batch(table), expected, rtol=1e-12)
        np.testing.assert_allclose(scorer.rank({}, table), expected, rtol=1e-12)
    assert len(scorer.score_batch(plain[:0])) == len(scorer.rank(REQUEST, [])) == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"site": ..., "Site": "s"}, r"absent input 'site' \(misspelt as 'Site'"),
        ({"unused": ...}, "absent input 'unused'"),
        ({"ad": 2.0**60}, "input 'ad'.*lost digits"),
        ({"ad": ["a"]}, "input 'ad'.*not a single value"),
        ({"ad": "x" * 70_000}, "input 'ad'.*limit"),
        ({"ad": "\ud800"}, "input 'ad'"),
        ({"price": "cheap"}, "input 'price': 'cheap' is not a number"),
        ({"price": 10**400}, "input 'price'"),
        ({"ts": "soon"}, "input 'ts': 'soon' is not a time"),
        ({"tags": "a," * 3000}, "input 'tags'.*limit"),
        ({"ad": np.longdouble(1.5)}, "input 'ad': a longdouble is not a supported"),
        ({"ad": Decimal("1e9999999")}, "input 'ad'"),
        ({"tags": [np.longdouble(1.5)]}, "input 'tags'"),
        ({"tags": np.array(1)}, "input 'tags'"),
        ({"price": np.complex128(1j)}, "input 'price'"),
        *(
            ({name: np.timedelta64(1, unit)}, f"input '{name}'")
            for name in ("ad", "price", "ts")
            for unit in ("s", "ns")
        ),
    ],
)
def test_a_faulty_request_names_the_input_in_every_call(scorer, change, message):
    row = {name: value for name, value in (REQUEST | change).items() if value is not ...}
    for call in (
        scorer.score,
        scorer.explain,
        lambda r: scorer.score_batch(columns([r])),
        scorer.uncertainty,
        lambda r: scorer.rank(r, [{}]),
        lambda r: scorer.rank(r, scorer.prepare([r])),
    ):
        with pytest.raises(InputError, match=message):
            call(row)


@pytest.mark.parametrize("wrong", [None, 7, "ad", [1], np.zeros(2)])
def test_what_is_no_request_is_an_input_error_in_every_call(scorer, wrong):
    ranks = (lambda r: scorer.rank(r, [{}]), lambda r: scorer.rank(REQUEST, r), lambda r: scorer.rank(REQUEST, [r]))
    for call in (scorer.score, scorer.explain, scorer.uncertainty, scorer.score_batch, scorer.prepare, *ranks):
        with pytest.raises(InputError):
            call(wrong)


@pytest.mark.parametrize("name", ["ad", "tags", "price", "ts"])
@pytest.mark.parametrize("kind", ["timedelta64[ns]", "timedelta64[s]", "complex128"])
def test_a_column_of_an_unsupported_type_is_an_input_error(scorer, name, kind):
    table = columns([REQUEST]) | {name: np.ones(1, kind)}
    for call in (scorer.score_batch, scorer.prepare):
        with pytest.raises(InputError, match=f"input '{name}'"):
            call(table)


def test_threads_and_forks_get_the_same_scores(scorer):
    rows = [REQUEST | {"ad": number} for number in range(300)]
    table, prepared = pa.concat_tables([pa.table(columns(rows))] * 300), scorer.prepare([{"ad": 1}, {"ad": 2}])
    # Long lists keep a thread in its buffers for long enough that another would overwrite them.
    rows = [row | {"site": row["ad"] % 7, "tags": [f"t{row['ad'] + at}" for at in range(200)]} for row in rows]

    def every_call(_=None):
        ranked = [probability for row in rows for probability in scorer.rank(row, prepared)]
        return [*map(scorer.score, rows), *scorer.score_batch(table)[-300:], *ranked]

    expected, context = every_call(), multiprocessing.get_context("fork")
    with ThreadPoolExecutor(4) as pool:
        assert all(result == expected for result in pool.map(every_call, range(8)))

    def in_child():
        assert not scorer.input_shares()["ad"].requests
        assert every_call() == expected

    (child := context.Process(target=in_child)).start()
    child.join(60)
    assert child.exitcode == 0


def test_a_child_that_is_forked_while_another_thread_compiles_can_compile():
    def compiling():
        with global_compiler_lock:
            started.set()
            time.sleep(0.5)

    started = Event()
    Thread(target=compiling).start()
    started.wait()
    (child := multiprocessing.get_context("fork").Process(target=global_compiler_lock.acquire, daemon=True)).start()
    child.join(20)
    assert child.exitcode == 0


@pytest.mark.parametrize("column", [{0: "7"}, {"7"}], ids=["by row, as from to_dict()", "a set"])
def test_a_column_whose_values_are_not_in_a_row_is_an_input_error(scorer, column):
    for call in (scorer.score_batch, scorer.prepare):
        with pytest.raises(InputError, match="input 'ad': expected a column"):
            call(columns([REQUEST]) | {"ad": column})


@pytest.mark.parametrize("name", ["manifest.json", "manifest.sha256", "weights.safetensors", "vectors.json"])
def test_a_damaged_or_missing_file_is_refused(tmp_path, name):
    publish(Store.open(tmp_path, "ctr"), artifact_of())
    [path] = tmp_path.rglob(name)
    content = path.read_bytes()
    path.write_bytes(content.replace(b"-2.0", b"-3.0") if name == "manifest.json" else b"x" + content[1:])
    with pytest.raises(StoreError, match="corrupt"):
        Scorer.load(tmp_path, "ctr")
    path.unlink()
    with pytest.raises(StoreError, match=r"missing|no version"):
        Scorer.load(tmp_path, "ctr")


def test_a_later_format_is_refused(tmp_path):
    publish(Store.open(tmp_path, "ctr"), artifact_of())
    next(tmp_path.rglob("manifest.json")).write_text('{"format_version": 3}')
    with pytest.raises(StoreError, match="format version 3, but this adcore reads 1 and 2"):
        Scorer.load(tmp_path, "ctr")


@pytest.mark.parametrize(("number", "verdicts"), [(1, ["passed", "passed"]), (2, ["passed", "accepted"])])
def test_a_stored_artifact_of_each_format_gives_its_recorded_scores(number, verdicts):
    store = Store.open(folder := STORED.with_name(f"format-{number}"), "ctr")
    assert [store.verdict(version).verdict for version in store.versions()] == verdicts
    scorer = Scorer.load(folder, "ctr")
    assert scorer.manifest.format_version == number
    for recorded in map(json.loads, (folder / "scores.jsonl").read_text().splitlines()):
        assert scorer.version == recorded["version"]
        assert scorer.score(recorded["request"]) == pytest.approx(recorded["probability"], rel=1e-12)
