"""Whether the measures of influence agree, and equation 2 against boosting and a factorisation machine."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.special import logit
from scipy.stats import spearmanr

from adcore.evaluation.metrics import ScoreHistogram
from adcore.evaluation.predictions import constant_predictor, model_predictor, predict
from adcore.features.hashing import hash_key
from adcore.features.inputs import hash_column
from adcore.insight.baselines import Equation2
from adcore.insight.boosting import train_lightgbm
from adcore.insight.influence import rank_factors
from adcore.rows.shard import rows_of
from benchmarks.common import table
from benchmarks.studies.common import DAYS, WORLD, Logs
from benchmarks.studies.factorisation import factorised

MEASURES = {"dispersion": "Dispersion", "shannon": "Shannon", "renyi": "Rényi", "reference_mi": "Reference MI"}


def run(setting):
    studied = [*Logs.both(setting), Logs.synthetic(setting, replace(WORLD, low_rank=0.6), DAYS, "Low rank")]
    header = ("Rank correlation", *(f"{a}, {b}" for a, b in combinations(MEASURES.values(), 2)))
    yield table(header, map(_agreement, studied))
    yield table(("Model", "auROC", "Rate in the best tenth", "Gain"), [row for logs in studied for row in _rows(logs)])


def _agreement(logs):
    ranked = rank_factors(logs.tabulator, list(logs.tabulator.factors), logs.rows.before_holdout, order=2, pairs=0)
    values = [[getattr(each, name) for each in ranked] for name in MEASURES]
    return logs.name, *(f"{spearmanr(a, b).statistic:.2f}" for a, b in combinations(values, 2))


def _rows(logs):
    for name, predictor in _predictors(logs):
        metrics = logs.metrics(predictor)
        [best] = ScoreHistogram.of(predict(rows_of(logs.rows.holdout), {"": predictor}), "").curve((0.1,))
        yield f"{logs.name}, {name}", f"{metrics.auroc:.3f}", f"{best.rate:.1%}", f"{metrics.gain['log_loss']:.2%}"


def _predictors(logs):
    tabulator, shards = logs.tabulator, logs.rows.before_holdout
    totals = tabulator.totals(shards)
    yield "equation 2", Equation2(tabulator.tables(shards), totals, tabulator.levels).predictor()
    yield "LightGBM", train_lightgbm(tabulator, logs.rows)
    yield "factorisation machine", factorised(logs, constant_predictor(totals.rate), constant_predictor(totals.rate))
    yield "adcore", model_predictor(logs.ours.model)
    l2 = logs.ours.hyperparameters.l2
    yield "adcore with that machine on top", _on_top(logs, l2)
    if logs.world and logs.world.low_rank:
        others = {feature: each for feature, each in l2.items() if len(feature) == 1 or feature in logs.world.planted}
        yield "adcore without site × campaign", model_predictor(logs.trained(others))
        yield "the same, with a machine for just those two", _on_top(logs, others, ("site", "campaign"))
    if logs.world:
        yield "the true probabilities", _truth(logs)


def _on_top(logs, l2, fields=None):
    earlier, latest = (
        model_predictor(logs.trained(l2, logs.design(rows))) for rows in (logs.rows.fit, logs.rows.before_holdout)
    )
    return factorised(logs, earlier, latest, fields)


def _truth(logs):
    """Rows of the same millisecond may change places, so they are told apart by their placement too."""
    day = logs.world.day(len(logs.days) - 1)
    placements = hash_column(day["placement"].combine_chunks(), hash_key("placement"))
    keys = zip(day["ts"].cast("int64").to_numpy() * 1000, placements, strict=True)
    scores = dict(zip(keys, logit(day["true_probability"]), strict=True))
    return lambda shard: np.array(
        [scores[key] for key in zip(shard.times, shard.columns["category:placement"].to_numpy(), strict=True)]
    )
