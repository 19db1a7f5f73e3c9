"""Folding: turning a fitted model into one that needs only what bidders send.

The factors of a level's past are folded into the weights. What an unseen level is worth goes into the intercept, and
each known level's slot gets the difference. That is exact for one day: the day on which bidders will use the model.
Training-only columns are averaged out: their features go, and the intercept keeps the mean prediction on recent rows.

The weights of the features that go stay in the table, where only an update looks for them.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from adcore.compiled import Floats, Integers
from adcore.features.factors import Factor
from adcore.features.levels import Feature
from adcore.model.model import Model, Weights, build_model
from adcore.model.past import STATES, UNSEEN, History, LevelTable, encoded_column, level_hashes, past_factors
from adcore.rows.shard import Shard, rows_of
from adcore.rows.slicing import count_rows, recent_sample

_PRIOR_LAUNCHES = 4
"""The number of equally large new levels at which their average effect is believed by half.

Lower passes one large launch's luck on to the next; higher leaves new levels under-predicted.
"""
_MAX_AVERAGE_EFFECT = 50.0
"""The bound, in log odds, within which the average effect of the training-only columns is searched for."""


@dataclass(frozen=True)
class Ageing:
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
    worth: Mapping[str, Floats]
    """For each column with a past, what each state adds to a row's log odds."""
    premiums: Mapping[str, float]
    """For each column with a past, what stands in for the weight of its own that an unseen level doesn't have yet."""
    shifts: Weights
    """What was added to the weights and to the intercept."""
    average_effect: float
    """The part of the intercept's shift that stands for the training-only columns."""

    @classmethod
    def of_nothing(cls, history: History) -> "Folding":
        """Return the folding of a model that is published as it was fitted."""
        no_shifts = Weights(history.bits, 0, np.empty(0, np.uint32), np.empty(0, np.float32))
        return cls(history, 0, (), (), {}, {}, no_shifts, 0)

    @property
    def training_only(self) -> list[Factor]:
        """The factors of the log's training-only columns, which leaves out those of a level's past."""
        past = {factor for name in self.worth for factor in past_factors(name)}
        return [factor for factor in self.factors if factor not in past]

    def worth_of_unseen(self, column: str) -> float:
        """Return what a level that training never saw adds to a row's log odds."""
        return float(self.worth[column][UNSEEN]) + self.premiums[column]

    def folded(self, fitted: Weights) -> Weights:
        """Return the fitted weights as they are published."""
        return _shifted(fitted, self.shifts)

    def unfolded(self, model: Model) -> Model:
        """Return the model as it was fitted, with whatever has been done to its weights since folding."""
        shifts = self.shifts
        weights = _shifted(model.weights, replace(shifts, intercept=-shifts.intercept, values=-shifts.values))
        return Model(model.inputs, (*model.factors, *self.factors), (*model.features, *self.features), weights)

    def training_only_effect(self, model: Model) -> Callable[[Shard], Floats]:
        """Return a function that gives what the training-only columns add to each row's score, beyond their average."""
        factors, weights = self.training_only, model.weights
        names = {factor.name for factor in factors}
        alone = build_model(model.inputs, factors, (f for f in self.features if names.issuperset(f)), weights)
        offset = weights.intercept + self.average_effect
        return lambda shard: alone.scores(shard.columns, shard.stored_rows) - offset

    def as_logged(self, since: int) -> Ageing:
        """Return the ageing that gives each learned row, from a day on, the past that it had on its own day."""
        tables = {name: self._differences(name, self.history.states_when_logged(name, since)) for name in self.worth}
        return Ageing(tables, self.history.bits, self.history.timezone)

    def as_logged_predictor(self, model: Model) -> Callable[[Shard], Floats]:
        """Return a function that scores learned rows as the fit did: with their own past and training-only columns."""
        score, effect = self.as_logged(0).predictor(model), self.training_only_effect(model)
        return lambda shard: score(shard) + effect(shard)

    def as_of(self, days: Mapping[str, int]) -> Ageing:
        """Return the ageing that gives every row the past of one day, which may differ by column."""
        states = {name: self.history.states_on(name, day) for name, day in days.items()}
        tables = {name: self._differences(name, [(None, table)]) for name, table in states.items()}
        return Ageing(tables, self.history.bits, self.history.timezone)

    def _differences(
        self, column: str, states: Iterable[tuple[int | None, LevelTable]]
    ) -> dict[int | None, LevelTable]:
        """Return, for each table of a column's states, what they are worth beyond the states that were folded in."""
        worth, folded = self.worth[column], self.history.states_on(column, self.day)
        return {
            day: LevelTable(slots, worth[then] - worth[folded.values[np.searchsorted(folded.slots, slots)]])
            for day, (slots, then) in states
        }


