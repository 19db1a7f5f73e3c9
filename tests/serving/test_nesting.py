"""Nested requests score like flat ones, in every call."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from adcore import Scorer
from adcore.errors import InputError
from adcore.file_scoring import score_file
from tests.support.rows import DOTTED, NESTED, NESTED_INPUTS, REQUEST, artifact_of, publish

FLAT = [
    REQUEST | dict(zip((column.name for column in DOTTED), values, strict=True))
    for values in [("ios", "de", ["a", "b"]), ("tv", None, None), (None, None, None)]
]


@pytest.fixture(scope="module")
def scorer():
    return Scorer(artifact_of(inputs=NESTED_INPUTS), posterior=True)


def test_every_call_takes_nested_requests(scorer):
    expected = list(map(scorer.score, FLAT))
    assert len(set(expected)) == 3
    assert list(map(scorer.score, NESTED)) == expected
    assert list(map(scorer.explain, NESTED)) == list(map(scorer.explain, FLAT))
    assert list(map(scorer.uncertainty, NESTED)) == list(map(scorer.uncertainty, FLAT))
    table = pa.Table.from_pylist(NESTED)
    chunked = pa.concat_tables([table[:1], table[1:]])
    for rows in (table, chunked, table.to_pandas(), table.to_pandas(types_mapper=pd.ArrowDtype), pd.DataFrame(NESTED)):
        for scores in (scorer.score_batch(rows), scorer.rank({}, rows), scorer.rank({}, scorer.prepare(rows))):
            np.testing.assert_allclose(scores, expected, rtol=1e-12)
    np.testing.assert_allclose(scorer.score_batch(table[1:]), expected[1:], rtol=1e-12)


def test_a_context_and_its_candidates_may_share_an_object(scorer):
    candidates = [{"device": {"os": "ios"}}, {"device.os": "tv"}]
    for context, country in ((NESTED[0], "de"), (FLAT[0], "de"), (REQUEST | {"imp": NESTED[0]["imp"]}, None)):
        expected = [scorer.score(FLAT[0] | {"device.os": os, "device.geo.cc": country}) for os in ("ios", "tv")]
        np.testing.assert_allclose(scorer.rank(context, candidates), expected, rtol=1e-12)
        np.testing.assert_allclose(scorer.rank(context, scorer.prepare(candidates)), expected, rtol=1e-12)


def test_a_key_with_the_very_name_wins(scorer):
    assert scorer.score(NESTED[0] | {"device.os": "tv"}) == scorer.score(FLAT[0] | {"device.os": "tv"})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"device": ...}, "absent input 'device.os', 'device.geo.cc'"),
        ({"device": '{"os": "ios"}'}, "expected an object with the field .*, not a str"),
        ({"device": {"os": ["ios"]}}, "input 'device.os'.*not a single value"),
    ],
)
def test_a_faulty_nested_request_names_the_input(scorer, change, message):
    row = {name: value for name, value in (NESTED[0] | change).items() if value is not ...}
    for call in (scorer.score, lambda r: scorer.score_batch(pd.DataFrame([r])), lambda r: scorer.rank({}, [r])):
        with pytest.raises(InputError, match=message):
            call(row)


def test_a_file_is_scored_like_its_requests(project, scorer):
    publish(project.store, artifact_of(inputs=NESTED_INPUTS))
    project.configure(logs={"decimal": ","})

    def scores(name, content):
        (path := project.folder / name).parent.mkdir(exist_ok=True)
        path.write_text(content)
        score_file(project.config, path, out := project.folder / "out.csv")
        return pytest.approx(pd.read_csv(out)["probability"].tolist(), rel=1e-12)

    assert list(map(scorer.score, FLAT)) == scores("a", json.dumps(NESTED))
    assert list(map(scorer.score, FLAT[1:])) == scores("a", json.dumps(NESTED[1:]))
    assert scores("a", "[]") == []
    text = (
        "id;ad;unused;tags;price;ts;device.os;device.geo.cc;imp.0.cat\n"
        "1;a;;x,y;1,5;2026-03-07 22:59:00 -0800;ios;de;['a' 'b']\n"
        ";;;;;;;;\n"
        "2;;;;;;;;\n"
    )
    assert [scorer.score(FLAT[0]), scorer.score(dict.fromkeys(FLAT[0]) | {"site": "s"})] == scores("site=s/a", text)
