"""Next-day log loss of an untuned night, against tuned peers."""

from dataclasses import replace
from datetime import timedelta
from inspect import getsource
from itertools import chain

import numpy as np
import pandas as pd

from adcore.files import digest
from adcore.synthetic.exchange import FACTORS, Exchange
from benchmarks import peers, real_logs
from benchmarks.common import row_losses, say, table
from benchmarks.peers import PEERS, Problem
from tests.support.project import Project

DAYS, TEST_ROWS, REAL_TEST_DAYS = 7, 200_000, 3
WORLDS = {
    "Small: 3,000 rows a day, 5% positive": Exchange(101, 3000, 0.05),
    "Rare: 60,000 a day, 0.5%": Exchange(102, 60_000, 0.005, pairs=3),
    "Heavy tails and drift: 25,000 a day, 25%": Exchange(103, 25_000, 0.25, heavy_tails=True, drift=0.1, zipf=1.2),
    "Numeric effects: 8,000 a day, 8%": Exchange(104, 8000, 0.08, pairs=2, numbers=True),
    "Low rank: 15,000 a day, 10%": Exchange(105, 15_000, 0.1, pairs=0, low_rank=0.8),
}

_ADVERTISER = [("advertiser", other) for other in ("publisher", "country", "device_type", "segment", "position")]
CROSSES = {
    "ipinyou": [
        *(("advertiser", other) for other in ("domain", "slotid", "adexchange", "useragent", "region")),
        *(("creative", other) for other in ("slotvisibility", "adexchange")),
        ("slotwidth", "slotheight"), ("slotid", "useragent"), ("domain", "slotvisibility"),
    ],
    "ebnerd": [
        *(("article_id", other) for other in ("device_type", "is_subscriber", "is_sso_user", "page_article_id")),
        ("user_id", "device_type"),
    ],
    "kuairand": [
        *(("user_id", other) for other in ("tab", "tag", "upload_type", "author_id")),
        *(("tab", other) for other in ("video_id", "tag", "upload_type")),
    ],
    "open-bandit": [("item_id", other) for other in ("position", "user_feature_0", "user_feature_1")],
    "synthetic": [*_ADVERTISER, ("ad_size", "position"), ("industry", "segment"), ("industry", "age_band")],
}  # fmt: skip
"""What scikit-learn is given: the ad with its place and its audience, as both papers advise."""
REAL = {
    "iPinYou clicks": (real_logs.ipinyou, "ipinyou"),
    "EB-NeRD": (real_logs.ebnerd, "ebnerd"),
    "KuaiRand": (real_logs.kuairand, "kuairand"),
    "Open Bandit": (real_logs.open_bandit, "open-bandit"),
}


def run(setting):
    rivals = [peer for peer in PEERS if not setting.only or peer.split()[0] in setting.only]
    rows = [_compare(setting, rivals, *problem) for problem in chain(real_problems(setting), _synthetic(setting))]
    yield table(("Logs", "adcore", "Constant", "adcore without a past", "adcore with `low_rank`", *rivals), rows)


def real_problems(setting, test_days=REAL_TEST_DAYS):
    """Yield each real log's name and project, the nights before its last days, and its rows for the peers."""
    for name, (read, folder) in REAL.items() if setting.data else ():
        settings, rows, last = read(setting.data / folder)
        rows = rows.assign(click=rows[settings.get("label", {}).get("column") or "click"])
        rows = rows.sort_values(settings["logs"]["time"], kind="stable")
        nights = [last - timedelta(back) for back in reversed(range(test_days))]
        tests = [rows[rows.day == night + timedelta(1)] for night in nights]
        parts = rows[rows.day < nights[0]], rows[rows.day == nights[0]], tests
        project = Project(setting.scratch / folder).configure(**settings)
        yield name, project, nights, Problem(*parts, settings["features"]["categorical"], CROSSES[folder])


def _synthetic(setting):
    for name, world in WORLDS.items():
        numeric = ["floor_price", "viewability"] if world.numbers else []
        project = setting.project(world, DAYS, f"world-{world.seed}", features={"numeric": numeric})
        days = [world.day(day).to_pandas().sort_values("ts") for day in range(DAYS)]
        test = replace(world, rows_per_day=TEST_ROWS).day(DAYS).to_pandas()
        problem = Problem(pd.concat(days[:-1]), days[-1], [test], list(FACTORS), CROSSES["synthetic"], numeric)
        yield f"Synthetic. {name}", project, [world.date(DAYS - 1)], problem


def _compare(setting, rivals, name, project, nights, problem):
    def adcore(past=True, low_rank=False):
        project.configure(store=f"store-{past}-{low_rank}", selection={"past": past, "low_rank": low_rank})
        for night, test in zip(nights, problem.tests, strict=True):
            outcome = project.night(night)
            if outcome.reasons and all("newer format" in reason for reason in outcome.reasons):
                outcome = project.night(night, accept=True)
            say(name, night, outcome.low_rank)
            assert outcome.status == "published", outcome
            yield project.scorer().score_batch(test)

    def above_ours(probabilities):
        differences = row_losses(labels, probabilities) - ours
        return f"{differences.mean():+.5f} ± {1.96 * differences.std() / np.sqrt(len(labels)):.5f}"

    labels = pd.concat(problem.tests).click.to_numpy()
    ours = row_losses(labels, np.concatenate([*adcore()]))
    constant = np.concatenate([np.full(len(test), train.click.mean()) for train, test in problem.nights()])
    variants = (np.concatenate([*adcore(**changed)]) for changed in ({"past": False}, {"low_rank": True}))
    others = constant, *variants, *(_predictions(setting, peer, problem) for peer in rivals)
    say(row := (name, f"{ours.mean():.5f}", *map(above_ours, others)))
    return row


def _predictions(setting, peer, problem):
    """Return a peer's predictions. They take up to an hour in all, so they are kept with the logs."""
    rows = pd.concat([problem.earlier, problem.last, *problem.tests])[[*problem.columns, "click"]]
    content = int(pd.util.hash_pandas_object(rows, index=False).sum())
    path = setting.logs / f"{digest(peer, getsource(peers), content, [*map(list, problem.crosses)])}.npy"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        np.save(path, PEERS[peer](problem))
    return np.load(path)
