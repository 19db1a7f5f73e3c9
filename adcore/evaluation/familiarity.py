"""What new and rare levels are worth to a model, and how well it is calibrated on them."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from adcore.compiled import Floats
from adcore.evaluation.predictions import PredictedRows, Predictions
from adcore.fitting.folding import Folding
from adcore.fitting.level_tables import encoded_column
from adcore.fitting.past import AGE_OF_STATE, AGES, SHARE_OF_STATE, SHARES, UNSEEN
from adcore.store.provenance import LevelGroupMetrics

_GROUPS = {
    "new": np.equal(AGE_OF_STATE, AGES.index("unseen")),
    "1 day old": np.equal(AGE_OF_STATE, AGES.index("1")),
    "2 days old": np.equal(AGE_OF_STATE, AGES.index("2")),
    "older": np.isin(AGE_OF_STATE, [AGES.index("3 or more"), AGES.index("unknown")]),
    "rare": np.greater_equal(SHARE_OF_STATE, SHARES.index("4^-6")),
    "common": np.equal(SHARE_OF_STATE, SHARES.index("4^-3")),
}
"""The states in each group of levels. A rare level has under 1 in 4,096 of the rows, and a common one 1 in 256."""


def level_groups(predictions: Predictions, name: str, folding: Folding) -> Iterator[LevelGroupMetrics]:
    """Yield each group of levels that the rows have, for each column whose past is folded into the named model."""

    def sum_by_state(piece: PredictedRows) -> Floats:
        shard, weights = piece.shard, piece.shard.weights
        terms = weights, weights * shard.labels, weights * expit(piece.scores[name])
        states = (table.lookup(encoded_column(shard, column), bits, UNSEEN) for column, table in tables.items())
        return np.array([[np.bincount(of_rows, term, len(AGE_OF_STATE)) for term in terms] for of_rows in states])

    tables = {column: folding.history.states_on(column, folding.day) for column in folding.history.columns}
    bits = folding.history.bits
    for column, totals in zip(tables, predictions.sum(sum_by_state) if tables else [], strict=True):
        effects = folding.state_effects[column].astype(float)
        effects[UNSEEN] = folding.unseen_effect(column)
        effects -= np.average(effects, weights=totals[0])
        for levels, states in _GROUPS.items():
            traffic, positives, predicted = totals[:, states].sum(axis=1).tolist()
            if traffic:
                yield LevelGroupMetrics(
                    column=column,
                    levels=levels,
                    share=traffic / totals[0].sum(),
                    odds=np.exp(totals[0, states] @ effects[states] / traffic),
                    positives=round(positives),
                    predicted_over_observed=predicted / positives if positives else None,
                )
