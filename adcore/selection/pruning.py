"""Finding the features that don't earn their place."""

from collections.abc import Collection

from adcore.features.levels import Feature
from adcore.fitting.design import Block, Design
from adcore.fitting.fit import Fit
from adcore.fitting.nesting import covering, nestings
from adcore.fitting.objective import total_loss
from adcore.rows.sums import Shards
from adcore.selection.rounds import confirmed
from adcore.selection.screen import screen
from adcore.selection.support import EARNS_ITS_PLACE, REFUTED
from adcore.selection.trial import Frozen, shifted


def overlapping(design: Design, features: Collection[Feature], kept: Collection[Feature]) -> list[Feature]:
    """The conjunctions that refine another, or that another refines, latest first.

    Two such share their weight, so only a refit shows whether one would do.
    """
    covers = covering(design, list(features))
    conjunctions = [feature for feature in features if len(feature) > 1]
    return [
        feature
        for feature in reversed(conjunctions)
        if feature not in kept and any(covers(feature, other) or covers(other, feature) for other in conjunctions)
    ]


def is_missed(conjunction: Feature, model: Fit, without: Fit, reference: Shards[Block]) -> bool:
    """By the reference rows, or by its support when it is tried again on top of the rest."""
    frozen = Frozen.of(without, reference)
    if frozen.reference_loss - Frozen.of(model, reference).reference_loss >= EARNS_ITS_PLACE:
        return True
    return confirmed(frozen, screen([conjunction], frozen)[0]).support >= EARNS_ITS_PLACE


def idle(model: Fit, reference: Shards[Block], kept: Collection[Feature]) -> list[Feature]:
    """The features that neither the fit rows nor the reference rows would miss, or that the latter refute."""
    rows, evidence = Frozen.of(model, reference).reference, model.evidence()
    factors = [feature for feature in model.l2 if len(feature) == 1]
    # The fit rows understate a factor whose parent has taken its weight, so they get no say against one.
    for child, _ in nestings(model.objective.layout.design, factors):
        evidence[child] = max(evidence[child], EARNS_ITS_PLACE)
    loss, unused = total_loss(rows), []
    for feature in sorted(evidence.keys() - kept, key=lambda feature: (evidence[feature], feature)):
        needed = -max(evidence[feature], 0)
        if len(feature) > 1 or evidence[feature] <= EARNS_ITS_PLACE:
            without = shifted(rows, model.weights, [feature], sign=-1)
            if (loss_without := total_loss(without)) - loss < (max(needed, REFUTED) if len(feature) > 1 else needed):
                rows, loss = without, loss_without
                unused.append(feature)
    return unused
