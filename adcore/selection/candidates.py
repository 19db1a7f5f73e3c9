"""Listing the factors and conjunctions that selection may try, within the user's rules."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from math import prod

from adcore.features.levels import Feature
from adcore.fitting.design import Block, Design
from adcore.limits import MAX_CANDIDATES
from adcore.rows.map_reduce import Shards

_MIN_RECURRENCE = 0.01
"""The share of reference values, beyond collisions, that must recur. Lower admits row ids; higher drops sparse ids."""
_COLLISION_MARGIN = 2
"""The multiple of the hash collision rate that is put down to chance. Lower admits row ids; higher drops sparse ids."""
_MAX_MEMBERS = 3
"""The most members of a candidate. More add candidates with sparse levels; fewer miss three-way effects."""
_MAX_CROSSED_ITEMS = 64
"""The most levels per row that crossing lists may give. Higher costs time and memory; lower misses such crosses."""


@dataclass(frozen=True)
class SelectionRules:
    """The user's constraints on feature selection."""

    required: tuple[Feature, ...] = ()
    """Factors and conjunctions that are in the model, whatever they gain."""
    forbidden: tuple[Feature, ...] = ()
    """Combinations of factors that no candidate may contain in full."""
    max_conjunctions: int = 50
    low_rank: bool = False
    """Whether pairs of many-level columns may get low-rank terms."""
    keep_terms: Collection[Feature] = ()
    """The pairs that get a term, whatever it gains."""
    training_only: Collection[str] = ()
    """The factors of training-only columns. They join only pairs, which can be averaged out."""
    past: Mapping[str, str] = field(default_factory=dict)
    """The factors of a level's past, each with its column. They join no conjunction, which couldn't be folded."""

    def allows(self, conjunction: Feature) -> bool:
        """Return whether selection may try a conjunction."""
        members = set(conjunction)
        return (
            members.isdisjoint(self.past)
            and (len(members) == 2 or members.isdisjoint(self.training_only))
            and not any(members.issuperset(forbidden) for forbidden in self.forbidden)
        )

    def folded_into(self, feature: Feature) -> Feature:
        """Return the feature whose published weights will carry this one's, and which it can't do without."""
        return tuple(self.past.get(name, name) for name in feature if name not in self.training_only)


def has_recurring_levels(design: Design, reference: Shards[Block], factor: str) -> bool:
    """Return whether a factor varies, and enough reference rows have levels that the fit rows have too.

    A row id fails this test.
    """

    def count_seen_and_total(block: Block) -> tuple[int, int]:
        levels = block.codes[factor,]
        known = levels.values < size
        if block.counts is None:
            return int(known.sum()), len(known)
        counts = levels.repeat_per_value(block.counts)
        return int(counts @ known), int(counts.sum())

    design.encode_reference((factor,), reference)
    size = len(design.column((factor,)).slots)
    seen, total = reference.sum(count_seen_and_total)
    by_chance = size / 2**design.bits
    return size > 1 and seen / total > min(_COLLISION_MARGIN * by_chance, 0.5) + _MIN_RECURRENCE


def candidate_conjunctions(
    factors: Mapping[str, float], chosen: Collection[Feature], rules: SelectionRules
) -> list[Feature]:
    """Return the allowed conjunctions not yet chosen: every pair, and each chosen pair with a third factor.

    `factors` gives each factor's mean number of levels per row.
    """

    def is_affordable(feature: Feature) -> bool:
        """Return whether the cross has few enough levels per row. Two long lists would give far too many."""
        lengths = [factors.get(name, 1) for name in feature]
        return prod(lengths) <= max(_MAX_CROSSED_ITEMS, *lengths)

    pairs: Iterable[Feature] = combinations(sorted(factors), 2)
    triples = (
        tuple(sorted((*feature, factor)))
        for feature in reversed(list(chosen))
        if 1 < len(feature) < _MAX_MEMBERS
        for factor in factors
        if factor not in feature
    )
    allowed = [
        feature
        for feature in dict.fromkeys([*pairs, *triples])
        if feature not in chosen and is_affordable(feature) and rules.allows(feature)
    ]
    return allowed[:MAX_CANDIDATES]
