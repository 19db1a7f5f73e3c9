"""Daily updates against a frozen model and daily retraining, and sixty of them in a row."""

import shutil
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq

from adcore.synthetic.exchange import Exchange
from benchmarks.common import say, spread, table

WORLDS = {
    "Only the ads change": Exchange(rows_per_day=30_000),
    "Effects drift": Exchange(rows_per_day=30_000, drift=0.15),
}
SEEDS, WINDOW, WEEK, LONG_RUN = (701, 702), 14, 7, 60


def run(setting):
    rows = []
    for name, world in WORLDS.items():
        runs = [_followed(setting, replace(world, seed=seed)) for seed in SEEDS]
        recovered, calibration, campaigns, held = zip(*runs, strict=True)
        rows.append((name, spread(recovered), spread(np.concatenate(calibration), ".3f"), spread(campaigns), sum(held)))
    header = (
        "World",
        "Share of retraining's gain that seven updates recover",
        "Predicted over true rate, on each of sixty days",
        "Error on new campaigns that the last thirty updates remove",
        "Updates held, and accepted",
    )
    yield table(header, rows)


def _followed(setting, world):
    def project(name):
        return setting.project(
            world, WINDOW + LONG_RUN + 1, f"{name}-{world.seed}-{world.drift}", train={"days": WINDOW}
        )

    retrained, updated = project("retrained"), project("updated")
    frozen = retrained.night(WINDOW - 1).version
    for folder in ("models", ".adcore"):
        shutil.copytree(retrained.folder / folder, updated.folder / folder)
    losses, calibration, errors, held = [], [], [], 0
    first_campaigns = {}
    for day in range(WINDOW, WINDOW + LONG_RUN):
        if updated.update(day).status == "held":  # drift can carry the rate so far that an operator must accept it
            held += 1
            updated.update(day, accept=True)
        tomorrow = pq.read_table(setting.folder(world) / f"date={world.date(day + 1)}")
        truth, predicted = np.asarray(tomorrow["true_probability"]), updated.scorer().score_batch(tomorrow)
        calibration.append(predicted.sum() / truth.sum())
        if day < WINDOW + WEEK:
            retrained.night(day)
            losses.append(
                [retrained.true_loss(tomorrow, frozen), retrained.true_loss(tomorrow), updated.true_loss(tomorrow)]
            )
        if day == WINDOW + LONG_RUN // 2 - 1:
            halfway, first_campaigns = updated.scorer(), set(tomorrow["campaign"].to_pylist())
        elif first_campaigns:
            errors.append(
                [_error_on_others(tomorrow, first_campaigns, p) for p in (halfway.score_batch(tomorrow), predicted)]
            )
    stale, fresh, folded = np.mean(losses, axis=0)
    before, after = np.sum(errors, axis=0)
    say(world.seed, world.drift, stale, fresh, folded, held)
    return (stale - folded) / (stale - fresh), calibration, 1 - after / before, held


def _error_on_others(rows, campaigns, predicted):
    """The squared error of each other campaign's log rate, weighted by its traffic."""
    frame = rows.select(["campaign", "true_probability"]).to_pandas().assign(predicted=predicted)
    sums = frame[~frame.campaign.isin(campaigns)].groupby("campaign").sum()
    return float(np.sum(sums.true_probability * np.log(sums.predicted / sums.true_probability) ** 2))
