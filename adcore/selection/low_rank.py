"""Trying a low-rank term for a pair, in place of the conjunctions that may be standing in for one."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from adcore.features.levels import Feature
from adcore.fitting.design import Block
from adcore.fitting.fit import Fit
from adcore.fitting.hierarchies import determination_test
from adcore.fitting.low_rank import FittedTerm, fit_with_terms, set_fixed_terms
from adcore.model.low_rank import LowRankTerm
from adcore.rows.map_reduce import Shards
from adcore.selection.pair_screening import screen_pairs
from adcore.selection.trial import MIN_SELECTION_SCORE, FrozenScores, add_features

_MIN_ROUNDS, _MAX_ROUNDS = 2, 6
"""The rounds of a term's trial. More cost time; fewer give up on structure that is slow to show."""
_MIN_ROUND_SHARE = 0.05
"""The share of a term's gain so far that a round must add for another to follow. Lower costs rounds."""


def stand_ins(pairs: Sequence[Feature], model: Fit, required: Collection[Feature] = ()) -> list[list[Feature]]:
    """Return for each pair the conjunctions of its two columns, or of finer or coarser ones, unless required."""

    def are_related(first: str, second: str) -> bool:
        return first == second or determines((first,), (second,)) or determines((second,), (first,))

    def stands_in(pair: Feature, conjunction: Feature) -> bool:
        return any(all(map(are_related, pair, members)) for members in (conjunction, conjunction[::-1]))

    determines = determination_test(model.objective.layout.design, sorted({(n,) for f in model.l2 for n in f}))
    conjunctions = [feature for feature in model.l2 if len(feature) == 2 and feature not in required]
    return [[each for each in conjunctions if stands_in(pair, each)] for pair in pairs]


def score_pairs(pairs: Sequence[Feature], model: Fit, frozen: FrozenScores) -> dict[Feature, float]:
    """Return each pair's screening score, as the better of those with and without its stand-ins in the fit rows.

    Where pairs of levels repeat, a conjunction learns them by heart and leaves no residual. It stays in the reference
    rows, so that only what it can't do counts.
    """
    scores = screen_pairs(pairs, frozen)
    if hidden := {pair: found for pair, found in zip(pairs, stand_ins(pairs, model), strict=True) if found}:
        uncovered = add_features(frozen.fitted, model.weights, sorted(set().union(*hidden.values())), sign=-1)
        again = screen_pairs(list(hidden), replace(frozen, fitted=uncovered))
        scores |= {pair: max(scores[pair], score) for pair, score in again.items()}
    return scores


def fit_new_term(
    term: FittedTerm, model: Fit, reference: Shards[Block], others: Sequence[LowRankTerm]
) -> tuple[Fit, FittedTerm]:
    """Fit a term for as many rounds as gain on the reference rows, whose fixed scores get it and the others."""
    design = model.objective.layout.design
    first = last = FrozenScores.of(model, reference).reference_loss
    for rounds in range(1, _MAX_ROUNDS + 1):
        model, [term] = fit_with_terms(design, model.l2, model.weights, [term], others)
        set_fixed_terms(reference, [*others, term.served])
        before, last = last, FrozenScores.of(model, reference).reference_loss
        if rounds >= _MIN_ROUNDS and not before - last >= max(
            _MIN_ROUND_SHARE * (first - last), MIN_SELECTION_SCORE / 3
        ):
            break
    return model, term
