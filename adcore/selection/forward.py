"""Forward selection: add the conjunctions that gain most on the reference rows, until the gains are noise."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from math import log

from adcore.features.factors import Factor
from adcore.features.levels import Feature, feature_name
from adcore.model.design import Block, Design
from adcore.model.fit import FIRST_L2, ROUGH, Fit, fit
from adcore.rows.sums import Shards
from adcore.selection.candidates import Rules, candidates, recurs
from adcore.selection.pruning import EARNS_ITS_PLACE, idle, overlapping, reference_loss
from adcore.selection.screen import L2_GRID, Estimate, screen
from adcore.selection.trial import Frozen, scored

logger = logging.getLogger(__name__)

_FALSE_DISCOVERY = 0.05
_RUNNERS_UP = 3
_WORTH_RETRYING = 2.0
_SHORTLIST = 60
_RIVALS, _CLOSE = 3, 0.9
_MISSES_IN_A_ROW = 4


@dataclass(frozen=True)
class Round:
    winner: Feature
    gain: float
    """In nats on the reference rows, beyond what its members gain alone."""
    needed: float
    runners_up: dict[str, float]


@dataclass
class Selection:
    fit: Fit
    rounds: list[Round] = field(default_factory=list)
    dropped: dict[str, str] = field(default_factory=dict)
    """Each feature that was left out, and why."""


def select(
    design: Design, reference: Shards[Block], factors: Sequence[Factor], rules: Rules, fixed_l2: float | None = None
) -> Selection:
    def refit(l2: dict[Feature, float], start: Fit | None, rounds: int) -> Fit:
        design.keep_only([*l2, *(start.l2 if start else ())])
        weights = start.weights if start else None
        return fit(design, l2, weights, tolerance=ROUGH, l2_rounds=0 if fixed_l2 else rounds)

    usable = [factor for factor in factors if recurs(design, reference, factor.name)]
    sizes = {factor.name: len(design.column((factor.name,)).slots) for factor in factors}
    first = dict.fromkeys([*((factor.name,) for factor in usable), *rules.kept], fixed_l2 or FIRST_L2)
    selection = Selection(refit(first, None, 2))
    for factor in factors:
        if (factor.name,) not in first:
            selection.dropped[factor.name] = "constant" if sizes[factor.name] == 1 else "its values never recur"

    members = [factor.name for factor in usable if factor.conjoinable]
    estimates: dict[Feature, Estimate] = {}
    while (room := rules.max_conjunctions - len(selection.rounds)) > 0:
        model, won = selection.fit, {}
        frozen = Frozen(design, model.rows, scored(reference, model.weights, model.l2))
        estimates = _rescreened(frozen, candidates(members, model.l2, rules), estimates, sizes)
        for round_, l2 in _winners(frozen, estimates, list(model.l2), sizes, room):
            logger.info("selected %s: %.1f nats on the reference rows", feature_name(round_.winner), round_.gain)
            selection.rounds.append(round_)
            won[round_.winner] = fixed_l2 or l2
        if not won:
            break
        selection.fit = refit(model.l2 | won, model, 1)

    for feature in overlapping(design, selection.fit.l2, rules.kept):
        if feature in overlapping(design, selection.fit.l2, rules.kept):
            without = refit({f: l2 for f, l2 in selection.fit.l2.items() if f != feature}, selection.fit, 1)
            if reference_loss(without, reference) - reference_loss(selection.fit, reference) < EARNS_ITS_PLACE:
                selection.fit = without
                selection.dropped[feature_name(feature)] = "another conjunction does its work"

    if unused := idle(selection.fit, reference, rules.kept):
        selection.dropped |= {feature_name(feature): "gains nothing on the reference rows" for feature in unused}
        selection.fit = refit({f: l2 for f, l2 in selection.fit.l2.items() if f not in unused}, selection.fit, 0)
    return selection


def _rescreened(
    frozen: Frozen, features: list[Feature], earlier: Mapping[Feature, Estimate], sizes: Mapping[str, int]
) -> dict[Feature, Estimate]:
    """A candidate that showed nothing before isn't tried again: other features only take gains away."""
    open_ = [feature for feature in features if feature not in earlier or earlier[feature].gain > _WORTH_RETRYING]
    fresh = {each.feature: each for each in screen(open_, sizes, frozen.fitted, frozen.reference)}
    return {feature: fresh.get(feature) or earlier[feature] for feature in features}


def _winners(
    frozen: Frozen, estimates: dict[Feature, Estimate], chosen: list[Feature], sizes: Mapping[str, int], room: int
) -> Iterator[tuple[Round, float]]:
    """Confirm the best candidates one by one, each on top of those before it. Yields each with its λ."""

    def promising(among: Iterable[Estimate]) -> list[Estimate]:
        hopeful = (each for each in among if each.gain > needed[each.feature] / 2)
        return sorted(hopeful, key=lambda each: -each.gain)[:_SHORTLIST]

    needed = _needed_gains(estimates.values())
    queue, misses = promising(estimates.values()), 0
    while queue and room and misses < _MISSES_IN_A_ROW:
        rivals = [each for each in queue[:_RIVALS] if each.gain >= _CLOSE * queue[0].gain]
        trials = ((each, frozen.with_feature(each.feature, each.l2)) for each in rivals)
        best, trial = max(trials, key=lambda pair: pair[1].gain_over(frozen))
        queue.remove(best)
        if (gain := trial.gain_over(frozen)) > needed[best.feature]:
            gain -= _gain_of_members(frozen, best.feature, chosen, sizes)
        if gain <= needed[best.feature]:
            misses += 1
            continue
        runners_up = {feature_name(each.feature): round(each.gain, 1) for each in queue[:_RUNNERS_UP]}
        yield Round(best.feature, gain, needed[best.feature], runners_up), best.l2
        frozen, chosen, room, misses = trial, [*chosen, best.feature], room - 1, 0
        queue = promising(screen([each.feature for each in queue], sizes, frozen.fitted, frozen.reference))


def _needed_gains(estimates: Iterable[Estimate]) -> dict[Feature, float]:
    """The gain at which a candidate can't be noise.

    Where the model lacks nothing, a gain of g nats has a chance of at most e^−g. The candidate that the fit
    rows favour j-th may use 1/j(j+1) of the allowed chance, and those shares add up to one.
    """
    ranked = sorted(estimates, key=lambda estimate: -estimate.surprise)
    return {each.feature: log(len(L2_GRID) * j * (j + 1) / _FALSE_DISCOVERY) for j, each in enumerate(ranked, 1)}


def _gain_of_members(frozen: Frozen, candidate: Feature, chosen: Iterable[Feature], sizes: Mapping[str, int]) -> float:
    """An underfitted or drifting factor makes all its conjunctions look good, and so does a chosen conjunction."""
    related = (feature for feature in chosen if len(feature) > 1 and not set(feature).isdisjoint(candidate))
    members = [*combinations(candidate, len(candidate) - 1), *related]
    return max(0.0, *(each.gain for each in screen(members, sizes, frozen.fitted, frozen.reference)))
