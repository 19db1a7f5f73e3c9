"""Forward selection: add the conjunctions that have the most support, until it is that of noise."""

import logging
from collections.abc import Sequence

from adcore.features.factors import Factor
from adcore.features.levels import Feature, feature_name
from adcore.fitting.design import Block, Design
from adcore.fitting.fit import COARSE_TOLERANCE, Fit, fit, initial_l2
from adcore.rows.map_reduce import Shards
from adcore.selection.candidates import SelectionRules, candidate_conjunctions, has_recurring_levels
from adcore.selection.pruning import is_needed, overlapping_conjunctions, useless_features
from adcore.selection.rounds import Round, rescreen, select_winners
from adcore.selection.screening import ScreeningResult
from adcore.selection.trial import FrozenScores

logger = logging.getLogger(__name__)


class Selection:
    """The model so far, and the record of how it came about."""

    def __init__(self, design: Design, reference: Shards[Block], rules: SelectionRules, fixed_l2: float | None) -> None:
        self._design, self._reference, self._rules, self._fixed_l2 = design, reference, rules, fixed_l2
        self.rounds: list[Round] = []
        self.dropped: dict[str, str] = {}
        """Each feature that was left out, and why."""

    def start(self, factors: Sequence[Factor]) -> list[Factor]:
        """Fit the factors that can say anything about another day, and return them."""
        columns = self._design.columns([(factor.name,) for factor in factors])
        sizes = {factor.name: len(column.slots) for factor, column in zip(factors, columns, strict=True)}
        usable = [factor for factor in factors if has_recurring_levels(self._design, self._reference, factor.name)]
        first = [*((factor.name,) for factor in usable), *self._rules.required]
        for name, size in sizes.items():
            if (name,) not in first:
                self.dropped[name] = "constant" if size == 1 else "its values never recur"
        l2 = dict.fromkeys(first, self._fixed_l2) if self._fixed_l2 else initial_l2(self._design, first)
        self.fit = self._refit(l2, None, 2)
        return usable

    def grow(self, factors: Sequence[Factor]) -> None:
        design = self._design
        lengths = design.levels_per_row([(factor.name,) for factor in factors if factor.conjoinable])
        members = {name: length for (name,), length in lengths.items()}
        estimates: dict[Feature, ScreeningResult] = {}
        while (room := self._rules.max_conjunctions - len(self.rounds)) > 0:
            model, won = self.fit, {}
            frozen = FrozenScores.of(model, self._reference)
            estimates = rescreen(frozen, candidate_conjunctions(members, model.l2, self._rules), estimates)
            for round_, l2 in select_winners(frozen, estimates, room):
                logger.info("selected %s: %.1f nats in its favour", feature_name(round_.winner), round_.gain)
                self.rounds.append(round_)
                won[round_.winner] = self._fixed_l2 or l2
            if not won:
                break
            self.fit = self._refit(model.l2 | won, model, 1)

    def prune(self) -> None:
        design, reference, kept = self._design, self._reference, self._rules.required
        for feature in overlapping_conjunctions(design, self.fit.l2, kept):
            if feature in overlapping_conjunctions(design, self.fit.l2, kept):  # the other one may have gone meanwhile
                without = self._without([feature], 1)
                if not is_needed(feature, self.fit, without, reference):
                    self.fit = without
                    self.dropped[feature_name(feature)] = "another conjunction does its work"
        if unused := useless_features(self.fit, reference, kept):
            self.dropped |= dict.fromkeys(map(feature_name, unused), "gains nothing on the reference rows")
            self.fit = self._without(unused, 0)

    def _without(self, features: Sequence[Feature], l2_rounds: int) -> Fit:
        return self._refit({f: l2 for f, l2 in self.fit.l2.items() if f not in features}, self.fit, l2_rounds)

    def _refit(self, l2: dict[Feature, float], start: Fit | None, l2_rounds: int) -> Fit:
        self._design.keep_only([*l2, *(start.l2 if start else ())])
        weights = start.weights if start else None
        return fit(self._design, l2, weights, tolerance=COARSE_TOLERANCE, l2_rounds=0 if self._fixed_l2 else l2_rounds)


def select(
    design: Design,
    reference: Shards[Block],
    factors: Sequence[Factor],
    rules: SelectionRules,
    fixed_l2: float | None = None,
) -> Selection:
    selection = Selection(design, reference, rules, fixed_l2)
    selection.grow(selection.start(factors))
    selection.prune()
    return selection
