"""How well campaigns are predicted on their first day, with and without a level's past."""

from dataclasses import replace

import numpy as np

from benchmarks.common import say, spread, table
from tests.support.campaigns import LAUNCH_COLUMNS, Launches, write_world
from tests.support.project import Project

SEEDS, FIRST_NIGHT, NIGHTS = range(3), 7, 5
WORLDS = {
    "New campaigns are like the others": (Launches(), {}),
    "They start with twice the odds, which fades": (Launches(novelty=0.7), {}),
    "They start with half the odds": (Launches(novelty=-0.7), {}),
    "They have 1.4 times the odds, for good": (Launches(lasting=0.35), {}),
    "Better campaigns get more traffic": (Launches(favouritism=1.5), {}),
    "Twice the odds, 1% positive, a tenth of the negatives kept": (
        Launches(rows_per_day=100_000, rate=0.01, novelty=0.7),
        {"negative_rate": 0.1},
    ),
}
WAYS = {"Without a past": (False, False), "Nights": (True, False), "Updates": (True, True)}


def run(setting):
    rows = []
    for index, (name, (world, train)) in enumerate(WORLDS.items()):
        by_seed = [_ratios(setting.scratch / f"{index}-{seed}", replace(world, seed=seed), train) for seed in SEEDS]
        rows.append((name, *(spread(ratios, ".2f") for ratios in zip(*by_seed, strict=True))))
        say(rows[-1])
    yield table(("Predicted over true rate, on a campaign's first day", *WAYS), rows)


def _ratios(folder, world, train):
    project = write_world(Project(folder), world, FIRST_NIGHT + NIGHTS, LAUNCH_COLUMNS).configure(train=train)
    ratios = []
    for way, (past, updates) in WAYS.items():
        project.configure(store=way, selection={"past": past})
        totals = np.zeros(2)
        for night in range(FIRST_NIGHT, FIRST_NIGHT + NIGHTS):
            outcome = project.night(night, update=updates and night > FIRST_NIGHT)
            assert outcome.status == "published", outcome
            new = world.day(night + 1).query("age == 0")
            totals += project.scorer().score_batch(new).sum(), new.true_probability.sum()
        ratios.append(totals[0] / totals[1])
    return ratios
