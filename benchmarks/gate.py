"""How often the gate holds healthy and faulty nights, with an incumbent, by the positives in the holdout."""

from collections import Counter
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
import pyarrow as pa
from sklearn.metrics import mutual_info_score

from adcore.features.hashing import hash_key
from adcore.features.inputs import hash_column
from adcore.night import training
from adcore.rows.shard import Shard
from adcore.synthetic.exchange import Exchange
from benchmarks.common import say, table

SCALES = {10: (4, 10), 100: (4, 10), 1000: (10, 30)}
"""Positives a day: the number of worlds, and of nights in each."""
CLICK_RATE, DAYS, FAULTY_NIGHTS = 0.05, 7, 40
COLUMNS = ["advertiser", "publisher", "position", "device_type", "ad_size", "country", "os", "segment"]


def _shuffled(shard):
    return Shard.of(shard.times, np.roll(shard.labels, 7), shard.rates, shard.columns)


def _uncorrected(shard):
    return Shard.of(shard.times, shard.labels, np.ones(len(shard)), shard.columns)


def _without(name, shard):
    key = f"category:{name}"
    return Shard.of(shard.times, shard.labels, shard.rates, shard.columns | {key: np.roll(shard.columns[key], 7)})


def _strongest(world):
    rows = replace(world, rows_per_day=100_000).day(DAYS)
    return max(COLUMNS, key=lambda name: mutual_info_score(rows[name].to_pandas().factorize()[0], rows["click"]))


def _segment_doubled(shard):
    """The second largest position, which has about a fifth of the traffic."""
    inside = shard.columns["category:position"].to_numpy() == hash_column(pa.array(["pos-1"]), hash_key("position"))
    return Shard.of(shard.times, shard.labels, shard.rates * np.where(inside, 2, 1), shard.columns)


def _faults(world):
    return {
        "Shuffled labels": _shuffled,
        "Lost subsampling correction": _uncorrected,
        "Lost strongest feature": partial(_without, _strongest(world)),
        "One large segment off by 2x": _segment_doubled,
    }


def _train_on_damaged(train, damage, config, shards, *rest):
    return train(config, [shard.changed(damage) for shard in shards], *rest)


def run(setting):
    columns = [_held_shares(setting, positives, *size) for positives, size in SCALES.items()]
    rows = [
        (name, *(column[name] for column in columns)) for name in sorted(columns[0], key=lambda name: name != "Healthy")
    ]
    yield table(("Nights held", *(f"{positives:,} positives" for positives in SCALES)), rows)


def _held_shares(setting, positives, worlds, nights):
    held, tried, real = Counter(), Counter(), training._train

    def note(name, outcome):
        tried[name] += 1
        held[name] += outcome.status == "held"

    for seed in range(400, 400 + worlds):
        world = Exchange(seed, round(positives / CLICK_RATE), CLICK_RATE, pairs=2, drift=0.05)
        settings = {"features": {"categorical": COLUMNS}, "train": {"days": DAYS, "negative_rate": 0.25}}
        project = setting.project(world, DAYS + nights, f"{positives}-{seed}", **settings)
        project.night(DAYS - 1, accept=True)
        faults = _faults(world)
        for day in range(DAYS, DAYS + nights):
            for name, damage in faults.items() if day - DAYS < FAULTY_NIGHTS // worlds else ():
                with patch.object(training, "_train", partial(_train_on_damaged, real, damage)):
                    note(name, project.night(day, publish=False))
            note("Healthy", outcome := project.night(day))
            if outcome.reasons:
                say(positives, seed, outcome.reasons)
    return {name: f"{held[name]} of {tried[name]}" for name in tried}
