"""Picking winners among screened candidates, by confirming the best with exact fits. A round adds one winner."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from math import log
from typing import NamedTuple

from adcore.features.levels import Feature, feature_name
from adcore.selection.screening import ScreeningResult, screen
from adcore.selection.trial import FrozenScores, Trial

_RUNNERS_UP = 3
"""How many of the next best candidates are recorded with each winner."""
_MIN_SCORE_TO_RESCREEN = 2.0
"""The screening score, in nats, above which a candidate is screened again. Lower costs time; higher misses some."""
_SHORTLIST_THRESHOLD_SHARE = 0.75
"""The share of the threshold that a screening score needs for the shortlist. Lower costs fits; higher misses some."""
_MAX_SHORTLIST = 60
"""The most candidates that are screened again after each winner. More slow each round; fewer mean more refits."""
_MAX_RIVALS = 3
"""The most candidates that are confirmed for one round. More cost fits; fewer may pick the second best."""
_MIN_RIVAL_SHARE = 0.9
"""The share of the best screening score that a rival needs. Lower costs fits; higher may pick the second best."""
_MAX_MISSES_IN_A_ROW = 4
"""The failed confirmations in a row that end the search. More cost fits on noise; fewer may miss a winner."""


@dataclass(frozen=True)
class Round:
    """The record of one conjunction's selection."""

    winner: Feature
    gain: float
    """The winner's selection score in nats, less the best score of its sub-conjunctions and related features."""
    needed: float
    """The threshold that `gain` had to exceed."""
    runners_up: dict[str, float]
    """The screening scores of the next best candidates, by name."""


class ConfirmedCandidate(NamedTuple):
    """A candidate after an exact fit: its selection score, its screening result, and that fit's result."""

    selection_score: float
    estimate: ScreeningResult
    trial: Trial

    def beats(self, other: "ConfirmedCandidate") -> bool:
        """Return whether it is better than another on the fit rows and on the reference rows alike.

        Where evidence is capped, the other may still score higher, since finer levels raise the cap.
        """
        return self.trial.gain > other.trial.gain and self.trial.evidence > other.trial.evidence


def score_threshold(candidates: int) -> float:
    """Return the selection score, in nats, that a winner among this many candidates must exceed.

    Noise reaches t nats with a chance far below e^−t. The threshold aims to admit noise on under one night in twenty.
    """
    return log(candidates) + 1


def rescreen(
    frozen: FrozenScores, features: list[Feature], earlier: Mapping[Feature, ScreeningResult]
) -> dict[Feature, ScreeningResult]:
    """Return a screening result for each feature, reusing the earlier result where that showed next to no gain.

    Such a candidate needn't be screened again, since adding other features only takes gains away.
    """
    to_screen = [
        feature
        for feature in features
        if feature not in earlier or earlier[feature].screening_score > _MIN_SCORE_TO_RESCREEN
    ]
    fresh = {result.feature: result for result in screen(to_screen, frozen)}
    return {feature: fresh.get(feature) or earlier[feature] for feature in features}


def select_winners(
    frozen: FrozenScores, screened: dict[Feature, ScreeningResult], max_winners: int
) -> Iterator[tuple[Round, float]]:
    """Yield up to `max_winners` candidates that pass the threshold, each as its round and its λ.

    The best screened candidates are confirmed by exact fits, each on top of the winners before it.
    """

    def shortlist(results: Iterable[ScreeningResult]) -> list[ScreeningResult]:
        eligible = (result for result in results if result.screening_score > _SHORTLIST_THRESHOLD_SHARE * threshold)
        return sorted(eligible, key=lambda result: (-result.screening_score, result.feature))[:_MAX_SHORTLIST]

    threshold = score_threshold(max(len(screened), 1))
    queue, misses = shortlist(screened.values()), 0
    while queue and max_winners and misses < _MAX_MISSES_IN_A_ROW:
        rivals = [
            confirm(frozen, result)
            for result in queue[:_MAX_RIVALS]
            if result.screening_score >= _MIN_RIVAL_SHARE * queue[0].screening_score
        ]
        passed = [rival for rival in rivals if rival.selection_score > threshold]
        unbeaten = (rival for rival in rivals if not any(other.beats(rival) for other in passed))
        selection_score, best, trial = max(unbeaten, key=lambda rival: rival.selection_score)
        decided = {best, *(rival.estimate for rival in rivals if rival.selection_score <= threshold)}
        queue = [result for result in queue if result not in decided]
        if selection_score > threshold:
            selection_score -= _best_member_score(frozen, best.feature)
        if selection_score <= threshold:
            misses += 1
            continue
        runners_up = {feature_name(result.feature): round(result.screening_score, 1) for result in queue[:_RUNNERS_UP]}
        yield Round(best.feature, selection_score, threshold, runners_up), best.l2
        frozen, max_winners, misses = trial.after, max_winners - 1, 0
        queue = shortlist(screen([result.feature for result in queue], frozen))


def confirm(frozen: FrozenScores, estimate: ScreeningResult) -> ConfirmedCandidate:
    """Fit a screened candidate exactly on top of the frozen scores, and return it with its selection score."""
    trial = frozen.trial(estimate.feature, estimate.l2)
    return ConfirmedCandidate(
        float(frozen.selection_scorer.selection_score(trial.gain, estimate.expected_gain, trial.evidence)),
        estimate,
        trial,
    )


def _best_member_score(frozen: FrozenScores, candidate: Feature) -> float:
    """Return the best screening score of the candidate's sub-conjunctions and of chosen ones that share a member.

    It is at least 0. An underfitted or drifting factor makes all its conjunctions look good, and so does a chosen
    conjunction.
    """
    related = (feature for feature in frozen.l2 if len(feature) > 1 and not set(feature).isdisjoint(candidate))
    members = [*combinations(candidate, len(candidate) - 1), *related]
    return max(0.0, *(result.screening_score for result in screen(members, frozen, evidence_bonus=0)))
