"""The low-rank term: against a Bayesian factorisation machine, and what it costs where there is nothing to find."""

import time
from dataclasses import replace

import numpy as np
import pandas as pd

from adcore.synthetic.exchange import FACTORS
from benchmarks.common import REFERENCE, REFERENCE_DAYS, say, table
from benchmarks.night import cold_night
from benchmarks.peers import Problem, my_fm
from tests.support.low_rank import SMALL_FEED, Feed, feed_project
from tests.support.project import Project

DAYS, SEEDS = 10, 20


def run(setting):
    parts = {"myfm": _against_myfm, "nothing": _with_nothing_to_find, "night": _reference_night}
    feed_project(setting.scratch / "compiling", SMALL_FEED).night(4)
    yield from (part(setting) for name, part in parts.items() if not setting.only or name in setting.only)


def _against_myfm(setting):
    def row(name, predict):
        started = time.process_time()
        predicted = predict()
        say(result := (name, expected_loss(predicted), f"{time.process_time() - started:.0f}"))
        return result

    def expected_loss(predicted):
        truth = test.true_probability
        return f"{-np.mean(truth * np.log(predicted) + (1 - truth) * np.log1p(-predicted)):.4f}"

    def night(low_rank):
        project.configure(
            store=f"store-{low_rank}", cache={"path": f"cache-{low_rank}"}, selection={"low_rank": low_rank}
        )
        assert project.night(DAYS - 1).status == "published"
        return project.scorer().score_batch(test)

    feed = Feed(seed=1)
    project = feed_project(setting.scratch / "feed", feed, DAYS)
    *earlier, last, test = (feed.day(day).to_pandas() for day in range(DAYS + 1))
    problem = Problem(pd.concat(earlier), last, [test], list(feed.COLUMNS), [])
    rows = [
        row("adcore", lambda: night(False)),
        row("adcore with `low_rank`", lambda: night(True)),
        row("myfm, 100 sweeps", lambda: my_fm(problem, 100, start=0.3)),
        row("myfm, 400 sweeps", lambda: my_fm(problem, 400, start=0.3)),
        ("The true probabilities", expected_loss(test.true_probability), ""),
    ]
    return table(("Model", "Next-day log loss", "CPU seconds"), rows)


def _with_nothing_to_find(setting):
    def feed(seed):
        return feed_project(setting.scratch / f"feed-{seed}", Feed(seed=100 + seed, interaction=0), DAYS), DAYS

    def exchange(seed):
        world = replace(REFERENCE, seed=300 + seed, rows_per_day=15_000, pairs=2)
        project = Project(setting.scratch / f"exchange-{seed}").write_days(6, world)
        return project.configure(features={"categorical": list(FACTORS)}, selection={"low_rank": True}), 6

    def without_a_term(make):
        outcomes = (project.night(days - 1) for project, days in map(make, range(SEEDS)))
        return f"{sum(outcome.status == 'published' and not outcome.low_rank for outcome in outcomes)} of {SEEDS}"

    worlds = {"That feed": feed, "27 factors and 2 planted conjunctions, 6 days of 15,000 rows": exchange}
    rows = [(name, without_a_term(make)) for name, make in worlds.items()]
    return table(("With no low-rank interaction", "Runs that choose no pair"), rows)


def _reference_night(setting):
    def seconds(low_rank):
        result, outcome = cold_night(setting, project.configure(selection={"low_rank": low_rank}))
        return outcome["seconds"]["select"], result.seconds

    project = setting.project(REFERENCE, REFERENCE_DAYS)
    cold_night(setting, project, 1)  # creates the database of Prefect
    off, on = seconds(False), seconds(True)
    rows = [
        (name, f"{a:.1f}", f"{b:.1f}", f"{b / a - 1:+.0%}")
        for name, a, b in zip(("Selection", "Whole command"), off, on, strict=True)
    ]
    return table(("Seconds of a cold reference night", "Off", "On", "Change"), rows)
