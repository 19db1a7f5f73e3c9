"""The scorer from raw strings, with 27 factors, 50 conjunctions and 24 bits."""

import time
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.csv
import vowpalwabbit

from adcore import Scorer
from adcore.synthetic.exchange import FACTORS
from benchmarks.common import REFERENCE, conjunctions, measured, table, timed
from benchmarks.peers import vowpal_interactions, vowpal_lines
from tests.support.low_rank import with_random_terms

LOW_RANK_PAIRS = ("creative", "placement"), ("campaign", "site")
AD_COLUMNS = ["creative", "campaign", "advertiser", "industry", "ad_size"]
LOAD = """
import os, sys, time
if sys.argv[2:]:
    os.environ["NUMBA_CACHE_DIR"] = sys.argv[2]
from adcore import Scorer
started = time.perf_counter()
Scorer.load(sys.argv[1], "ctr")
print(time.perf_counter() - started)
"""


def latencies(call, inputs):
    times = np.empty(len(inputs))
    for index, each in enumerate(inputs):
        started = time.perf_counter()
        call(each)
        times[index] = time.perf_counter() - started
    return np.percentile(times, [50, 99]) * 1e6


def published_project(setting):
    """Return a project whose live model has every factor, 50 conjunctions and 24 bits."""
    settings = {"selection": {"max_conjunctions": 0, "keep": list(FACTORS)}, "train": {"bits": 24}}
    project = setting.project(REFERENCE, 3, features={"conjunctions": conjunctions()}, **settings)
    assert project.night(2).status == "published"
    return project


def run(setting):
    project, crossed = published_project(setting), conjunctions()
    scorer, rows = project.scorer(), REFERENCE.day(3).select([*FACTORS, "click"])
    requests, lines = rows[:30_000].to_pylist(), vowpal_lines(rows[:60_000].to_pandas(), FACTORS)

    peer = vowpalwabbit.Workspace(
        arg_list=["--quiet", "-b", "24", "--loss_function", "logistic", *vowpal_interactions(FACTORS, crossed)]
    )
    for line in lines[30_000:]:
        peer.learn(line)
    ours = latencies(scorer.score, requests)
    theirs = latencies(peer.predict, [line.partition(" ")[2] for line in lines[:30_000]])
    compared = [
        (f"`score`, {name}", f"{a:.1f} µs", f"{b:.1f} µs", f"{b / a:.1f}")
        for name, a, b in zip(("median", "p99"), ours, theirs, strict=True)
    ]
    with_terms = Scorer(with_random_terms(project.store.artifact(posterior=True), rows, *LOW_RANK_PAIRS))
    ours = latencies(with_terms.score, requests)[0]
    name = "`score` with two low-rank terms, median"
    compared.append((name, f"{ours:.1f} µs", f"{theirs[0]:.1f} µs", f"{theirs[0] / ours:.1f}"))
    alone = [(*row, "", "") for row in _other_calls(project, rows, requests)]
    yield table(("Call", "adcore", "Vowpal Wabbit `predict`", "Ratio"), compared + alone)


def _other_calls(project, rows, requests):
    def ranking(candidates, calls, **options):
        median, _ = latencies(lambda context: scorer.rank(context, candidates, **options), requests[:calls])
        return f"{median / len(ads):.2f} µs"

    def batch(given):
        return f"{len(given) / timed(lambda: scorer.score_batch(given), 3)[0] / 1e6:.1f}M rows/s"

    scorer, ads = project.scorer(posterior=True), rows.select(AD_COLUMNS)[:1000].to_pylist()
    yield "`rank`, for each of 1,000 prepared candidates", ranking(scorer.prepare(ads), 1000)
    yield "`rank`, the same with `explore=1`", ranking(scorer.prepare(ads), 1000, explore=1)
    yield "`rank`, unprepared", ranking(ads, 100)
    yield "`uncertainty`", f"{latencies(scorer.uncertainty, requests[:3000])[0]:.1f} µs"
    yield "`input_shares`", f"{timed(scorer.input_shares, 3)[0] * 1e3:.0f} ms"
    yield "`score_batch` from Arrow", batch(pa.concat_tables([rows] * 4))
    yield "`score_batch` from pandas", batch(rows.to_pandas())
    load = min(float(measured("-c", LOAD, project.config.store_location).output) for _ in range(3))
    yield "`Scorer.load` from a folder, in a new process", f"{load:.2f} s"
    with TemporaryDirectory() as empty:
        first_load = float(measured("-c", LOAD, project.config.store_location, empty).output)
    yield "`Scorer.load`, the same with nothing compiled", f"{first_load:.2f} s"
    yield "`adcore score` on a CSV", _streaming(project, rows)


def _streaming(project, rows, copies=50):
    path = project.folder / "large.csv"
    with pa.csv.CSVWriter(path, rows.schema) as file:
        for _ in range(copies):
            file.write_table(rows)
    seconds, _, peak, _ = measured("-m", "adcore", "score", project.path, path, "--out", project.folder / "out.parquet")
    return f"{path.stat().st_size / 1e9:.1f} GB in {seconds:.0f} s and {peak / 1e9:.1f} GB of memory"
