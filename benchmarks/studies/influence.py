"""Whether the measures of influence agree, and equation 2 against boosting and a factorisation machine."""

from dataclasses import replace
from itertools import combinations

from scipy.stats import spearmanr

from adcore.evaluation.metrics import Ranking
from adcore.evaluation.predictions import by_constant, by_model, predict
from adcore.insight.baselines import Equation2
from adcore.insight.boosting import boosted
from adcore.insight.influence import rank_factors
from adcore.rows.sums import rows_of
from benchmarks.common import table
from benchmarks.studies.common import DAYS, WORLD, Logs
from benchmarks.studies.factorisation import factorised

MEASURES = {"dispersion": "Dispersion", "shannon": "Shannon", "renyi": "Rényi", "reference_mi": "Reference MI"}


def run(setting):
    agreement, models = [], []
    for logs in (*Logs.both(setting), Logs.synthetic(setting, replace(WORLD, low_rank=0.6), DAYS, "Low rank")):
        tabulator, shards = logs.tabulator, logs.rows.before_holdout
        ranked = rank_factors(tabulator, list(tabulator.factors), shards, order=2, pairs=0)
        values = {name: [getattr(each, name) for each in ranked] for name in MEASURES}
        agreement.append(
            (logs.name, *(f"{spearmanr(values[a], values[b]).statistic:.2f}" for a, b in combinations(MEASURES, 2)))
        )

        totals, tables = (
            tabulator.totals(shards),
            {name: tabulator.table((name,), shards) for name in tabulator.factors},
        )
        earlier = logs.trained(logs.ours.choice.l2, logs.design(logs.rows.fit))
        predictors = {
            "equation 2": Equation2(tables, totals, tabulator.levels).predictor(),
            "LightGBM": boosted(tabulator, logs.rows),
            "factorisation machine": factorised(logs, by_constant(totals.rate), by_constant(totals.rate)),
            "adcore": by_model(logs.ours.model),
            "adcore with a factorisation machine on top": factorised(
                logs, by_model(earlier), by_model(logs.ours.model)
            ),
        }
        for name, predictor in predictors.items():
            metrics = logs.metrics(predictor)
            [best] = Ranking.of(predict(rows_of(logs.rows.holdout), {"": predictor}), "").curve((0.1,))
            models.append(
                (f"{logs.name}, {name}", f"{metrics.auroc:.3f}", f"{best.rate:.1%}", f"{metrics.gain['log_loss']:.2%}")
            )
    yield table(("Rank correlation", *(f"{a}, {b}" for a, b in combinations(MEASURES.values(), 2))), agreement)
    yield table(("Model", "auROC", "Rate in the best tenth", "Gain"), models)
