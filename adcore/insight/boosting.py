"""LightGBM as a rival model to compare the night's model with."""

from collections.abc import Sequence
from math import ceil

import lightgbm
import numpy as np

from adcore.compiled import Floats, thread_count
from adcore.evaluation.predictions import Predictor
from adcore.insight.tables import Tabulator
from adcore.night.split import Split
from adcore.rows.shard import Shard

_SETTINGS = {"objective": "binary", "learning_rate": 0.1, "num_leaves": 63, "verbose": -1}
_ROW_COUNT_SETTINGS = {"cat_smooth": 30, "min_data_in_leaf": 20, "min_data_per_group": 100, "min_data_in_bin": 3}
"""Settings that LightGBM counts in stored rows, whatever their weights. They are scaled down for aggregated logs."""
_MAX_TREES = 500
"""The limit on boosting rounds. Higher takes longer; lower may stop LightGBM while it is still improving."""
_PATIENCE = 20
"""The rounds without a gain before boosting stops. More waste time; fewer may stop on noise."""
_MAX_LIST_ITEMS = 64
"""How many of a list's most frequent items get an indicator column. More cost memory; fewer lose signal."""


def train_lightgbm(tabulator: Tabulator, rows: Split) -> Predictor:
    """Train LightGBM on the rows before the holdout, and return its predictor.

    The number of trees comes from a first training on the fit rows, stopped early on the reference rows.
    """
    tables = {name: table.without_rare() for name, table in tabulator.tables(rows.before_holdout).items()}
    plain = [name for name, factor in tabulator.factors.items() if factor.input.kind in ("category", "time")]
    numbers = [factor.input.encoded_name for factor in tabulator.factors.values() if factor.input.kind == "number"]
    lists = [name for name, factor in tabulator.factors.items() if factor.input.kind == "list"]
    base_score = np.log(tabulator.totals(rows.before_holdout).rate)

    def matrix(shard: Shard) -> Floats:
        columns: list[np.ndarray] = [
            tables[name].indices_of(tabulator.levels((name,), shard).values) + 1 for name in plain
        ]
        columns += [shard.columns[key].to_numpy() for key in numbers]
        for name in lists:
            items, table = tabulator.levels((name,), shard), tables[name]
            for item in table.levels[np.argsort(-table.rows)[:_MAX_LIST_ITEMS]]:
                columns.append(np.add.reduceat(items.values == item, items.bounds()[:-1]))
        return np.array(columns or [np.zeros(shard.stored_rows)], np.float32).T

    def dataset(shards: Sequence[Shard], reference: lightgbm.Dataset | None = None) -> lightgbm.Dataset:
        labels, offsets, counts = (
            np.concatenate([getattr(shard, name) for shard in shards]) for name in ("labels", "offsets", "counts")
        )
        data, categorical = np.vstack([matrix(shard) for shard in shards]), list(range(len(plain)))
        return lightgbm.Dataset(
            data, labels, reference, counts, init_score=base_score + offsets, categorical_feature=categorical
        )

    stored_share = sum(shard.stored_rows for shard in rows.fit) / sum(map(len, rows.fit))
    scaled = {name: ceil(stored_share * value) for name, value in _ROW_COUNT_SETTINGS.items()}
    settings, fit_rows = _SETTINGS | scaled | {"num_threads": thread_count()}, dataset(rows.fit)
    stopping = lightgbm.early_stopping(_PATIENCE, verbose=False)
    trees = lightgbm.train(settings, fit_rows, _MAX_TREES, [dataset(rows.reference, fit_rows)], callbacks=[stopping])
    booster = lightgbm.train(settings, dataset(rows.before_holdout), max(trees.best_iteration, 1))
    return lambda shard: base_score + np.asarray(booster.predict(matrix(shard), raw_score=True, num_threads=1))
