"""Each step against the fastest peer, on the reference workload."""

import shutil
from dataclasses import replace
from itertools import combinations

import duckdb
import numpy as np
import pyarrow as pa

from adcore.compiled import thread_count, thread_map
from adcore.fitting.fit import COARSE_TOLERANCE, fit
from adcore.fitting.functional_dependencies import find_dependencies
from adcore.selection.screening import screen
from adcore.selection.trial import FrozenScores
from adcore.serving.batches import score_table
from adcore.synthetic.exchange import FACTORS
from benchmarks.common import REFERENCE, REFERENCE_DAYS, clocked, conjunctions, measured, row_losses, say, table, timed
from benchmarks.fitting import Workload, objective
from benchmarks.night import cold_night
from benchmarks.racing import ONE_PASS, Vowpal, race_scikit_learn
from tests.support import servers

FIT_DAYS, CLOSE = 8, 1e-4


def run(setting):
    settings = {"features": {"conjunctions": conjunctions()}, "train": {"negative_rate": 1.0}}
    project = setting.project(REFERENCE, REFERENCE_DAYS, **settings)
    workload = Workload(project.config, REFERENCE.date(REFERENCE_DAYS - 1))
    shards = workload.shards[:FIT_DAYS]
    best = workload.fit(shards, tolerance=1e-7)
    rows = [_fit(workload, shards, best), *_against_vowpal_wabbit(setting, project, workload), _screen(workload)]
    helping = min(measured("-m", "adcore", "--help").seconds for _ in range(3))
    rows.append(("`adcore --help`", f"{helping:.2f} s", "", "", "", "0.3 s"))
    yield table(("Work", "adcore", "Peer", "Ratio", "Ratio of CPU seconds", "Target"), rows)
    yield _bandwidth(best)


def _row(work, ours, peer, theirs, target):
    ratios = (f"{their / our:.2f}" for their, our in zip(theirs, ours, strict=True))
    say(row := (work, str(ours), f"{peer}: {theirs}", *ratios, target))
    return row


def _fit(workload, shards, best):
    ours, fitted = clocked(lambda: workload.fit(shards), 2)
    goal = objective(best) * (1 + CLOSE)
    assert objective(fitted) < goal
    heat = workload.fit(shards[:1], tolerance=1e-7)  # the solvers race on one day, and the winner runs on all
    winner, _ = race_scikit_learn(heat, objective(heat) * (1 + CLOSE))
    (solver, width), theirs = race_scikit_learn(best, goal, [winner])
    work = "Fit with 50 conjunctions to 1e-4 of the optimum"
    return _row(work, ours, f"scikit-learn `{solver}`, {width}", theirs, "20")


def _against_vowpal_wabbit(setting, project, workload):
    def from_the_logs():
        shutil.rmtree(project.config.cache_folder.parent / "own", ignore_errors=True)
        return measured("-m", "benchmarks.fitting", project.path, REFERENCE.date(FIT_DAYS - 1))

    tomorrow, vowpal = REFERENCE.day(FIT_DAYS), Vowpal(setting.scratch, [*map(REFERENCE.day, range(FIT_DAYS))])
    project.configure(cache={"path": ".adcore/own"})
    ours = min(from_the_logs() for _ in range(2))
    model = workload.model(workload.fit(workload.shards[:FIT_DAYS]))
    loss = row_losses(np.asarray(tomorrow["click"]), score_table(model, tomorrow)).mean()
    theirs, their_loss = vowpal.best_pass(conjunctions(), tomorrow)
    work = f"Parquet to that model. Next-day loss {loss:.4f} against {their_loss:.4f}"
    yield _row(work, ours.clock, "one Vowpal Wabbit pass", theirs.clock, "2.5")
    sizes = (f"{run.peak_bytes / 1e9:.2f} GB" for run in (ours, theirs))
    yield "Peak memory of those two runs", *sizes, f"{theirs.peak_bytes / ours.peak_bytes:.2f}", "", ""

    vowpal = Vowpal(setting.scratch, [*map(REFERENCE.day, range(REFERENCE_DAYS))])
    theirs = min(vowpal.train(REFERENCE.planted, *ONE_PASS).clock for _ in range(2))
    with servers.prefect(setting.scratch / "server") as address:
        plain = setting.project(REFERENCE, REFERENCE_DAYS, "night")
        ours = min(cold_night(setting, plain, PREFECT_API_URL=address)[0].clock for _ in range(2))
    yield _row("Cold night, from search to publishing", ours, "one such pass, told the conjunctions", theirs, "1")


def _screen(workload):
    design, pairs = workload.design(workload.shards[:FIT_DAYS]), list(combinations(sorted(FACTORS), 2))
    base = fit(design, {(name,): 10.0 for name in FACTORS}, tolerance=COARSE_TOLERANCE)
    reference = workload.design(workload.shards[FIT_DAYS : FIT_DAYS + 1]).blocks
    frozen = FrozenScores.of(base, reference)
    ours = clocked(lambda: screen(pairs, replace(frozen)), 3)[0]  # a copy, which has nothing cached

    def columns(part):
        p, codes = part.probabilities(), {name: part.block.codes[name,].values for name in FACTORS}
        return [pa.record_batch(codes | {"g": part.block.labels - p, "h": p * (1 - p)})]

    # DuckDB gets the same small codes, in its own tables. It only sums: judging the sums is left out.
    with duckdb.connect() as database:
        for name, rows in (("fitted", frozen.fitted), ("judged", frozen.reference)):
            database.from_arrow(pa.Table.from_batches(rows.sum(columns))).create(name)
        queries = [
            f"SELECT sum(g * g / (h + 16)) FROM (SELECT sum(g) g, sum(h) h FROM {name} GROUP BY {first}, {second})"
            for first, second in pairs
            for name in ("fitted", "judged")
        ]
        theirs = clocked(lambda: [database.execute(query).fetchall() for query in queries])[0]
    return _row("Scoring 351 candidates", ours, "DuckDB `GROUP BY`s", theirs, "15")


def _bandwidth(fitted):
    """Only the codes that a pass reads count, and not those that follow from others. Its tables stay in cache."""
    objective, arrays = fitted.objective, [np.ones(1 << 26, np.uint64) for _ in range(thread_count())]
    machine = sum(each.nbytes for each in arrays) / timed(lambda: thread_map(np.max, arrays), 5)[0]
    layout = objective.layout
    read = layout.tables.keys() - {each.feature for each in find_dependencies(layout.design, list(layout.tables))}
    size = objective.rows.sum(lambda part: sum(part.block.codes[feature].values.nbytes for feature in read))
    passes = {"Gather": lambda: objective.set_direction(objective.parameters), "Scatter": objective.gradient}
    seconds = {name: timed(work, 5)[0] for name, work in passes.items()}
    non_zeros = len(objective.rows) * len(read)
    return table(
        ("Pass", "Non-zeros a second", "Codes read", f"Share of the {machine / 1e9:.0f} GB/s that a plain read gets"),
        [
            (name, f"{non_zeros / each / 1e9:.1f}G", f"{size / each / 1e9:.1f} GB/s", f"{size / each / machine:.0%}")
            for name, each in seconds.items()
        ],
    )
