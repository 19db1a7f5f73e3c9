"""Forward selection: start from the factors, add the best conjunctions until the rest look like noise, then prune.

Where the rules allow them, low-rank terms are tried before the pruning.
"""

import logging
from collections.abc import Collection, Sequence
from math import inf

from adcore.features.factors import Factor
from adcore.features.levels import Feature, feature_name
from adcore.fitting.design import Block, Design
from adcore.fitting.fit import COARSE_TOLERANCE, Fit, fit, initial_l2
from adcore.fitting.low_rank import FittedTerm, set_fixed_terms
from adcore.model.low_rank import term_name
from adcore.rows.map_reduce import Shards
from adcore.selection.candidates import SelectionRules, candidate_conjunctions, has_recurring_levels
from adcore.selection.low_rank import fit_new_term, score_pairs, stand_ins
from adcore.selection.pair_screening import candidate_pairs
from adcore.selection.pruning import are_supported, is_needed, overlapping_conjunctions, useless_features
from adcore.selection.rounds import Round, rescreen, score_threshold, select_winners
from adcore.selection.screening import ScreeningResult
from adcore.selection.trial import MIN_SELECTION_SCORE, FrozenScores

logger = logging.getLogger(__name__)

_MAX_TERMS = 3
"""The most low-rank terms. Each costs time in every fit and every bid; fewer leave some gain unused."""


