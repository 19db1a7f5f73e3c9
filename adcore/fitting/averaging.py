"""Averaging the effects of training-only columns, such as an ad's position, over their logged mix.

Every request gets the same mix. Averaging over each ad's own would bring back the bias that fitting them removed.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import expit

from adcore.compiled import Floats, Integers
from adcore.features.factors import Factor
from adcore.features.levels import Levels, conjoin
from adcore.fitting.level_tables import LevelTable, add_up
from adcore.model.model import Model
from adcore.rows.shard import Shard, rows_of

_MAX_MIX_LEVELS = 64
"""The commonest levels of a training-only factor over which its pairs are averaged. More cost time for little."""


def pair_averages(
    fitted: Model, training_only: set[str], shards: Sequence[Shard], sample: Sequence[Shard]
) -> dict[str, LevelTable]:
    """Return, for each factor that is paired with training-only ones, each of its levels' mean weight in the pairs."""
    factors, weights, timezone = {f.name: f for f in fitted.factors}, fitted.weights, fitted.inputs.timezone
    averages = defaultdict(list)

    def levels(factor: Factor, shard: Shard) -> Levels:
        return factor.levels(shard.columns[factor.input.encoded_name], timezone)

    def distinct(factor: Factor) -> Integers:
        return np.unique(np.concatenate(rows_of(shards).sum(lambda piece: [np.unique(levels(factor, piece).values)])))

    traffic = sum(piece.weights.sum() for piece in sample)
    for pair in (pair for pair in fitted.conjunctions if len(training_only.intersection(pair)) == 1):
        served, unknown = sorted(pair, key=training_only.__contains__)
        logged = [(levels(factors[unknown], piece), piece.weights) for piece in sample]
        mix = add_up([LevelTable(each.values, each.repeat_per_value(rows) / traffic) for each, rows in logged])
        hashes = distinct(factors[served])
        mean = np.zeros(len(hashes))
        for index in np.argsort(-mix.values)[:_MAX_MIX_LEVELS]:
            crossed = conjoin({served: Levels(hashes), unknown: Levels(np.full_like(hashes, mix.levels[index]))}, pair)
            mean += mix.values[index] * weights.of_levels(crossed)
        slots, first = np.unique(weights.slots_of(Levels(hashes)).values, return_index=True)
        averages[served].append(LevelTable(slots, mean[first]))
    return {name: add_up(tables) for name, tables in averages.items()}


def average_effect(
    score: Callable[[Shard], Floats], effect: Callable[[Shard], Floats], sample: Sequence[Shard]
) -> float:
    """Return the constant that, added to the sample's scores, gives the same mean probability as each row's effect."""
    from scipy.optimize import brentq  # slow to import, and few models need it

    scores, effects = (np.concatenate([*map(per_row, sample)]) for per_row in (score, effect))
    traffic = np.concatenate([piece.weights for piece in sample])
    if not np.isfinite(positives := traffic @ expit(scores + effects)):
        return np.nan  # the gate reports weights that aren't finite
    return float(brentq(lambda c: traffic @ expit(scores + c) - positives, effects.min() - 1, effects.max() + 1))
