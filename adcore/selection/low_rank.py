"""Trying a low-rank term for a pair, in place of the conjunctions that may be standing in for one."""

from collections.abc import Collection, Sequence

from adcore.features.levels import Feature
from adcore.fitting.design import Block
from adcore.fitting.fit import Fit
from adcore.fitting.hierarchies import determination_test
from adcore.fitting.low_rank import FittedTerm, fit_with_terms, set_fixed_terms
from adcore.model.low_rank import LowRankTerm
from adcore.rows.map_reduce import Shards
from adcore.selection.trial import MIN_SELECTION_SCORE, FrozenScores

_MAX_ROUNDS = 6
"""The most rounds of a term's trial. More cost time; fewer give up on structure that is slow to show."""
_MIN_ROUND_SHARE = 0.05
"""The share of a term's gain so far that a round must add for another to follow. Lower costs rounds."""


def stand_ins(pair: Feature, model: Fit, required: Collection[Feature]) -> list[Feature]:
    """Return the selected conjunctions of a pair's two columns, or of finer or coarser ones."""

    def are_related(first: str, second: str) -> bool:
        return first == second or determines((first,), (second,)) or determines((second,), (first,))

    determines = determination_test(model.objective.layout.design, sorted({(n,) for f in model.l2 for n in f}))
    return [
        feature
        for feature in model.l2
        if len(feature) == 2
        and feature not in required
        and any(all(map(are_related, pair, members)) for members in (feature, feature[::-1]))
    ]


def fit_new_term(
    term: FittedTerm, model: Fit, reference: Shards[Block], others: Sequence[LowRankTerm]
) -> tuple[Fit, FittedTerm]:
    """Fit a term for as many rounds as gain on the reference rows, whose fixed scores get it and the others."""
    design = model.objective.layout.design
    first = last = FrozenScores.of(model, reference).reference_loss
    for _ in range(_MAX_ROUNDS):
        model, [term] = fit_with_terms(design, model.l2, model.weights, [term], others)
        set_fixed_terms(reference, [*others, term.served])
        before, last = last, FrozenScores.of(model, reference).reference_loss
        if not before - last >= max(_MIN_ROUND_SHARE * (first - last), MIN_SELECTION_SCORE / 3):
            break
    return model, term