class Selection:
    """A feature selection in progress: the current `fit`, the `rounds` won so far, and the features dropped."""

    def __init__(self, design: Design, reference: Shards[Block], rules: SelectionRules, fixed_l2: float | None) -> None:
        self._design, self._reference, self._rules, self._fixed_l2 = design, reference, rules, fixed_l2
        self.rounds: list[Round] = []
        self.dropped: dict[str, str] = {}
        """The reason why each feature was left out, by the feature's name."""
        self._before_trial: Collection[Feature] = ()
        """The features of the fit to which a failed trial of a term goes back, whose columns must stay."""
        self.terms: list[FittedTerm] = []
        self.term_gains: dict[str, float] = {}
        """The nats that each low-rank term gained on the reference rows, by the term's name."""

    def start(self, factors: Sequence[Factor]) -> list[Factor]:
        """Fit the first model, on the required features and the factors whose levels recur. Return those factors."""
        columns = self._design.columns([(factor.name,) for factor in factors])
        sizes = {factor.name: len(column.slots) for factor, column in zip(factors, columns, strict=True)}
        # A column with a past recurs, though perhaps not on a reference day that follows an outage or a re-coding.
        recurring = {name for name in (*self._rules.past, *self._rules.past.values()) if sizes[name] > 1}
        recurring |= {name for name in sizes if has_recurring_levels(self._design, self._reference, name)}
        usable = [factor for factor in factors if recurring >= {factor.name, *self._rules.folded_into((factor.name,))}]
        initial = [*((factor.name,) for factor in usable), *self._rules.required]
        initial += filter(None, map(self._rules.folded_into, self._rules.required))
        for name, size in sizes.items():
            if (name,) not in initial:
                self.dropped[name] = "constant" if size == 1 else "its values never recur"
        l2 = dict.fromkeys(initial, self._fixed_l2) if self._fixed_l2 else initial_l2(self._design, initial)
        self.fit = self._refit(l2, start=None, l2_rounds=2)
        return usable

    def confirm_past(self) -> None:
        """Drop all the features of the levels' past, unless the model is better with them."""
        if past := [feature for feature in self.fit.l2 if feature[0] in self._rules.past]:
            without = self._refit_without(past, 0)
            if not are_supported(past, self.fit, without, self._reference):
                self.fit = without
                self.dropped |= dict.fromkeys(map(feature_name, past), "gains nothing on the reference rows")

    def grow(self, factors: Sequence[Factor], only: Collection[Feature] = ()) -> None:
        """Add conjunctions of these factors, refitting after each batch, until none wins or the limit is reached.

        If `only` names some conjunctions, no others are tried.
        """
        design = self._design
        lengths = design.levels_per_row([(factor.name,) for factor in factors if factor.conjoinable])
        levels_per_row = {name: length for (name,), length in lengths.items()}
        screened: dict[Feature, ScreeningResult] = {}
        while (room := self._rules.max_conjunctions - len(self.rounds)) > 0:
            model, winners = self.fit, {}
            frozen = FrozenScores.of(model, self._reference)
            candidates = candidate_conjunctions(levels_per_row, model.l2, self._rules)
            screened = rescreen(frozen, [each for each in candidates if not only or each in only], screened)
            for round_, l2 in select_winners(frozen, screened, room):
                logger.info("selected %s: %.1f nats in its favour", feature_name(round_.winner), round_.gain)
                self.rounds.append(round_)
                winners[round_.winner] = self._fixed_l2 or l2
            if not winners:
                break
            self.fit = self._refit(model.l2 | winners, model, 1)

    def add_terms(self, factors: Sequence[Factor]) -> None:
        """Try the low-rank terms that are to be kept, and then that of the best screened pair until one fails."""
        pairs = candidate_pairs(self.fit, factors, self._rules)
        threshold = max(score_threshold(max(len(pairs), 1)), MIN_SELECTION_SCORE)
        for pair in filter(pairs.__contains__, self._rules.keep_terms):
            pairs.remove(pair)
            self._try_term(pair, factors, -inf)
        while pairs and len(self.terms) < _MAX_TERMS:
            frozen = FrozenScores.of(self.fit, self._reference)
            scores = score_pairs(pairs, self.fit, frozen)
            pairs.remove(best := max(pairs, key=scores.__getitem__))
            # The fits are rough, so a smaller gain may be just that of a few more steps.
            needed = max(threshold, COARSE_TOLERANCE * frozen.reference_loss)
            if scores[best] <= threshold or not self._try_term(best, factors, needed):
                break

    def _try_term(self, pair: Feature, factors: Sequence[Factor], needed: float) -> bool:
        """Add a term for a pair if it gains the nats `needed` on the reference rows, and return whether it did.

        The conjunctions that stood in for it go, and may come back on top of it.
        """
        earlier, rounds, others = self.fit, self.rounds, [term.served for term in self.terms]
        self._before_trial = list(earlier.l2)
        loss = FrozenScores.of(earlier, self._reference).reference_loss
        [replaced] = stand_ins([pair], earlier, self._rules.required)
        model = self._refit_without(replaced, 0) if replaced else earlier
        self.fit, term = fit_new_term(FittedTerm.cold(self._design, pair), model, self._reference, others)
        self.rounds = [each for each in rounds if each.winner not in replaced]
        if replaced:
            self.grow(factors, only=replaced)
        if (gain := loss - FrozenScores.of(self.fit, self._reference).reference_loss) > needed:
            logger.info("selected %s: %.1f nats in its favour", name := term_name(pair), gain)
            self.terms.append(term)
            self.term_gains[name] = round(gain, 1)
            gone = (feature for feature in replaced if feature not in self.fit.l2)
            self.dropped |= dict.fromkeys(map(feature_name, gone), f"{name} does its work")
        else:
            for blocks in (self._design.blocks, self._reference):
                set_fixed_terms(blocks, others)
            self.fit, self.rounds = earlier, rounds
        self._before_trial = ()
        return gain > needed

    def prune(self) -> None:
        """Drop the conjunctions that an overlapping one makes redundant, and then the features that gain nothing."""
        design, reference = self._design, self._reference
        required = [*self._rules.required, *((name,) for term in self.terms for name in term.pair)]
        for feature in overlapping_conjunctions(design, self.fit.l2, required):
            if feature in overlapping_conjunctions(
                design, self.fit.l2, required
            ):  # the other one may have gone meanwhile
                without = self._refit_without([feature], 1)
                if not is_needed(feature, self.fit, without, reference):
                    self.fit = without
                    self.dropped[feature_name(feature)] = "another conjunction does its work"
        unused = useless_features(self.fit, reference, required)
        needed = {self._rules.folded_into(feature) for feature in self.fit.l2 if feature not in unused}
        if unused := [feature for feature in unused if feature not in needed]:
            self.dropped |= dict.fromkeys(map(feature_name, unused), "gains nothing on the reference rows")
            self.fit = self._refit_without(unused, 0)

    def _refit_without(self, features: Sequence[Feature], l2_rounds: int) -> Fit:
        """Return a refit of the current model without these features."""
        return self._refit({f: l2 for f, l2 in self.fit.l2.items() if f not in features}, self.fit, l2_rounds)

    def _refit(self, l2: dict[Feature, float], start: Fit | None, l2_rounds: int) -> Fit:
        """Fit the features of `l2` to a coarse tolerance, from the weights of `start`, freeing unused columns first."""
        self._design.keep_only([*l2, *(start.l2 if start else ()), *self._before_trial])
        weights = start.weights if start else None
        return fit(self._design, l2, weights, tolerance=COARSE_TOLERANCE, l2_rounds=0 if self._fixed_l2 else l2_rounds)


def select(
    design: Design,
    reference: Shards[Block],
    factors: Sequence[Factor],
    rules: SelectionRules,
    fixed_l2: float | None = None,
) -> Selection:
    """Choose the model's features, fitting on the design's rows and validating on the reference rows."""
    selection = Selection(design, reference, rules, fixed_l2)
    usable = selection.start(factors)
    selection.confirm_past()
    selection.grow(usable)
    if rules.low_rank:
        selection.add_terms([factor for factor in factors if (factor.name,) in selection.fit.l2])
    selection.prune()
    return selection
