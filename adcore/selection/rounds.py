"""One pass over the candidates: which of them win, and which are noise."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from math import log

from adcore.features.levels import Feature, feature_name
from adcore.selection.screen import L2_GRID, Estimate, screen
from adcore.selection.trial import Frozen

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


def rescreened(frozen: Frozen, features: list[Feature], earlier: Mapping[Feature, Estimate]) -> dict[Feature, Estimate]:
    """A candidate that showed nothing before isn't tried again: other features only take gains away."""
    open_ = [feature for feature in features if feature not in earlier or earlier[feature].gain > _WORTH_RETRYING]
    fresh = {each.feature: each for each in screen(open_, frozen)}
    return {feature: fresh.get(feature) or earlier[feature] for feature in features}


def winners(
    frozen: Frozen, estimates: dict[Feature, Estimate], chosen: list[Feature], room: int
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
            gain -= _gain_of_members(frozen, best.feature, chosen)
        if gain <= needed[best.feature]:
            misses += 1
            continue
        runners_up = {feature_name(each.feature): round(each.gain, 1) for each in queue[:_RUNNERS_UP]}
        yield Round(best.feature, gain, needed[best.feature], runners_up), best.l2
        frozen, chosen, room, misses = trial, [*chosen, best.feature], room - 1, 0
        queue = promising(screen([each.feature for each in queue], frozen))


def _needed_gains(estimates: Iterable[Estimate]) -> dict[Feature, float]:
    """The gain at which a candidate can't be noise.

    Where the model lacks nothing, a gain of g nats has a chance of at most e^−g. The candidate that the fit
    rows favour j-th may use 1/j(j+1) of the allowed chance, and those shares add up to one.
    """
    ranked = sorted(estimates, key=lambda estimate: -estimate.surprise)
    return {each.feature: log(len(L2_GRID) * j * (j + 1) / _FALSE_DISCOVERY) for j, each in enumerate(ranked, 1)}


def _gain_of_members(frozen: Frozen, candidate: Feature, chosen: Iterable[Feature]) -> float:
    """An underfitted or drifting factor makes all its conjunctions look good, and so does a chosen conjunction."""
    related = (feature for feature in chosen if len(feature) > 1 and not set(feature).isdisjoint(candidate))
    members = [*combinations(candidate, len(candidate) - 1), *related]
    return max(0.0, *(each.gain for each in screen(members, frozen)))
