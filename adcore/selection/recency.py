"""Choosing the recency discount: how much less each older day counts in the fit."""

from adcore.fitting.design import Block
from adcore.fitting.fit import COARSE_TOLERANCE, Fit, fit
from adcore.rows.map_reduce import Shards
from adcore.selection.trial import MIN_SELECTION_SCORE, FrozenScores

_DISCOUNTS = (0.93, 0.85, 0.72, 0.55)
"""The discounts to try, mildest first. Each costs a fit; fewer would match the rate of change less well."""


def choose_discount(model: Fit, reference: Shards[Block]) -> float:
    """Return the weight of a day relative to the next that gives the lowest loss on the reference rows.

    It is 1, so that all days count alike, unless a discount gains clearly.
    """
    design = model.objective.layout.design
    losses = {1.0: FrozenScores.of(model, reference).reference_loss}
    for discount in _DISCOUNTS if len(set(design.blocks.sum(lambda block: [block.day]))) > 1 else ():
        design.set_day_weights(discount)
        model = fit(design, model.l2, model.weights, tolerance=COARSE_TOLERANCE)
        if (loss := FrozenScores.of(model, reference).reference_loss) >= min(losses.values()):
            break
        losses[discount] = loss
    design.set_day_weights(1)
    best = min(losses, key=losses.__getitem__)
    # The fits are rough, so a smaller gain may be just that of a few more steps.
    return best if losses[1.0] - losses[best] > max(MIN_SELECTION_SCORE, COARSE_TOLERANCE * losses[best]) else 1.0
