"""Folding: turning a fitted model into one that needs only what bidders send.

The factors of a level's past are folded into the weights. An unseen level's effect goes into the intercept, and each
known level's slot gets the difference. That is exact for one day: the day on which bidders will use the model.
Training-only columns are averaged out over their logged mix. A pair of one with another factor leaves its mean in that
factor's weights, and the intercept then keeps the mean prediction on the newest rows.

The weights of the features that go stay in the table, where only an update looks for them.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from adcore.compiled import Floats, Integers
from adcore.features.factors import Factor
from adcore.features.levels import Feature, Levels
from adcore.fitting.averaging import average_effect, pair_averages
from adcore.fitting.level_tables import LevelTable, add_up, encoded_column
from adcore.fitting.past import AGE_OF_STATE, SHARE_OF_STATE, UNSEEN, History, level_hashes, past_factors
from adcore.fitting.slots import concatenate
from adcore.model.model import Model, Weights, build_model
from adcore.rows.shard import Shard, rows_of
from adcore.rows.slicing import count_rows, recent_sample

_PRIOR_LAUNCHES = 4
"""The number of equally large new levels at which their average weight is believed by half.

Lower passes one large launch's luck on to the next; higher leaves new levels under-predicted.
"""


@dataclass(frozen=True)
class PastCorrection:
    """What to add to a folded model's scores to get those of another day, on which levels had another past."""

    tables: Mapping[str, Mapping[int | None, LevelTable]]
    """Each column's additions by the rows' day, or under None for the rows of any day."""
    bits: int
    timezone: str

    def by_column(self, shard: Shard) -> dict[str, Floats]:
        """Return what each column's past adds to the scores of one day's rows."""
        return {
            name: table.lookup(encoded_column(shard, name), self.bits, 0)
            for name, by_day in self.tables.items()
            if (table := by_day.get(None) or by_day.get(shard.day(self.timezone)))
        }

    def predictor(self, model: Model) -> Callable[[Shard], Floats]:
        """Return a function that scores one day's rows with the folded model and these additions."""
        return lambda shard: sum(self.by_column(shard).values(), model.scores(shard.columns, shard.stored_rows))


