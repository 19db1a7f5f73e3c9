"""Which conjunctions are worth trying."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations
from math import prod

from adcore.features.levels import Feature
from adcore.fitting.design import Block, Design
from adcore.limits import MAX_CANDIDATES
from adcore.rows.map_reduce import Shards

_LEAST_RECURRENCE = 0.01
_CHANCE_RECURRENCES = 2
_GROWS_UP_TO = 3
_MOST_CROSSED_ITEMS = 64


@dataclass(frozen=True)
class SelectionRules:
    required: tuple[Feature, ...] = ()
    """Factors and conjunctions that stay, whatever they earn."""
    forbidden: tuple[Feature, ...] = ()
    """No candidate has all the members of one of these."""
    max_conjunctions: int = 50


def has_recurring_levels(design: Design, reference: Shards[Block], factor: str) -> bool:
    """Whether the factor varies, and the reference rows have levels seen before. A row id has none."""

    def seen_and_all(block: Block) -> tuple[int, int]:
        levels = block.codes[factor,]
        known = levels.values < size
        if block.counts is None:
            return int(known.sum()), len(known)
        counts = levels.repeat_per_value(block.counts)
        return int(counts @ known), int(counts.sum())

    design.encode_reference((factor,), reference)
    size = len(design.column((factor,)).slots)
    seen, values = reference.sum(seen_and_all)
    by_chance = size / 2**design.bits
    return size > 1 and seen / values > min(_CHANCE_RECURRENCES * by_chance, 0.5) + _LEAST_RECURRENCE


def candidate_conjunctions(
    factors: Mapping[str, float], chosen: Collection[Feature], rules: SelectionRules
) -> list[Feature]:
    """Every pair, and each chosen pair with a third factor. `factors` gives each one's mean levels a row."""

    def is_affordable(feature: Feature) -> bool:
        """Two long lists would cross into more levels than the logs have items."""
        lengths = [factors.get(name, 1) for name in feature]
        return prod(lengths) <= max(_MOST_CROSSED_ITEMS, *lengths)

    pairs: Iterable[Feature] = combinations(sorted(factors), 2)
    grown = (
        tuple(sorted((*feature, factor)))
        for feature in reversed(list(chosen))
        if 1 < len(feature) < _GROWS_UP_TO
        for factor in factors
        if factor not in feature
    )
    allowed = [
        feature
        for feature in dict.fromkeys([*pairs, *grown])
        if feature not in chosen
        and is_affordable(feature)
        and not any(set(members) <= set(feature) for members in rules.forbidden)
    ]
    return allowed[:MAX_CANDIDATES]
