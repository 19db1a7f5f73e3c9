"""Weights that give a missing value the traffic's average effect, where training saw it seldom or never.

The weight 0 is the mean over levels, and not over traffic. So a column is blanked in a sample of recent rows, and the
slots that they then hit are fitted to the probabilities that the rows had before. Those are the imputed weights.

A missing value's own weights may stray from them by a radius, which grows from 0 with the information h = Σ p(1−p) of
its rows. Moving them into that radius is a projection, so it can be repeated after every update without adding up.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array
from scipy.special import expit

from adcore.compiled import Floats, Integers
from adcore.features.factors import factor_levels
from adcore.features.hashing import hash_key
from adcore.features.levels import Feature, Levels, conjoin
from adcore.fitting.folding import Folding
from adcore.model.low_rank import with_terms
from adcore.model.model import Model
from adcore.model.posterior import Posterior
from adcore.rows.shard import Shard, expected_weights
from adcore.rows.slicing import recent_sample

_MIN_SLOT_ROWS = 10
"""The sampled rows that a slot needs, and the strength of its prior. Fewer mean more new slots, and noisier ones."""
_RESIDUAL_PER_INFORMATION = 0.5
"""The largest Σ(y−p) / h believed of a few rows. More learns a real effect sooner, but leaves more bias towards 0."""
_ENOUGH_INFORMATION = 50.0
"""The information h, which is about the number of positives, from which a missing value's learned weights stand.

