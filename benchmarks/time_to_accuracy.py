"""The time to a given next-day log loss on the real logs, tuning included."""

import shutil
from functools import partial
from itertools import islice

import numpy as np

from benchmarks.accuracy import real_problems
from benchmarks.common import clocked, row_losses, say, table
from benchmarks.peers import BOOSTERS, tune_booster

SHARES = (0.8, 0.95)
"""The goals, as shares of what adcore gains over the constant."""
PATIENCE = 20
"""The multiple of adcore's time after which a peer starts no further setting."""


def run(setting):
    # The fourth log has too few clicks to tell models apart.
    rows = [row for problem in islice(real_problems(setting, 1), 3) for row in _race(*problem)]
    yield table(("Logs", "Model", *(f"To {share:.0%} of adcore's gain" for share in SHARES), "Best share"), rows)


def _race(name, project, nights, problem):
    def cold_night():
        for folder in (".adcore", "models"):
            shutil.rmtree(project.folder / folder, ignore_errors=True)
        assert project.night(nights[0], report=True).status == "published"
        return project.scorer().score_batch(test)

    def gain(probabilities):
        return np.mean(row_losses(test.click, train.click.mean()) - row_losses(test.click, probabilities))

    [(train, test)] = problem.nights()
    ours, probabilities = clocked(cold_night, 2)  # the first may have to compile
    yield name, "adcore", *[str(ours)] * len(SHARES), "100%"
    for peer in BOOSTERS:
        tried, reached = {}, {}
        for tuning, predict in tune_booster(peer, problem):
            if predict not in tried:  # a peer pays only for the training that reaches a goal
                training, predicted = clocked(partial(predict, train, test))
                tried[predict] = gain(predicted) / gain(probabilities)
                reached = {share: tuning + training for share in SHARES if tried[predict] >= share} | reached
            if len(reached) == len(SHARES) or tuning.seconds > PATIENCE * ours.seconds:
                break
        cells = [str(reached.get(share, f"not in {tuning}")) for share in SHARES]
        say(row := ("", peer, *cells, f"{max(tried.values()):.0%}"))
        yield row