@dataclass(frozen=True)
class Folding:
    """What was folded out of a model: all that it takes to score other days' rows with it, and to update it."""

    history: History
    day: int
    """The day for which the levels' past was folded in."""
    factors: tuple[Factor, ...]
    """The factors that went."""
    features: tuple[Feature, ...]
    """The features that went."""
    state_effects: Mapping[str, Floats]
    """For each column with a past, what each state adds to a row's log odds."""
    unseen_weights: Mapping[str, float]
    """For each column with a past, what stands in for the weight of its own that an unseen level doesn't have yet."""
    shifts: Weights
    """What the levels' past added to the weights and to the intercept."""
    averages: Weights
    """What the training-only columns added to them."""

    @classmethod
    def of_nothing(cls, history: History) -> "Folding":
        """Return the folding of a model that is published as it was fitted."""
        zero = Weights(history.bits, 0, np.empty(0, np.uint32), np.empty(0, np.float32))
        return cls(history, 0, (), (), {}, {}, zero, zero)

    @property
    def training_only(self) -> list[Factor]:
        """The factors of the training-only columns."""
        past = {factor for name in self.history.columns for factor in past_factors(name)}
        return [factor for factor in self.factors if factor not in past]

    def unseen_effect(self, column: str) -> float:
        """Return what a level that training never saw adds to a row's log odds."""
        return float(self.state_effects[column][UNSEEN]) + self.unseen_weights[column]

    def folded(self, fitted: Weights) -> Weights:
        """Return the fitted weights plus this folding's shifts and averages, which is how they are published."""
        return _added(fitted, [self.shifts, self.averages])

    def unfolded(self, model: Model) -> Model:
        """Return the model as it was fitted, with whatever has been done to its weights since folding."""
        weights = _added(model.weights, [self.shifts, self.averages], sign=-1)
        factors, features = (*model.factors, *self.factors), (*model.features, *self.features)
        return replace(model, factors=factors, features=features, weights=weights)

    def training_only_effect(self, model: Model) -> Callable[[Shard], Floats]:
        """Return a function that gives what the training-only columns add to each row's score, beyond their average."""
        names = {factor.name for factor in self.training_only}
        features = [feature for feature in self.features if not names.isdisjoint(feature)]
        partners = {served for feature in features if (served := tuple(set(feature) - names))}
        factors, weights = (*model.factors, *self.factors), replace(model.weights, intercept=0.0)
        own = build_model(model.inputs, factors, features, weights)
        average = build_model(model.inputs, factors, sorted(partners), self.averages)

        def effect(shard: Shard) -> Floats:
            return own.scores(shard.columns, shard.stored_rows) - average.scores(shard.columns, shard.stored_rows)

        return effect

    def as_logged(self, since: int) -> PastCorrection:
        """Return the correction that gives each learned row, from a day on, the past that it had on its own day."""
        history = self.history
        tables = {name: self._differences(name, history.states_when_logged(name, since)) for name in history.columns}
        return PastCorrection(tables, history.bits, history.timezone)

    def as_logged_predictor(self, model: Model) -> Callable[[Shard], Floats]:
        """Return a function that scores learned rows as the fit did: with their own past and training-only columns."""
        score, effect = self.as_logged(0).predictor(model), self.training_only_effect(model)
        return lambda shard: score(shard) + effect(shard)

    def as_of(self, days: Mapping[str, int]) -> PastCorrection:
        """Return the correction that gives every row the past of one day, which may differ by column."""
        states = {name: self.history.states_on(name, day) for name, day in days.items()}
        tables = {name: self._differences(name, [(None, table)]) for name, table in states.items()}
        return PastCorrection(tables, self.history.bits, self.history.timezone)

    def _differences(
        self, column: str, states: Iterable[tuple[int | None, LevelTable]]
    ) -> dict[int | None, LevelTable]:
        """Return, for each table of a column's states, their effects less those of the states that were folded in."""
        effects, (known, folded) = self.state_effects[column], self.history.states_on(column, self.day)
        return {
            day: LevelTable(slots, effects[then] - effects[folded[np.searchsorted(known, slots)]])
            for day, (slots, then) in states
        }


def fold(
    fitted: Model,
    history: History,
    day: int,
    shards: Sequence[Shard],
    newest: Callable[[], Sequence[Shard]],
    parent: Folding | None = None,
) -> tuple[Model, Folding]:
    """Return the model that bidders can use on a day in place of a fitted one, and what was folded out of it.

    `history` has the columns whose past the model uses, `shards` the rows that it was fitted on, and `newest` gives
    those that stand for the traffic to come. What an update's few rows can't show comes from its `parent`.
    """
    folding = Folding.of_nothing(history)
    if not (factors := tuple(factor for factor in fitted.factors if factor.is_folded)):
        return fitted, folding
    names, sample, columns = {factor.name for factor in factors}, recent_sample(newest()), list(history.columns)
    served = filter(names.isdisjoint, fitted.features)
    model = build_model(fitted.inputs, fitted.factors, served, fitted.weights, fitted.low_rank)
    folding = replace(
        folding,
        day=day,
        factors=factors,
        features=tuple(feature for feature in fitted.features if feature not in model.features),
        state_effects={name: _state_effects(fitted, name) for name in columns},
        unseen_weights={
            name: parent.unseen_weights[name] if parent else _unseen_weight(model, history, name, sample)
            for name in columns
        },
    )

    shifts = _by_slot(model, {name: _past_shifts(folding, name) for name in columns}, sample)
    averages = _by_slot(model, pair_averages(fitted, names, shards, sample), sample)
    folding = replace(
        folding,
        shifts=replace(shifts, intercept=sum(map(folding.unseen_effect, columns), 0.0)),
        averages=replace(parent.averages, intercept=0.0).overlaid(averages.slots, averages.values)
        if parent
        else averages,
    )
    if folding.training_only:
        so_far = replace(model, weights=folding.folded(model.weights))
        score = folding.as_logged(sample[0].day(history.timezone)).predictor(so_far)
        effect = average_effect(score, folding.training_only_effect(so_far), sample)
        folding = replace(folding, averages=replace(folding.averages, intercept=effect))
    return replace(model, weights=folding.folded(model.weights)), folding


