"""The click-feedback model, and a hierarchical log-linear model in the manner of LMMH."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from adcore.insight.baselines import click_feedback
from benchmarks.common import table
from benchmarks.studies.common import Logs, changes

HIERARCHIES = {
    "Synthetic": (("industry", "advertiser", "campaign", "creative"), ("exchange", "publisher", "site", "placement")),
    "iPinYou": (("advertiser", "creative"), ("adexchange", "domain", "slotid")),
}


def run(setting):
    rows = []
    for logs in Logs.both(setting):
        ours, features = logs.metrics(logs.ours.model), logs.ours.model.features
        best = max(
            (3, 10, 30, 100, 300),
            key=lambda prior: logs.gain(_hierarchical(logs, logs.rows.fit, prior), logs.rows.reference),
        )
        rivals = {
            "click feedback": click_feedback(logs.tabulator, features, logs.rows),
            "hierarchical": _hierarchical(logs, logs.rows.before_holdout, best),
        }
        rows += [(f"{logs.name}, {name}", *changes(ours, logs.metrics(rival))) for name, rival in rivals.items()]
    yield table(("adcore's lead over", "auROC", "auPRC", "Gain"), rows)


def _hierarchical(logs, shards, prior):
    """A logistic model of the other factors, times a correction at each node and pair of nodes of two hierarchies.

    Clicks count as Poisson and corrections have a gamma prior of mean 1, so each has a closed form given the rest.
    """
    ads, places = HIERARCHIES[logs.name]
    others = {f: l2 for f, l2 in logs.ours.hyperparameters.l2.items() if len(f) == 1 and f[0] not in (*ads, *places)}
    baseline = logs.trained(others, logs.design(shards))
    nodes = [*((name,) for name in (*ads, *places)), *product(ads, places)]

    def base_rates(shard):
        return expit(baseline.scores(shard.columns, len(shard)))

    expected, clicks = (
        np.concatenate([each(shard) for shard in shards]) for each in (base_rates, lambda shard: shard.labels)
    )
    coded = {
        node: pd.factorize(np.concatenate([logs.tabulator.levels(node, s).values for s in shards])) for node in nodes
    }
    corrections = {node: np.ones(len(levels)) for node, (_, levels) in coded.items()}
    for node, (codes, _) in list(coded.items()) * 8:
        expected /= corrections[node][codes]
        corrections[node] = (np.bincount(codes, clicks) + prior) / (np.bincount(codes, expected) + prior)
        expected *= corrections[node][codes]

    def score(shard):
        rates = base_rates(shard)
        for node, (_, levels) in coded.items():
            rates *= np.append(corrections[node], 1)[
                pd.Index(levels).get_indexer(logs.tabulator.levels(node, shard).values)
            ]
        return logit(np.minimum(rates, 0.99))

    return score
