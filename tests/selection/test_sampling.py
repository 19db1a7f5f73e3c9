from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from adcore.fitting.design import learn_factors
from adcore.rows.shard import Shard, rows_of
from adcore.selection import sampling
from adcore.serving.batches import encode_columns
from adcore.synthetic.exchange import FACTORS, Exchange
from tests.support.project import Project
from tests.support.rows import categories

INPUTS, RATES = categories("site"), np.array([0.01, 0.05, 0.5])


def sampler_and_days(rows, rates=RATES, shares=(0.6, 0.3, 0.1), counts=None):
    random = np.random.default_rng(7)
    site = random.choice(len(rates), rows, p=shares)
    columns = encode_columns(INPUTS, {"site": site})
    days = [Shard.of(np.arange(rows), random.random(rows) < rates[site], np.full(rows, 0.5), columns, counts)] * 3
    return sampling.negative_sampler(INPUTS, learn_factors(INPUTS, (), rows_of(days)), days), days


def test_a_sample_has_every_positive_and_drops_negatives_only_where_they_are_many():
    def by_site(shards):
        rows = pd.concat(rows_of(shards).sum(lambda piece: [piece.batch.to_pandas().assign(traffic=piece.weights)]))
        groups = rows.groupby(INPUTS.columns[0].encoded_name)
        return groups.agg(rows=("label", "size"), positives=("label", "sum"), traffic=("traffic", "sum"))

    sampler, days = sampler_and_days(400_000)
    whole = by_site(days).sort_values("rows")
    kept = by_site(sampler.sample(days)).loc[whole.index]
    assert list(kept.positives) == list(whole.positives)
    assert list(kept.traffic) == pytest.approx(list(whole.traffic), rel=0.02)
    assert list(kept.rows / kept.positives) == pytest.approx([2, 1 + sampler.multiple, 1 + sampler.multiple], rel=0.15)


def test_small_balanced_or_aggregated_logs_are_not_sampled():
    assert not sampler_and_days(150_000)[0]
    assert not sampler_and_days(600_000, np.array([0.4]), [1])[0]
    assert not sampler_and_days(600_000, counts=np.full(600_000, 9))[0]


def test_a_night_that_selects_on_a_sample_is_as_good_as_one_that_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "_MIN_NEGATIVES", 1)
    world = Exchange(seed=3, rows_per_day=30_000, pairs=2)
    project = Project(tmp_path).write_days(5, world).configure(features={"categorical": list(FACTORS)})
    tomorrow, results = replace(world, rows_per_day=50_000).day(5), []
    for rate in (None, 1.0):
        version = project.configure(store=f"store-{rate}", train={"negative_rate": rate}).night(4).version
        manifest = project.store.manifest(version)
        assert {tuple(feature) for feature in manifest.features if len(feature) > 1} == set(world.planted)
        results.append((project.true_loss(tomorrow), manifest.bits))
    assert results[0][0] == pytest.approx(results[1][0], rel=5e-4)
    assert results[0][0] != results[1][0]
    assert results[0][1] >= results[1][1]
