"""Next-day log loss of an untuned night, against tuned peers."""

from dataclasses import replace

import numpy as np
import pandas as pd

from adcore.synthetic.exchange import FACTORS, Exchange
from benchmarks import real_logs
from benchmarks.common import row_losses, say, table
from benchmarks.peers import PEERS, Problem
from tests.support.project import Project

DAYS, TEST_ROWS = 7, 200_000
WORLDS = {
    "Small: 3,000 rows a day, 5% positive": Exchange(101, 3000, 0.05),
    "Rare: 60,000 a day, 0.5%": Exchange(102, 60_000, 0.005, pairs=3),
    "Heavy tails and drift: 25,000 a day, 25%": Exchange(103, 25_000, 0.25, heavy_tails=True, drift=0.1, zipf=1.2),
    "Numeric effects: 8,000 a day, 8%": Exchange(104, 8000, 0.08, pairs=2, numbers=True),
    "Low rank: 15,000 a day, 10%": Exchange(105, 15_000, 0.1, pairs=0, low_rank=0.8),
}


def run(setting):
    rows = [_compare(name, *problem) for name, *problem in (*_real(setting), *_synthetic(setting))]
    yield table(("Logs", "adcore", "Constant", *PEERS), rows)


def _real(setting):
    logs = {"iPinYou clicks": (real_logs.ipinyou, "ipinyou"), "Open Bandit": (real_logs.open_bandit, "open-bandit")}
    for name, (read, folder) in logs.items() if setting.data else ():
        settings, rows, last = read(setting.data / folder)
        parts = rows[rows.day < last], rows[rows.day == last], rows[rows.day > last]
        project = Project(setting.scratch / folder).configure(**settings)
        yield name, project, last, Problem(*parts, settings["features"]["categorical"])


def _synthetic(setting):
    for name, world in WORLDS.items():
        numeric = ["floor_price", "viewability"] if world.numbers else []
        project = setting.project(world, DAYS, f"world-{world.seed}", features={"numeric": numeric})
        days = [world.day(day).to_pandas().sort_values("ts") for day in range(DAYS)]
        test = replace(world, rows_per_day=TEST_ROWS).day(DAYS).to_pandas()
        yield (
            f"Synthetic. {name}",
            project,
            world.date(DAYS - 1),
            Problem(pd.concat(days[:-1]), days[-1], test, list(FACTORS), numeric),
        )


def _compare(name, project, last, problem):
    outcome = project.night(last)
    assert outcome.status == "published", outcome
    labels = problem.test.click.to_numpy()
    ours = row_losses(labels, project.scorer().score_batch(problem.test))

    def above_ours(probabilities):
        differences = row_losses(labels, probabilities) - ours
        return f"{differences.mean():+.5f} ± {1.96 * differences.std() / np.sqrt(len(labels)):.5f}"

    rate = np.full(len(labels), pd.concat([problem.earlier, problem.last]).click.mean())
    row = name, f"{ours.mean():.5f}", above_ours(rate), *(above_ours(peer(problem)) for peer in PEERS.values())
    say(row)
    return row
