"""Finding the selected features that the model can do without."""

from collections.abc import Collection

import numpy as np

from adcore.features.levels import Feature
from adcore.fitting.design import Block, Design
from adcore.fitting.fit import Fit
from adcore.fitting.hierarchies import child_parent_pairs, determination_test
from adcore.fitting.objective import total_loss
from adcore.rows.map_reduce import Shards
from adcore.selection.rounds import confirm
from adcore.selection.screening import screen
from adcore.selection.trial import MIN_REFERENCE_GAIN, MIN_SELECTION_SCORE, FrozenScores, add_features


def overlapping_conjunctions(
    design: Design, features: Collection[Feature], required: Collection[Feature]
) -> list[Feature]:
    """Return the conjunctions, latest first, that determine another or that another determines, unless required.

    Two such conjunctions share their weight, so only a refit shows whether one would do.
    """
    determines = determination_test(design, list(features))
    conjunctions = [feature for feature in features if len(feature) > 1]
    return [
        feature
        for feature in reversed(conjunctions)
        if feature not in required
        and any(determines(feature, other) or determines(other, feature) for other in conjunctions)
    ]


def is_needed(conjunction: Feature, model: Fit, without: Fit, reference: Shards[Block]) -> bool:
    """Return whether a conjunction should stay, given fits with it (`model`) and `without` it.

    It stays if the reference loss is clearly worse without it, or if it still has a high enough selection score when it
    is tried again on top of the other features.
    """
    frozen = FrozenScores.of(without, reference)
    if frozen.reference_loss - FrozenScores.of(model, reference).reference_loss >= MIN_SELECTION_SCORE:
        return True
    return confirm(frozen, screen([conjunction], frozen)[0]).selection_score >= MIN_SELECTION_SCORE


def are_supported(features: Collection[Feature], model: Fit, without: Fit, reference: Shards[Block]) -> bool:
    """Return whether a group of overlapping features should stay, given fits with them (`model`) and `without` them.

    Their evidence is what they gain on the fit rows, less half a nat for each effective weight, which chance would
    give. It is added to their reference gain: in full if it is against them, and otherwise as one day's worth.
    """
    information, tables = model.objective.information(), model.objective.layout.tables
    weights = sum(float(np.sum((h := information[tables[feature]]) / (h + model.l2[feature]))) for feature in features)
    evidence = without.penalised_loss() - model.penalised_loss() - weights / 2
    before, after = FrozenScores.of(without, reference), FrozenScores.of(model, reference)
    gain = before.reference_loss - after.reference_loss
    return gain + min(evidence, evidence / after.selection_scorer.ratio) >= MIN_REFERENCE_GAIN


def useless_features(model: Fit, reference: Shards[Block], required: Collection[Feature]) -> list[Feature]:
    """Return the features that neither the fit rows nor the reference rows would miss, or that the latter refute.

    Features in `required` are never returned.
    """
    rows, evidence = FrozenScores.of(model, reference).reference, model.evidence()
    factors = [feature for feature in model.l2 if len(feature) == 1]
    # The fit rows understate a factor whose parent has taken its weight, so their evidence can't count against it.
    for child, _ in child_parent_pairs(model.objective.layout.design, factors):
        evidence[child] = max(evidence[child], MIN_SELECTION_SCORE)
    loss, unused = total_loss(rows), []
    for feature in sorted(evidence.keys() - required, key=lambda feature: (evidence[feature], feature)):
        min_gain = -max(evidence[feature], 0)
        if len(feature) > 1 or evidence[feature] <= MIN_SELECTION_SCORE:
            without = add_features(rows, model.weights, [feature], sign=-1)
            if (loss_without := total_loss(without)) - loss < (
                max(min_gain, MIN_REFERENCE_GAIN) if len(feature) > 1 else min_gain
            ):
                rows, loss = without, loss_without
                unused.append(feature)
    return unused
