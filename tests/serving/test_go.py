"""The Go package agrees with Python, passes its own tests, and works as docs/go.md shows."""

import json
import os
import re
import subprocess
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path
from random import Random

import numpy as np
import pytest

from adcore import Scorer
from adcore.errors import InputError
from adcore.features.factors import Factor, bucket_factors
from adcore.features.inputs import Input, Inputs
from adcore.model.model import Weights, build_model
from adcore.serving.mirror import fetch
from adcore.serving.vectors import make_vectors
from adcore.store.artifact import pack
from adcore.store.records import Description
from adcore.store.store import Store
from tests.support.low_rank import with_random_terms
from tests.support.rows import posterior_of, publish
from tests.support.servers import program

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("go")]

REPOSITORY = Path(__file__).parents[2]
STORED = REPOSITORY / "tests/stored/format-1"
REQUESTS, CANDIDATES = 10_000, 20
MISSING = ("null", "-1", "N/A", "9.0", "-999.9")
DESCRIPTION = Description(
    name="ctr", version=f"2026-01-01-{0:016}", meaning="made up", trained_until=datetime(2026, 1, 1, tzinfo=UTC)
)


def run(*command, cwd=REPOSITORY / "go", stdin="", **environment):
    """The command's output. Go may download nothing."""
    offline = {"GOTOOLCHAIN": "local", "GOPROXY": "off", "GOFLAGS": "-buildvcs=false", "CGO_ENABLED": "0"}
    result = subprocess.run(
        command, cwd=cwd, env=os.environ | offline | environment, input=stdin, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    run(program("go"), "build", "-o", folder := tmp_path_factory.mktemp("go"), "./cmd/...", "./testdata/calls")
    return folder


def category(random):
    match random.randrange(8):
        case 0:
            return random.choice([None, "", True, False, "True", "TRUE", "False", "FALSE", "tRUE", "-0", 9, *MISSING])
        case 1:
            return random.choice([-1, 1]) * random.getrandbits(random.randrange(70))
        case 2:
            number = random.uniform(-1, 1) * 10.0 ** random.randrange(-9, 16)
            return random.choice([number, round(number, 0), round(number, 2), float(np.float32(number))])
        case 3:
            return "".join(random.choices("-.00019", k=random.randrange(7)))
        case 4:
            return "".join(random.choices("abeEsu ,|\0é広🙂", k=random.randrange(24)))
    return f"id-{random.randrange(300)}"


def items(random):
    values = [category(random) for _ in range(random.randrange(6))]
    values += values[: random.randrange(2)]
    return random.choice([values, random.choice([",", "||"]).join(map(str, values)), category(random)])


SAMPLE = np.random.default_rng(0).normal(0, 3, 500)
EDGES = [edge for factor in bucket_factors(Input("any", "number"), SAMPLE) for edge in factor.edges]


def number(random):
    edge, drawn = random.choice(EDGES), random.gauss(0, 3)
    odd = [None, "", " ", "NaN", "-nan", "inf", "-1e999", True, "FALSE", ".5", "+2.", 9, 10**30, *MISSING]
    near_missing = ["-1.0", -999.9, float(np.float32(-999.9))]
    spellings = [drawn, round(drawn), f" {drawn:.3f}\t", f"{drawn:E}", edge, str(edge), np.nextafter(edge, -99)]
    return random.choice([*spellings, random.choice(odd + near_missing)])


def time(random):
    """A third are within hours of a clock change in New York."""
    change = random.choice([datetime(2026, 3, 8, 5, tzinfo=UTC), datetime(2026, 11, 1, 4, tzinfo=UTC)])
    reach = random.choice([5 * 3600, 10**7, 10**9])
    moment = change + timedelta(seconds=random.uniform(-reach, reach))
    match random.randrange(10):
        case 0:
            return random.choice([None, "", " null ", -1])
        case 1:
            return random.choice([int, str, float])(moment.timestamp() * random.choice([1, 1000]))
        case 2:  # the last instants of an hour
            return int(moment.timestamp()) // 3600 * 3600 * 1000 ** random.randrange(4) - random.randrange(2)
        case 3:
            return random.choice([moment.date().isoformat(), f"{moment:%Y%m%dT%H%M%S}"])
    moment = moment.astimezone(timezone(timedelta(minutes=random.choice([0, -300, -480, 330, 765]))))
    offset = random.choice(["", "", " "]) + random.choice(["", "Z", f"{moment:%z}", moment.isoformat()[-6:]])
    digits = random.choice(["minutes", "seconds", "milliseconds", "microseconds"])
    return moment.replace(tzinfo=None).isoformat(random.choice("T "), digits) + offset


def device(random):
    geo = random.choice([{"geo": {"cc": category(random)}}, {"geo.cc": category(random)}, {"geo": None}, {}])
    return random.choice([None, "", [], geo, *[geo | {"os": category(random)}] * 6])


def impressions(random):
    return [random.choice([{}, {"cat": items(random), "floor": number(random)}]) for _ in range(random.randrange(4))]


def columns(kind, *names):
    return [Input(name, kind) for name in names]


LISTS = [Input("tags", "list", ","), Input("apps", "list", "||")]
EACH_KIND = [*columns("category", "ad", "site"), *LISTS, Input("price", "number"), Input("ts", "time")]
CROSSED = [
    ("ad", "site"), ("site", "ts hour_of_day"), ("price", "ad", "site"), ("ad", "price", "site", "ts day_of_week"),
    ("tags", "ad"), ("apps", "tags"), ("site", "apps", "price", "tags"),
]  # fmt: skip
DOTTED = [
    *columns("category", "device.os", "device.geo.cc"),
    Input("imp.0.cat", "list", ","),
    Input("imp.1.floor", "number"),
]
KINDS = {
    "category": (columns("category", "ad", "site"), []),
    "number": (columns("number", "price", "floor"), []),
    "list": (LISTS, []),
    "time": (columns("time", "ts", "seen"), []),
    "conjunctions": (EACH_KIND, CROSSED),
    "low-rank": (columns("category", "ad", "site", "user"), [("ad", "site")]),
    "nested": (DOTTED, [("device.os", "imp.0.cat"), ("device.geo.cc", "device.os")]),
}
GENERATORS = {"category": category, "number": number, "list": items, "time": time, "device": device, "imp": impressions}


def mirrored(folder, inputs, conjunctions=(), pairs=(), **settings):
    """Python's scorer of a made-up version, which is fetched into `folder/live`. Few slots lack a weight."""
    factors = []
    for column in inputs:
        if column.kind == "time":
            factors += [Factor(f"{column.name} {part}", column, part) for part in ("hour_of_day", "day_of_week")]
        else:
            factors += bucket_factors(column, SAMPLE) if column.kind == "number" else [Factor(column.name, column)]
    features = [*((factor.name,) for factor in factors if factor.name != "user"), *conjunctions]
    slots = np.flatnonzero(np.arange(1 << 14) % 16).astype(np.uint32)
    weights = Weights(14, -2.0, slots, np.random.default_rng(0).normal(0, 0.1, len(slots)).astype(np.float32))
    respell = tuple((column.name, frozenset(["float32"] if n % 2 else [])) for n, column in enumerate(inputs, 1))
    known = replace(Inputs(tuple(inputs), MISSING, "America/New_York", respell=respell), **settings)
    model = build_model(known, factors, features, weights)
    artifact = pack(model, posterior_of(model), DESCRIPTION, make_vectors(model))
    if pairs:
        artifact = with_random_terms(artifact, {c.name: [f"id-{n}" for n in range(300)] for c in inputs}, *pairs)
    publish(store := Store.open(folder / "store", "ctr"), artifact)
    fetch(store, "ctr", folder / "live")
    return Scorer(artifact)


def answers(programs, folder, calls):
    """Go's answer to each call: a probability, a list of them, or the text of an error."""
    return list(map(json.loads, run(programs / "calls", folder / "live", stdin=json_lines(calls)).splitlines()))


@pytest.mark.parametrize("kind", KINDS)
def test_score_and_rank_agree_with_python(programs, tmp_path, kind):
    def draw(names):
        return {name: generators[name](random) for name in names}

    (inputs, conjunctions), random = KINDS[kind], Random(kind)
    scorer = mirrored(tmp_path, inputs, conjunctions, [("ad", "user"), ("site", "ad")] if kind == "low-rank" else [])
    assert scorer.manifest.format_version == (2 if kind == "low-rank" else 1)
    outermost = {column.name.partition(".")[0]: column.kind for column in inputs}
    generators = {name: GENERATORS.get(name, GENERATORS[each]) for name, each in outermost.items()}

    requests = [draw(generators) for _ in range(REQUESTS)]
    scores = answers(programs, tmp_path, [{"request": request} for request in requests])
    assert [each for each in zip(scores, requests, strict=True) if isinstance(each[0], str)] == []
    np.testing.assert_allclose(scores, list(map(scorer.score, requests)), rtol=1e-12)
    assert len(set(scores)) > 1000

    calls = []
    for request in requests[: REQUESTS // CANDIDATES]:
        own = [name for name in generators if random.random() < 0.5]
        context = {name: value for name, value in request.items() if name not in own or random.random() < 0.5}
        calls.append({"request": context, "candidates": [draw(own) for _ in range(CANDIDATES)]})
    expected = [scorer.rank(call["request"], scorer.prepare(call["candidates"])) for call in calls]
    np.testing.assert_allclose(answers(programs, tmp_path, calls), expected, rtol=1e-12)


def test_a_field_that_the_candidates_objects_lack_comes_from_the_context(programs, tmp_path):
    scorer, candidates = mirrored(tmp_path, *KINDS["nested"]), [{"device": {"os": "ios"}}, {"device": {"os": "tv"}}]
    contexts = [{"imp": None}, {"imp": None, "device": {"geo": {"cc": "de"}}}, {"imp": None, "device.geo.cc": "fr"}]
    got = answers(programs, tmp_path, [{"request": each, "candidates": candidates} for each in contexts])
    np.testing.assert_allclose(got, [scorer.rank(each, candidates) for each in contexts], rtol=1e-12)
    assert len(np.unique(got)) == 6


def test_both_refuse_the_same_faulty_values(programs, tmp_path):
    scorer = mirrored(tmp_path, EACH_KIND + DOTTED)
    faults = {
        "ad": [[1], {}, 1e16, "é" * 32769],
        "tags": [[[1]], {}, "," * 2000, [""] * 2001, ["x" * 65537]],
        "price": ["1,5", "0x10", "1e", " true", [1]],
        "ts": [True, 20260302, -5, 1e10, "nan", "1989-12-31T23:00:00-05:00", "2100-01-01", "2026-02-30", "2026-00-10",
               "2026-03-02T", "2026-03-02T25:00", "2026-03-02T10:60", "2026-03-02T10:00+5", "2026-03-02T10:00 EST"],
        "device": ["text", 0, ["a"]],
    }  # fmt: skip
    sound = dict.fromkeys([*(column.name for column in EACH_KIND), "device", "imp"])
    cases = [(name, sound | {name: value}) for name, values in faults.items() for value in values]
    cases += [(name, {other: None for other in sound if other != name}) for name in sound]
    got = answers(programs, tmp_path, [{"request": request} for _, request in cases])
    for (name, request), answer in zip(cases, got, strict=True):
        assert str(answer).startswith(f'input "{name}'), request
        with pytest.raises(InputError):
            scorer.score(request)


def test_a_time_format_leaves_iso_8601_working_and_is_itself_refused(programs, tmp_path):
    scorer = mirrored(tmp_path, [Input("ts", "time")], time_format="%y%m%d%H")
    requests = [{"ts": "2026-03-02T10:00:00Z"}, {"ts": "20011012"}, {"ts": "1772445600"}]
    iso, *others = answers(programs, tmp_path, [{"request": each} for each in requests])
    assert iso == pytest.approx(scorer.score(requests[0]), rel=1e-12)
    assert all("not the time_format" in str(each) for each in others), others


def test_the_command_gives_a_stored_versions_recorded_scores_and_stops_at_a_bad_line(programs):
    recorded = list(map(json.loads, (STORED / "scores.jsonl").read_text().splitlines()))
    command = [programs / "adcore-scorer", STORED / "ctr/versions" / recorded[0]["version"]]
    lines = json_lines(each["request"] for each in recorded)
    scores = run(*command, stdin=lines)
    assert list(map(float, scores.split())) == pytest.approx([each["probability"] for each in recorded], rel=1e-12)
    result = subprocess.run(command, input=f"{lines}{{}}\n{lines}", capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, scores)
    assert re.match(rf"line {len(recorded) + 1}: input .* is absent", result.stderr)


def test_the_pages_bidder_imports_the_package_and_runs(tmp_path):
    program("go")
    page = (REPOSITORY / "docs/go.md").read_text()
    scorer = mirrored(tmp_path, columns("category", "advertiser", "publisher", "position"))
    (tmp_path / "adcore").symlink_to(REPOSITORY)
    (bidder := tmp_path / "bidder").mkdir()
    (tmp_path / "live").rename(bidder / "live")
    (bidder / "main.go").write_text(re.findall("```go\n(.*?)```", page, re.DOTALL)[0])
    script = "\n".join(re.findall("^go .*", page, re.MULTILINE))
    printed = run("bash", "-ec", script, cwd=bidder)
    ads = [{"advertiser": "adv-3"}, {"advertiser": "adv-4"}]
    expected = scorer.rank({"publisher": "pub-0", "position": None}, ads)
    assert list(map(float, re.findall(r"0\.\d+", printed))) == pytest.approx([expected[0], *expected], rel=1e-12)


def test_the_source_is_formatted_and_vetted():
    assert run(program("gofmt"), "-l", ".") == ""
    run(program("go"), "vet", "./...", "./testdata/calls")


def test_scoring_allocates_nothing():
    assert "--- PASS" in run(program("go"), "test", "-v", "-vet=off", "-count=1", "-run=AllocateNothing", ".")


def test_the_go_tests_pass_under_the_race_detector():
    # The detector needs cgo, and conda-forge's go-nocgo sets CC to /dev/null.
    run(program("go"), "test", "-race", "-vet=off", "-count=1", "-timeout=2m", ".", CGO_ENABLED="1", CC=program("gcc"))
