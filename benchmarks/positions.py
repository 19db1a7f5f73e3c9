"""How well the ads' true order is recovered where better ads get better positions."""

from dataclasses import replace

import numpy as np

from benchmarks.common import say, spread, table
from tests.support.campaigns import AUCTION_COLUMNS, Auctions, ad_error, ad_order, write_world
from tests.support.project import Project

SEEDS, DAYS = range(6), 7
WORLDS = {"Position matters alike to all ads": Auctions(), "It matters more to some": Auctions(sensitivity=0.3)}
MEASURES = ("Rank correlation with the true order", "Error in an ad's log odds", "Predicted over true rate")
WAYS = {
    "Position left out": {"categorical": AUCTION_COLUMNS, "training_only": []},
    "Bidders send `None`": {"categorical": [*AUCTION_COLUMNS, "position"], "training_only": []},
    "`training_only`": {"categorical": [*AUCTION_COLUMNS, "position"], "training_only": ["position"]},
}


def run(setting):
    rows = []
    for index, (name, world) in enumerate(WORLDS.items()):
        by_seed = np.array([_measure(setting.scratch / f"{index}-{seed}", replace(world, seed=seed)) for seed in SEEDS])
        for measure, by_way in zip(MEASURES, by_seed.T, strict=True):
            rows.append((name, measure, *(f"{values.mean():.3f} ({spread(values, '.2f')})" for values in by_way)))
            say(rows[-1])
    yield table(("World", "Measure", *WAYS), rows)


def _measure(folder, world):
    project, rows, results = write_world(Project(folder), world, DAYS, AUCTION_COLUMNS), world.day(DAYS), []
    for index, features in enumerate(WAYS.values()):
        outcome = project.configure(store=f"models-{index}", features=features).night(DAYS - 1)
        assert outcome.status == "published", outcome
        scorer = project.scorer()
        ratio = scorer.score_batch(rows.assign(position=None)).sum() / rows.true_probability.sum()
        results.append((ad_order(scorer, world), ad_error(scorer, world), ratio))
    return results