Less would keep their bias towards 0 in weak features; more would override well-measured effects.
"""
_MAX_SWEEPS = 8
"""The most sweeps over the features in a fit of imputed weights. More cost time; fewer may stop it short."""
_STEP_TOLERANCE = 0.01
"""The fit ends when no weight moves by more than this. Lower costs sweeps; higher leaves the weights less exact."""
_ROUNDING = 1e-4
"""The share by which ageing in 32 bits may move the precision of a slot that has no rows."""
_FITTED_RATE = "fitted rate"
"""The column of the sample that has the subsampling rate at which each row was fitted."""


def impute_missing(model: Model, posterior: Posterior, shards: Sequence[Shard], folding: Folding) -> Posterior:
    """Return the posterior with rare and unseen missing values moved to the average effect in these training rows.

    The rows count with the past that their levels had when they were logged, which `folding` gives.
    """
    if not model.features or not any(map(len, shards)):
        return posterior
    # Taking a sample changes the rates.
    marked = [
        shard.transformed(lambda s: s.with_rates(s.rates, **{_FITTED_RATE: pa.array(s.rates)})) for shard in shards
    ]
    imputer = _Imputer(model, posterior, recent_sample(marked), folding)
    # A conjunction has other slots again for when several of its members are missing.
    subsets = {
        subset
        for members in imputer.members.values()
        for size in range(1, len(members) + 1)
        for subset in combinations(sorted(members), size)
    }
    changes = [change for subset in sorted(subsets, key=lambda s: (len(s), s)) for change in imputer.impute(subset)]
    if not changes:
        return posterior
    # Each insertion copies a posterior, so they go into a small one.
    indices = posterior.indices_of(np.concatenate([slots for slots, _, _ in changes]))
    changed = posterior.take(np.unique(indices[indices >= 0]))
    for slots, values, feature in changes:
        changed = changed.with_weights(slots, values, feature)
    return posterior.updated_with(changed)


@dataclass(frozen=True)
class _SlotGroup:
    """The slots of one feature that blanked rows hit, and that are free to change."""

    feature: Feature
    slots: Integers
    information: Floats
    hits: csr_array
    """Sampled rows × slots."""

    def where(self, chosen: np.ndarray) -> "_SlotGroup":
        """Return only the slots that a boolean mask chooses."""
        if chosen.all():
            return self
        return _SlotGroup(self.feature, self.slots[chosen], self.information[chosen], self.hits[:, chosen])


class _Imputer:
    """Imputes weights for missing values, from a scored sample of the traffic. Columns go by `Input.encoded_name`."""

    def __init__(self, model: Model, posterior: Posterior, sample: Sequence[Shard], folding: Folding) -> None:
        self._posterior, self._weights = posterior, replace(model.weights)  # a copy, whose table gets imputed weights
        self._column = {factor.name: factor.input.encoded_name for factor in model.factors}
        self.members = {feature: {self._column[name] for name in feature} for feature in model.features}
        encoded = {name: pa.concat_arrays([piece.columns[name] for piece in sample]) for name in self._column.values()}
        rows = sum(piece.stored_rows for piece in sample)
        self._levels = factor_levels(model.factors, encoded, model.inputs.timezone)
        self._blank = {name: Levels(np.full(rows, hash_key(name)[1])) for name in self._levels}
        self._has_value = {
            self._column[name]: levels.values[levels.bounds()[:-1]] != self._blank[name].values
            for name, levels in self._levels.items()
        }
        self._information: dict[str, float] = {}
        self._taken = np.zeros(1 << model.weights.bits, bool)
        self._effects = {feature: np.zeros(rows) for feature in model.features}
        for feature, effect in self._effects.items():
            levels = conjoin(self._levels, feature)
            self._weights.add(levels, effect)
            self._taken[
                self._weights.slots_of(levels).values[levels.repeat_per_value(self._has_values(self.members[feature]))]
            ] = True
        corrections = [*map(folding.as_logged(sample[0].day(model.inputs.timezone)).by_column, sample)]
        for name in corrections[0]:
            self._effects[name,] += np.concatenate([of_piece[name] for of_piece in corrections])
        self._scores = sum(self._effects.values(), np.full(rows, model.weights.intercept))
        self._terms = model.low_rank
        self._probabilities = expit(with_terms(self._scores, self._terms, self._levels))
        rates = np.concatenate([piece.columns[_FITTED_RATE] for piece in sample])
        as_fitted = np.concatenate([piece.weights for piece in sample])
        as_fitted *= np.where(np.concatenate([piece.labels for piece in sample]), 1, rates)
        self._traffic = as_fitted * expected_weights(self._probabilities, rates)

    def impute(self, subset: Sequence[str]) -> list[tuple[Integers, Floats, Feature]]:
        """Return the new (slots, weights, feature) for requests that lack all the columns of `subset`.

        Smaller subsets must have been imputed first.
        """
        columns, table = set(subset), self._weights.table
        factors = self._levels | {name: self._blank[name] for name, column in self._column.items() if column in columns}
        blanked = {f: conjoin(factors, f) for f in sorted(self.members, key=len) if self.members[f] & columns}
        groups = [self._free_slots(f, levels) for f, levels in blanked.items() if self.members[f] >= columns]
        if len(subset) == 1:
            self._information[subset[0]] = self._column_information(groups)
        information, traffic = (
            [self._information[column] for column in subset],
            self._traffic * self._has_values(columns),
        )
        if max(information) >= _ENOUGH_INFORMATION or not traffic.any():
            return []
        # A slot that has seen more than the missing value has is shared with some other level.
        groups = [group.where(group.information <= min(information) + _ROUNDING * self._l2(group)) for group in groups]
        if not (groups := [group for group in groups if len(group.slots)]):
            return []

        learned = [table[group.slots] for group in groups]
        for group in groups:
            table[group.slots], self._taken[group.slots] = 0, True
        scores = with_terms(self._scores, self._terms, factors) - sum(self._effects[feature] for feature in blanked)
        for levels in blanked.values():
            self._weights.add(levels, scores)
        imputed = _fit_imputed_weights(groups, scores, self._probabilities, traffic)
        for group, values in zip(groups, imputed, strict=True):
            table[group.slots] = values

        gaps = [own - values for own, values in zip(learned, imputed, strict=True)]
        row_gaps = sum(group.hits @ gap for group, gap in zip(groups, gaps, strict=True))
        distance = np.sqrt(np.average(np.square(row_gaps), weights=traffic))
        radius = _allowed_distance(min(information), sum(1 / self._l2(group) for group in groups))
        if distance <= radius:
            return []
        return [
            (group.slots, values + radius / distance * gap, group.feature)
            for group, values, gap in zip(groups, imputed, gaps, strict=True)
        ]

    def _free_slots(self, feature: Feature, levels: Levels) -> _SlotGroup:
        """Return the slots that these blanked levels hit, without rare slots and those that other levels use."""
        posterior, l2 = self._posterior, self._posterior.l2[feature]
        slots, codes, counts = np.unique(self._weights.slots_of(levels).values, return_inverse=True, return_counts=True)
        # `Posterior.indices_of` would copy all the slots for each feature.
        indices = np.searchsorted(posterior.weights.slots[:-1], slots)
        known = posterior.weights.slots[indices] == slots
        prior, precision = (np.where(known, array[indices], l2) for array in (posterior.prior, posterior.precision))
        # A slot has the λ of the feature that hit it most, which gives away levels too rare for the sample.
        free = ~self._taken[slots] & np.isclose(prior, l2, rtol=1e-6)
        hits = csr_array((np.ones(len(codes)), codes, levels.bounds()), (len(self._traffic), len(slots)))
        return _SlotGroup(feature, slots, np.maximum(precision - prior, 0), hits).where(
            free & (counts >= _MIN_SLOT_ROWS)
        )

    def _column_information(self, groups: Sequence[_SlotGroup]) -> float:
        """Return the information h of a column's missing value, as the least among the column's features.

        Hash collisions only add to it, and most of all in conjunctions.
        """
        groups = [group for group in groups if len(group.slots)]
        alone = [group for group in groups if len(self.members[group.feature]) == 1]
        return min((float(group.information.sum()) for group in alone or groups), default=0.0)

    def _has_values(self, columns: set[str]) -> np.ndarray:
        """Return whether each sampled row has a value in all these columns."""
        return np.asarray(np.all([self._has_value[column] for column in columns], axis=0))

    def _l2(self, group: _SlotGroup) -> float:
        """Return the λ of the feature that these slots belong to."""
        return self._posterior.l2[group.feature]


def _allowed_distance(information: float, prior_variance: float) -> float:
    """Return how far, in log odds, rows can justify moving a score. A fit moves it by Σ(y−p) times the variance."""
    return _RESIDUAL_PER_INFORMATION * information * prior_variance / (1 - information / _ENOUGH_INFORMATION)


def _fit_imputed_weights(
    groups: Sequence[_SlotGroup], scores: Floats, targets: Floats, traffic: Floats
) -> list[Floats]:
    """Return the weights that, added to the scores, give each slot's traffic the mean of its target probabilities.

    Each feature takes a Newton step in turn. The shortest come first, so conjunctions get only what differs by level.
    """
    l2 = _MIN_SLOT_ROWS * np.mean(traffic * targets * (1 - targets))
    weights: list[Floats] = [np.zeros(len(group.slots)) for group in groups]
    # A list's items all move its row at once, so they share the step.
    by_slot = [(group.hits.T, np.diff(group.hits.indptr) * traffic) for group in groups]
    for _ in range(_MAX_SWEEPS):
        largest = 0.0
        for group, (transposed, damped), values in zip(groups, by_slot, weights, strict=True):
            p = expit(scores)
            gradient = transposed @ (traffic * (targets - p)) - l2 * values
            step = np.clip(gradient / (transposed @ (damped * p * (1 - p)) + l2), -1, 1)
            values += step
            scores, largest = scores + group.hits @ step, max(largest, np.abs(step).max())
        if largest < _STEP_TOLERANCE:
            break
    return weights