def fold(
    fitted: Model, history: History, day: int, shards: Sequence[Shard], premiums: Mapping[str, float] | None = None
) -> tuple[Model, Folding]:
    """Return the model that bidders can use on a day in place of a fitted one, and what was folded out of it.

    `history` has the columns whose past the model uses, and `shards` the rows that it was fitted on. An update
    has too few days to measure `premiums` on, so it passes its parent's.
    """
    folding = Folding.of_nothing(history)
    if not (factors := tuple(factor for factor in fitted.factors if factor.training_only)):
        return fitted, folding
    names, sample = {factor.name for factor in factors}, recent_sample(shards)
    model = build_model(fitted.inputs, fitted.factors, filter(names.isdisjoint, fitted.features), fitted.weights)
    features = tuple(feature for feature in fitted.features if feature not in model.features)
    worth = {name: _worth_of_states(fitted, name) for name in history.columns}
    premiums = premiums or {name: _premium(fitted.weights, history.unseen_traffic(name), sample) for name in worth}
    folding = replace(folding, day=day, factors=factors, features=features, worth=worth, premiums=premiums)
    if worth:
        folding = replace(folding, shifts=_past_shifts(model, folding, sample))
    if folding.training_only:
        effect = _average_effect(replace(model, weights=folding.folded(model.weights)), folding, sample)
        shifts = replace(folding.shifts, intercept=folding.shifts.intercept + effect)
        folding = replace(folding, shifts=shifts, average_effect=effect)
    return replace(model, weights=folding.folded(model.weights)), folding


def _worth_of_states(model: Model, column: str) -> Floats:
    """Return what each state of a column's levels adds to a fitted model's log odds.

    An age or a share that no row has had yet, as in a short log, is interpolated from its neighbours.
    """
    worth = np.zeros(len(STATES), np.float32)
    for factor, hashes, indices in zip(
        past_factors(column), level_hashes(column), (STATES >> 4, STATES & 15), strict=True
    ):
        weights = model.weights.table[hashes % len(model.weights.table)]
        if (factor.name,) in model.features and len(learned := np.flatnonzero(weights)):
            worth += np.interp(indices, learned, weights[learned])
    return worth


def _premium(weights: Weights, unseen: LevelTable, sample: Sequence[Shard]) -> float:
    """Return the average effect of levels' own weights on the `unseen` traffic, at the sample's rate of positives.

    It isn't 0, the mean of the weights: good levels get more traffic, and they gain more than bad levels lose.
    """
    if not len(unseen.slots):
        return 0.0
    positives, traffic = count_rows(rows_of(sample))
    base, shares = logit((positives + 0.5) / (traffic + 1)), unseen.values / unseen.values.sum()
    average = logit(shares @ expit(base + weights.table[unseen.slots])) - base
    return float(average / (1 + _PRIOR_LAUNCHES * shares @ shares))


def _past_shifts(model: Model, folding: Folding, sample: Sequence[Shard]) -> Weights:
    """Return what folding the levels' past adds to a model's intercept and slots.

    A slot that other features hit more often in the sample is left alone, or a rare level could move a common one.
    """
    bits, hits = model.weights.bits, {feature: list[Integers]() for feature in model.features}
    for piece in sample:
        for feature, levels in zip(model.features, model.levels(piece.columns), strict=True):
            hits[feature].append(model.weights.slots_of(levels).values)
    all_hits = np.sort(np.concatenate([slots for pieces in hits.values() for slots in pieces]))
    slots, shifts = [], []
    for column, worth in folding.worth.items():
        known, states = folding.history.states_on(column, folding.day)
        own = 2 * _occurrences(np.sort(np.concatenate(hits[column,])), known) >= _occurrences(all_hits, known)
        slots.append(known[own])
        shifts.append(worth[states[own]] - folding.worth_of_unseen(column))
    distinct, codes = np.unique(np.concatenate(slots), return_inverse=True)
    intercept = sum(map(folding.worth_of_unseen, folding.worth))
    return Weights(bits, intercept, distinct, np.bincount(codes, np.concatenate(shifts)).astype(np.float32))


def _average_effect(model: Model, folding: Folding, sample: Sequence[Shard]) -> float:
    """Return the constant that gives the sample the same mean probability as its training-only columns' weights do."""
    score = folding.as_logged(sample[0].day(model.inputs.timezone)).predictor(model)
    scores, effects, traffic = (
        np.concatenate([*map(per_row, sample)])
        for per_row in (score, folding.training_only_effect(model), lambda piece: piece.weights)
    )
    if not np.isfinite(positives := traffic @ expit(scores + effects)):
        return np.nan  # the gate reports weights that aren't finite
    return float(brentq(lambda c: traffic @ expit(scores + c) - positives, -_MAX_AVERAGE_EFFECT, _MAX_AVERAGE_EFFECT))


def _occurrences(ascending: Integers, slots: Integers) -> Integers:
    """Return how often each slot occurs in a sorted array."""
    return np.asarray(np.searchsorted(ascending, slots, "right") - np.searchsorted(ascending, slots))


def _shifted(weights: Weights, shifts: Weights) -> Weights:
    """Return the weights with the shifts added. Every shifted slot must be in use."""
    values = weights.values + shifts.table[weights.slots] if len(shifts.slots) else weights.values
    return replace(weights, intercept=weights.intercept + shifts.intercept, values=values)
