"""Subsampling negatives against subsampling everything, and the offset against importance weights."""

from dataclasses import replace

import numpy as np

from benchmarks.common import table
from benchmarks.studies.common import WORLD, Logs, changes

RARE = replace(WORLD, rows_per_day=600_000, click_rate=0.005)


def run(setting):
    logs, random = Logs.synthetic(setting, RARE, 5), np.random.default_rng(0)
    days, l2 = logs.rows.before_holdout, logs.ours.hyperparameters.l2
    whole, rows = logs.metrics(logs.trained(l2)), []
    for rate in (0.1, 0.01):
        drawn = [random.random(len(day)) < rate for day in days]
        positives = [day.take(np.flatnonzero(day.labels)) for day in days]
        negatives = [day.take(np.flatnonzero(kept & (day.labels == 0))) for day, kept in zip(days, drawn, strict=True)]
        weighted = logs.design([*positives, *negatives])
        weighted.blocks.map(lambda block, rate=rate: setattr(block, "weight", 1.0 if block.labels[0] else 1 / rate))
        designs = {
            "negatives, with the offset": logs.design(
                [part.with_rates(part.rates * rate) for part in (*positives, *negatives)]
            ),
            "negatives, with importance weights": weighted,
            "all rows": logs.design([day.take(np.flatnonzero(kept)) for day, kept in zip(days, drawn, strict=True)]),
        }
        for name, design in designs.items():
            # Weights overstate what the rows know, so they get their best multiple of the penalty.
            scales = (1, 3, 10) if design is weighted else (1,)
            tries = (
                logs.metrics(logs.trained({f: scale * each for f, each in l2.items()}, design)) for scale in scales
            )
            rows.append((f"{rate:.0%} of {name}", *changes(min(tries, key=lambda each: each.log_loss), whole)))
    yield table(("Change from keeping everything", "auROC", "auPRC", "Gain"), rows)
