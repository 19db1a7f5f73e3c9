"""Whether older days should count for less."""

from adcore.fitting.design import Block
from adcore.fitting.fit import COARSE_TOLERANCE, Fit, fit
from adcore.rows.map_reduce import Shards
from adcore.selection.trial import MIN_SELECTION_SCORE, FrozenScores

_DISCOUNTS = (0.93, 0.85, 0.72, 0.55)


def choose_discount(model: Fit, reference: Shards[Block]) -> float:
    """The weight of a day against the next. It is 1 unless the reference rows clearly gain from less."""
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
