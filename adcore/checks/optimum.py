"""The gate's test that an hourly update is the best fit to its new rows.

An hour's labels are too few to show a broken trainer, which can then move bids a little each hour. But at the optimum
each weight's residuals Σ(y − p) balance its prior's pull q (w − m), whatever the labels' luck. Both are worked out here
by the code that scores requests, and not by the solver's. The gap is measured by what one more Newton step would gain.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from adcore.compiled import Floats
from adcore.evaluation.metrics import row_losses
from adcore.evaluation.predictions import PredictedRows, model_predictor, predict
from adcore.fitting.fit import FINE_TOLERANCE
from adcore.model.model import Model
from adcore.model.posterior import Posterior
from adcore.rows.shard import Rows
from adcore.store.findings import Finding

_MAX_SHARE_OF_LOSS = 10 * FINE_TOLERANCE
"""The share of the rows' loss that one more step may gain. Lower trips on the solver's own; higher hides faults."""
_ROUNDING_NATS = 0.001
"""What one more step may gain besides. Less trips on rounding where the rows are few; more hides their faults."""


def check_optimum(model: Model, rows: Rows, prior: Posterior, posterior: Posterior) -> Iterator[Finding]:
    """Yield a finding unless the model, whose weights are the posterior's, is the optimum for these rows and prior."""
    weights = model.weights

    def add(piece: PredictedRows, sums: Floats) -> None:
        shard, scores = piece.shard, piece.scores[""] + piece.shard.offsets
        residuals = (shard.counts * (shard.labels - expit(scores))).astype(np.float32)
        sums[-2:] += residuals.sum(), shard.counts @ row_losses(scores, shard.labels)
        for levels in model.levels(shard.columns):
            np.add.at(sums, weights.slots_of(levels).values, levels.repeat_per_value(residuals))

    # After the slots come the intercept and the loss.
    scored = predict(rows, {"": model_predictor(model)})
    sums = scored.accumulate(add, lambda: np.zeros((1 << weights.bits) + 2, np.float32))
    places = prior.indices_of(weights.slots)
    steps = np.append(weights.values - prior.weights.at(weights.slots), weights.intercept - prior.weights.intercept)
    before = np.append(np.where(places >= 0, prior.precision[places], posterior.prior), prior.intercept_precision)
    gaps = np.append(sums[weights.slots], sums[-2]) - before * steps
    remaining = float(np.sum(gaps**2 / np.append(posterior.precision, posterior.intercept_precision))) / 2
    if not remaining <= (limit := _MAX_SHARE_OF_LOSS * sums[-1] + _ROUNDING_NATS):
        evidence = f"the update isn't the best fit to its rows: {remaining:.3g} nats are left; the limit is {limit:.3g}"
        yield Finding(check="optimum", evidence=evidence)
