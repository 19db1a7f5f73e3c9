"""How well the ads' true order is recovered where better ads get better positions."""

from dataclasses import replace
from statistics import fmean

from benchmarks.common import say, spread, table
from tests.support.campaigns import AUCTION_COLUMNS, Auctions, ad_order, write_world
from tests.support.project import Project

SEEDS, DAYS = range(6), 7
WORLDS = {"Position matters alike to all ads": Auctions(), "It matters more to some": Auctions(sensitivity=0.3)}
WAYS = {
    "Position left out": {"categorical": AUCTION_COLUMNS, "training_only": []},
    "Bidders send `None`": {"categorical": [*AUCTION_COLUMNS, "position"], "training_only": []},
    "`training_only`": {"categorical": [*AUCTION_COLUMNS, "position"], "training_only": ["position"]},
}


def run(setting):
    rows = []
    for index, (name, world) in enumerate(WORLDS.items()):
        by_seed = [_measure(setting.scratch / f"{index}-{seed}", replace(world, seed=seed)) for seed in SEEDS]
        rows.append(
            (name, *(f"{fmean(values):.3f} ({spread(values, '.2f')})" for values in zip(*by_seed, strict=True)))
        )
        say(rows[-1])
    yield table(("Rank correlation with the ads' true order", *WAYS, "Its predicted over true rate"), rows)


def _measure(folder, world):
    project, orders = write_world(Project(folder), world, DAYS, AUCTION_COLUMNS), []
    for index, features in enumerate(WAYS.values()):
        outcome = project.configure(store=f"models-{index}", features=features).night(DAYS - 1)
        assert outcome.status == "published", outcome
        orders.append(ad_order(project.scorer(), world, position=None))
    rows = world.day(DAYS)
    return *orders, project.scorer().score_batch(rows).sum() / rows.true_probability.sum()
