"""Weights that give a missing value the traffic's average effect, where training saw it seldom or never.

The weight 0 is the mean over levels, and not over traffic. So a column is blanked in a sample of recent rows, and the
slots that they then hit are fitted to the probabilities that the rows had before. Those are the imputed weights.

A missing value's own weights may stray from them by a radius, which grows from 0 with the information h = Σ p(1−p) of
its rows. Moving them into that radius is a projection, so it can be repeated after every update without adding up.
"""

from collections.abc import Mapping, Sequence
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
from adcore.model.model import Model
from adcore.model.posterior import Posterior
from adcore.rows.shard import Shard, rows_of
from adcore.rows.slicing import systematic_sample

_SAMPLE_ROWS = 16_000
"""More rows cost time, and give rarer levels of a conjunction their own imputed weight."""
_SAMPLE_DAYS = 7
"""Fewer would follow the traffic sooner, but miss some days of the week."""
_CELL_ROWS = 10
"""The sampled rows that a slot needs, and the strength of its prior. Fewer mean more new slots, and noisier ones."""
_RESIDUAL_PER_INFORMATION = 0.5
"""The largest Σ(y−p) / h believed of a few rows. More learns a real effect sooner, but leaves more bias towards 0."""
_ENOUGH_INFORMATION = 50.0
"""From about this many positives, learned weights stand. Less would keep their bias towards 0 in weak features."""
_MAX_SWEEPS, _LAST_STEP = 8, 0.01
"""The fit ends when no weight moves by more than the step. A smaller one costs sweeps."""
_ROUNDING = 1e-4
"""The share by which ageing in 32 bits may move the precision of a slot that has no rows."""


def impute_missing(model: Model, posterior: Posterior, shards: Sequence[Shard]) -> Posterior:
    """Return the posterior with rare and unseen missing values moved to the average effect in these training rows."""
    if not model.features or not any(map(len, shards)):
        return posterior
    imputer = _Imputer(model, posterior, shards)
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
    places = posterior.indices_of(np.concatenate([slots for slots, _, _ in changes]))
    changed = posterior.take(np.unique(places[places >= 0]))
    for slots, values, feature in changes:
        changed = changed.with_weights(slots, values, feature)
    return posterior.updated_with(changed)


@dataclass(frozen=True)
class _Cells:
    """The slots of one feature that blanked rows hit, and that are free to change."""

    feature: Feature
    slots: Integers
    information: Floats
    hits: csr_array
    """Sampled rows × slots."""

    def where(self, chosen: np.ndarray) -> "_Cells":
        if chosen.all():
            return self
        return _Cells(self.feature, self.slots[chosen], self.information[chosen], self.hits[:, chosen])


