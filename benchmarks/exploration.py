"""A closed loop: the scorer picks an ad for each request, the picks are logged, and each night updates the model."""

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.common import say, table
from benchmarks.replay import processes, run_jobs
from tests.support.project import WORLD, Project

SEEDS = (711, 712, 713)
RANDOM_DAYS, DAYS, REQUESTS = 3, 24, 10_000
ADS, SITES, MEAN_LIFE = 40, 10, 12
WORLDS = {"Each request can show 8 of the ads": 8, "Each request can show any ad": ADS}
POLICIES = {
    "Greedy": {},
    **{f"ε-greedy, ε = {epsilon}": {"epsilon": epsilon} for epsilon in (0.03, 0.1, 0.3)},
    "Thompson, `explore=1`": {"explore": 1},
    "Thompson, `explore=0.5`": {"explore": 0.5},
}


def run(setting):
    jobs = {
        (world, name, seed): (setting.scratch / f"{eligible}-{index}-{seed}", seed, eligible, policy)
        for world, eligible in WORLDS.items()
        for index, (name, policy) in enumerate(POLICIES.items())
        for seed in SEEDS
    }
    with processes() as pool:
        results = run_jobs(pool, _regret, jobs)
    for world in WORLDS:
        rows = []
        for name in POLICIES:
            regrets, held = np.transpose([results[world, name, seed] for seed in SEEDS])
            rows.append((name, f"{regrets.mean():.1%}", ", ".join(f"{each:.1%}" for each in regrets), int(held.sum())))
        yield table((world, "Clicks lost against always showing the best ad", "By seed", "Updates held"), rows)


def _regret(folder, seed, eligible, policy):
    """Every policy meets the same ads and sites."""
    project, epsilon, explore = Project(folder), policy.get("epsilon", 0), policy.get("explore", 0)
    world, choices = np.random.default_rng(seed), np.random.default_rng([seed, 1])
    targeting = np.random.default_rng([seed, 2])
    project.configure(features={"categorical": ["ad", "site"]})
    site_effects, effects, ads = world.normal(0, 0.3, SITES), world.normal(0, 0.5, ADS), np.arange(ADS)
    won = best = held = 0
    for day in range(DAYS):
        ended = world.random(ADS) < 1 / MEAN_LIFE
        ads, effects = np.where(ended, ads + ADS, ads), np.where(ended, world.normal(0, 0.5, ADS), effects)
        sites, shown = world.integers(0, SITES, REQUESTS), choices.integers(0, ADS, REQUESTS)
        # The ad that a random policy would show is always among those that a request can show.
        order = targeting.random((REQUESTS, ADS)) - (np.arange(ADS) == shown[:, None])
        can_show = order.argsort(axis=1).argsort(axis=1) < eligible
        truth = expit(-3 + site_effects[sites, None] + effects) * can_show
        if day >= RANDOM_DAYS:
            scorer = project.scorer(posterior=True)
            candidates = scorer.prepare([{"ad": ad} for ad in ads])
            for request in np.flatnonzero(choices.random(REQUESTS) >= epsilon):
                ranks = scorer.rank({"site": sites[request]}, candidates, explore=explore, seed=choices.integers(2**62))
                ranks *= can_show[request]
                shown[request] = choices.choice(np.flatnonzero(ranks == ranks.max()))
            won, best = won + truth[np.arange(REQUESTS), shown].sum(), best + truth.max(axis=1).sum()
        times = pd.Timestamp(WORLD.date(day)) + pd.to_timedelta(np.arange(REQUESTS) * 86_400 // REQUESTS, "s")
        clicks = world.random(REQUESTS) < truth[np.arange(REQUESTS), shown]
        project.write(day, pd.DataFrame({"ts": times, "ad": ads[shown], "site": sites, "click": clicks}))
        if day >= RANDOM_DAYS - 1:
            outcome = project.night(day, update=day >= RANDOM_DAYS)
            if outcome.status == "held":  # as an operator would, so that no policy is judged on a stale model
                say(seed, epsilon, explore, outcome.reasons[0])
                held += 1
                project.night(day, update=day >= RANDOM_DAYS, accept=True)
    return 1 - won / best, held
