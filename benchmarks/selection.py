"""Whether selection finds what was planted, and nothing where nothing was."""

import numpy as np
from scipy.special import entr

from adcore.synthetic.exchange import Exchange
from benchmarks.common import REFERENCE_DAYS, row_losses, say, table

SEEDS, NULL_RUNS, NULL_DAYS = range(201, 206), 20, 6
WEAK_SEEDS = (207, 208)
NULLS = {
    "13% positive, 15,000 rows a day": {"rows_per_day": 15_000},
    "0.2% positive, 60,000 rows a day": {"rows_per_day": 60_000, "click_rate": 0.002},
    "Drifting factors, 15,000 rows a day": {"rows_per_day": 15_000, "drift": 0.3},
}


def run(setting):
    worlds = {f"Reference, seed {seed}": Exchange(seed) for seed in SEEDS}
    worlds["A triple and two pairs"] = Exchange(206, 100_000, pairs=2, triples=1)
    rows = [(name, *_planted(setting, world)) for name, world in worlds.items()]
    yield table(("World", "Planted ones found", "Others", "Share of the gain when told them"), rows)
    rows = [(name, f"{_empty_runs(setting, settings)} of {NULL_RUNS}") for name, settings in NULLS.items()]
    yield table(("Nothing planted", "Runs that select nothing"), rows)
    header = (
        "Twenty weak conjunctions",
        "Found on a sample",
        "Found on all rows",
        "Gain on a sample",
        "Gain on all rows",
    )
    yield table(header, [(f"Seed {seed}", *_weak(setting, seed)) for seed in WEAK_SEEDS])


def _planted(setting, world):
    project, test = setting.project(world, REFERENCE_DAYS, f"planted-{world.seed}"), world.day(REFERENCE_DAYS)
    labels = test["click"].to_numpy()

    def gain():
        outcome = project.night(REFERENCE_DAYS - 1)
        assert outcome.status == "published", outcome
        losses = (row_losses(labels, each).mean() for each in (labels.mean(), project.scorer().score_batch(test)))
        return -np.diff(list(losses))[0], set(map(tuple, outcome.conjunctions))

    found_gain, found = gain()
    project.configure(store="told", features={"conjunctions": world.planted}, selection={"max_conjunctions": 0})
    planted = set(world.planted)
    result = f"{len(found & planted)} of {len(planted)}", len(found - planted), f"{found_gain / gain()[0]:.2%}"
    say(world.seed, result, found ^ planted)
    return result


def _weak(setting, seed):
    """Return what selection finds, and what the model then gains over the constant, with sampling and without."""
    world = Exchange(seed, 150_000, 0.09, pairs=20, interaction=0.06, heavy_tails=True)
    project, test = setting.project(world, REFERENCE_DAYS, f"weak-{seed}"), world.day(REFERENCE_DAYS)
    found, gains, rate = [], [], np.mean(test["true_probability"])
    for negative_rate in (None, 1.0):
        project.configure(store=f"store-{negative_rate}", train={"negative_rate": negative_rate})
        found.append(len(set(map(tuple, project.night(REFERENCE_DAYS - 1).conjunctions)) & set(world.planted)))
        gains.append(f"{entr(rate) + entr(1 - rate) - project.true_loss(test):.5f}")
    say(seed, found, gains)
    return *found, *gains


def _empty_runs(setting, settings):
    empty = 0
    for seed in range(300, 300 + NULL_RUNS):
        project = setting.project(Exchange(seed, pairs=0, **settings), NULL_DAYS, f"null-{seed}")
        outcome = project.night(NULL_DAYS - 1, publish=False)
        assert outcome.holdout, outcome
        empty += not outcome.conjunctions
    return empty
