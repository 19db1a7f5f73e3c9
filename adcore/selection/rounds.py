"""One pass over the candidates: which of them win, and which are noise."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from math import log
from typing import NamedTuple

from adcore.features.levels import Feature, feature_name
from adcore.selection.screening import ScreeningResult, screen
from adcore.selection.trial import FrozenScores

_RUNNERS_UP = 3
_WORTH_RETRYING = 2.0
_HOPEFUL = 0.75
_SHORTLIST = 60
_RIVALS, _CLOSE = 3, 0.9
_MISSES_IN_A_ROW = 4


@dataclass(frozen=True)
class Round:
    winner: Feature
    gain: float
    """Its support in nats, beyond that of its members alone."""
    needed: float
    runners_up: dict[str, float]


class ConfirmedCandidate(NamedTuple):
    selection_score: float
    estimate: ScreeningResult
    after: FrozenScores


def score_threshold(candidates: int) -> float:
    """Noise reaches t nats with a chance far below e^−t. This level aims at under one night in twenty."""
    return log(candidates) + 1


def rescreen(
    frozen: FrozenScores, features: list[Feature], earlier: Mapping[Feature, ScreeningResult]
) -> dict[Feature, ScreeningResult]:
    """A candidate that showed nothing before isn't tried again: other features only take gains away."""
    open_ = [
        feature for feature in features if feature not in earlier or earlier[feature].screening_score > _WORTH_RETRYING
    ]
    fresh = {each.feature: each for each in screen(open_, frozen)}
    return {feature: fresh.get(feature) or earlier[feature] for feature in features}


def select_winners(
    frozen: FrozenScores, estimates: dict[Feature, ScreeningResult], room: int
) -> Iterator[tuple[Round, float]]:
    """Confirm the best candidates one by one, each on top of those before it. Yields each with its λ."""

    def promising(among: Iterable[ScreeningResult]) -> list[ScreeningResult]:
        hopeful = (each for each in among if each.screening_score > _HOPEFUL * needed)
        return sorted(hopeful, key=lambda each: (-each.screening_score, each.feature))[:_SHORTLIST]

    needed = score_threshold(max(len(estimates), 1))
    queue, misses = promising(estimates.values()), 0
    while queue and room and misses < _MISSES_IN_A_ROW:
        rivals = [
            confirm(frozen, each)
            for each in queue[:_RIVALS]
            if each.screening_score >= _CLOSE * queue[0].screening_score
        ]
        support, best, after = max(rivals, key=lambda each: each.selection_score)
        settled = {best, *(each.estimate for each in rivals if each.selection_score <= needed)}
        queue = [each for each in queue if each not in settled]
        if support > needed:
            support -= _support_of_members(frozen, best.feature)
        if support <= needed:
            misses += 1
            continue
        runners_up = {feature_name(each.feature): round(each.screening_score, 1) for each in queue[:_RUNNERS_UP]}
        yield Round(best.feature, support, needed, runners_up), best.l2
        frozen, room, misses = after, room - 1, 0
        queue = promising(screen([each.feature for each in queue], frozen))


def confirm(frozen: FrozenScores, estimate: ScreeningResult) -> ConfirmedCandidate:
    trial = frozen.trial(estimate.feature, estimate.l2)
    return ConfirmedCandidate(
        float(frozen.scale.selection_score(trial.gain, estimate.expected_gain, trial.evidence)), estimate, trial.after
    )


def _support_of_members(frozen: FrozenScores, candidate: Feature) -> float:
    """An underfitted or drifting factor makes all its conjunctions look good, and so does a chosen conjunction."""
    related = (feature for feature in frozen.l2 if len(feature) > 1 and not set(feature).isdisjoint(candidate))
    members = [*combinations(candidate, len(candidate) - 1), *related]
    return max(0.0, *(each.screening_score for each in screen(members, frozen, benefit_of_doubt=0)))