class _Imputer:
    """A scored sample of the traffic, and the weights imputed so far. Columns go by `Input.encoded_name`."""

    def __init__(self, model: Model, posterior: Posterior, shards: Sequence[Shard]) -> None:
        self._posterior, self._weights = posterior, replace(model.weights)  # a copy, whose table gets imputed weights
        self._column = {factor.name: factor.input.encoded_name for factor in model.factors}
        self.members = {feature: {self._column[name] for name in feature} for feature in model.features}
        self._traffic, encoded = _recent_sample(shards, sorted(set(self._column.values())))
        rows = len(self._traffic)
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
                self._weights.slots_of(levels).values[levels.repeat_per_value(self._have(self.members[feature]))]
            ] = True
        self._scores = sum(self._effects.values(), np.full(rows, model.weights.intercept))
        self._probabilities = expit(self._scores)

    def impute(self, subset: Sequence[str]) -> list[tuple[Integers, Floats, Feature]]:
        """Return the new weights for requests that lack all these columns. Smaller subsets must have had their turn."""
        columns, table = set(subset), self._weights.table
        factors = self._levels | {name: self._blank[name] for name, key in self._column.items() if key in columns}
        blanked = {f: conjoin(factors, f) for f in sorted(self.members, key=len) if self.members[f] & columns}
        cells = [self._cells(f, levels) for f, levels in blanked.items() if self.members[f] >= columns]
        if len(subset) == 1:
            self._information[subset[0]] = self._column_information(cells)
        seen, traffic = [self._information[column] for column in subset], self._traffic * self._have(columns)
        if max(seen) >= _ENOUGH_INFORMATION or not traffic.any():
            return []
        # A slot that has seen more than the missing value has is shared with some other level.
        cells = [each.where(each.information <= min(seen) + _ROUNDING * self._l2(each)) for each in cells]
        if not (cells := [each for each in cells if len(each.slots)]):
            return []

        learned = [table[each.slots] for each in cells]
        for each in cells:
            table[each.slots], self._taken[each.slots] = 0, True
        scores = self._scores - sum(self._effects[feature] for feature in blanked)
        for levels in blanked.values():
            self._weights.add(levels, scores)
        imputed = _fit_cells(cells, scores, self._probabilities, traffic)
        for each, values in zip(cells, imputed, strict=True):
            table[each.slots] = values

        gaps = [own - values for own, values in zip(learned, imputed, strict=True)]
        row_gaps = sum(each.hits @ gap for each, gap in zip(cells, gaps, strict=True))
        distance = np.sqrt(np.average(np.square(row_gaps), weights=traffic))
        radius = _radius(min(seen), sum(1 / self._l2(each) for each in cells))
        if distance <= radius:
            return []
        return [
            (each.slots, values + radius / distance * gap, each.feature)
            for each, values, gap in zip(cells, imputed, gaps, strict=True)
        ]

    def _cells(self, feature: Feature, levels: Levels) -> _Cells:
        """Return the slots of these levels, without the rare ones and those that other levels are known to use."""
        posterior, l2 = self._posterior, self._posterior.l2[feature]
        slots, codes, counts = np.unique(self._weights.slots_of(levels).values, return_inverse=True, return_counts=True)
        # `Posterior.places` would copy all the slots for each feature.
        places = np.searchsorted(posterior.weights.slots[:-1], slots)
        known = posterior.weights.slots[places] == slots
        prior, precision = (np.where(known, each[places], l2) for each in (posterior.prior, posterior.precision))
        # A slot has the λ of the feature that hit it most, which gives away levels too rare for the sample.
        free = ~self._taken[slots] & np.isclose(prior, l2, rtol=1e-6)
        hits = csr_array((np.ones(len(codes)), codes, levels.bounds()), (len(self._traffic), len(slots)))
        return _Cells(feature, slots, np.maximum(precision - prior, 0), hits).where(free & (counts >= _CELL_ROWS))

    def _column_information(self, cells: Sequence[_Cells]) -> float:
        """Return the h of a column's missing value. Collisions only add to it, and most of all in conjunctions."""
        cells = [each for each in cells if len(each.slots)]
        alone = [each for each in cells if len(self.members[each.feature]) == 1]
        return min((float(each.information.sum()) for each in alone or cells), default=0.0)

    def _have(self, columns: set[str]) -> np.ndarray:
        """Return whether each sampled row has a value in all these columns."""
        return np.asarray(np.all([self._has_value[column] for column in columns], axis=0))

    def _l2(self, cells: _Cells) -> float:
        return self._posterior.l2[cells.feature]


def _radius(information: float, prior_variance: float) -> float:
    """Return how far, in log odds, rows can justify moving a score. A fit moves it by Σ(y−p) times the variance."""
    return _RESIDUAL_PER_INFORMATION * information * prior_variance / (1 - information / _ENOUGH_INFORMATION)


def _fit_cells(cells: Sequence[_Cells], scores: Floats, targets: Floats, traffic: Floats) -> list[Floats]:
    """Return the weights that, added to the scores, give each slot's traffic the mean of its target probabilities.

    Each feature takes a Newton step in turn. The shortest come first, so conjunctions hold only what differs by level.
    """
    l2 = _CELL_ROWS * np.mean(traffic * targets * (1 - targets))
    weights: list[Floats] = [np.zeros(len(each.slots)) for each in cells]
    # A list's items all move its row at once, so they share the step.
    by_slot = [(each.hits.T, np.diff(each.hits.indptr) * traffic) for each in cells]
    for _ in range(_MAX_SWEEPS):
        largest = 0.0
        for each, (transposed, damped), values in zip(cells, by_slot, weights, strict=True):
            p = expit(scores)
            gradient = transposed @ (traffic * (targets - p)) - l2 * values
            step = np.clip(gradient / (transposed @ (damped * p * (1 - p)) + l2), -1, 1)
            values += step
            scores, largest = scores + each.hits @ step, max(largest, np.abs(step).max())
        if largest < _LAST_STEP:
            break
    return weights


def _recent_sample(shards: Sequence[Shard], keys: Sequence[str]) -> tuple[Floats, Mapping[str, pa.Array]]:
    """Return the traffic that each of some recent rows stands for, and those rows' encoded columns."""

    def fetch(piece: Shard) -> list[tuple[int, Floats, pa.RecordBatch]]:
        # A slice would be pickled with all that it was cut from.
        return [(int(piece.times[0]), piece.weights, piece.batch.select(keys).take(np.arange(piece.stored_rows)))]

    recent = [shard for shard in shards if len(shard)][-_SAMPLE_DAYS:]
    pieces = rows_of(systematic_sample(shard, _SAMPLE_ROWS // len(recent)) for shard in recent).sum(fetch)
    _, traffic, batches = zip(*sorted(pieces, key=lambda piece: piece[0]), strict=True)
    return np.concatenate(traffic), dict(zip(keys, pa.concat_batches(batches).columns, strict=True))