def _state_effects(model: Model, column: str) -> Floats:
    """Return what each state of a column's levels adds to a fitted model's log odds.

    An age or a share that no row has had yet, as in a short log, is interpolated from its neighbours.
    """
    effects = np.zeros(len(AGE_OF_STATE), np.float32)
    # The levels that are in order begin with "unseen" for ages, and after it for shares.
    for factor, hashes, of_state, first in zip(
        past_factors(column), level_hashes(column), (AGE_OF_STATE, SHARE_OF_STATE), (1, 2), strict=True
    ):
        if (factor.name,) in model.features:
            weights = model.weights.of_levels(Levels(hashes))
            if len(learned := first + np.flatnonzero(weights[first:])):
                weights[first:] = np.interp(np.arange(first, len(weights)), learned, weights[learned])
            effects += weights[of_state]
    return effects


def _unseen_weight(model: Model, history: History, column: str, sample: Sequence[Shard]) -> float:
    """Return the average effect of levels' own weights on the rows for which they were unseen, at the sample's rate.

    It isn't 0, the mean of the weights: good levels get more traffic, and they gain more than bad levels lose.
    """
    slots, unseen = history.unseen_traffic(column)
    if not unseen.any():
        return 0.0
    positives, traffic = count_rows(rows_of(sample))
    base, shares = logit((positives + 0.5) / (traffic + 1)), unseen / unseen.sum()
    average = logit(np.sum(shares * expit(base + model.weights.table[slots]))) - base
    return float(average / (1 + _PRIOR_LAUNCHES * np.sum(shares * shares)))


def _past_shifts(folding: Folding, column: str) -> LevelTable:
    """Return the effect of each known level's past on the folding's day, less an unseen level's."""
    known, states = folding.history.states_on(column, folding.day)
    return LevelTable(known, folding.state_effects[column][states] - folding.unseen_effect(column))


def _by_slot(model: Model, shifts: Mapping[str, LevelTable], sample: Sequence[Shard]) -> Weights:
    """Return the shifts of several factors' levels as one table of weights.

    A slot that other features hit more often in the sample is left out, or a rare level could move a common one.
    """
    hits = {feature: list[Integers]() for feature in model.features}
    for piece in sample if shifts else ():
        for feature, levels in zip(model.features, model.levels(piece.columns), strict=True):
            hits[feature].append(model.weights.slots_of(levels).values)
    all_hits = np.sort(concatenate([slots for pieces in hits.values() for slots in pieces], np.uint32))
    owned = [LevelTable(np.empty(0, np.uint32), np.empty(0))]
    for name, (slots, values) in shifts.items():
        own = 2 * _occurrences(np.sort(np.concatenate(hits[name,])), slots) >= _occurrences(all_hits, slots)
        owned.append(LevelTable(slots[own], values[own]))
    slots, values = add_up(owned)
    return Weights(model.weights.bits, 0.0, slots, values.astype(np.float32))


def _occurrences(ascending: Integers, slots: Integers) -> Integers:
    """Return how often each slot occurs in a sorted array."""
    return np.asarray(np.searchsorted(ascending, slots, "right") - np.searchsorted(ascending, slots))


def _added(weights: Weights, shifts: Sequence[Weights], sign: int = 1) -> Weights:
    """Return the weights with the shifts added, or subtracted for a `sign` of -1. A shifted slot must be in use."""
    values = weights.values + sign * sum(shift.at(weights.slots) for shift in shifts if len(shift.slots))
    intercept = weights.intercept + sign * sum(shift.intercept for shift in shifts)
    return replace(weights, intercept=intercept, values=values)
