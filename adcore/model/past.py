"""A level's past: how long ago it first appeared and what share of the traffic it has had, on earlier days only.

These are two extra factors of a categorical column, which tell a model what new and rare levels are worth. Counting a
row's own day would leak, since a level that does well is then shown more.

Levels go by their slots, and days by their dates' ordinals. A state is one byte for both factors: 16 times the index
into `AGES`, plus the index into `SHARES`.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from adcore.compiled import Floats, Integers
from adcore.features.factors import Factor
from adcore.features.hashing import hash_key
from adcore.features.inputs import Input, hash_column
from adcore.memory import spill_if_needed
from adcore.rows.shard import Shard, rows_of

AGES = ("first day", "unseen", "1", "2", "3 or more", "from the start")
"""The levels of the age factor. The first day has no past, and a level that it shows is of no known age."""
_COMMONEST, _RAREST = 3, 16
"""The range of the powers of 1/4 by which shares are bucketed.

Larger shares are one bucket. Few levels have them, so a bucket each would only learn those levels by heart.
"""
SHARES = ("first day", "unseen", *(f"4^-{power}" for power in range(_COMMONEST, _RAREST + 1)))
"""The levels of the share factor. A bucket is named by its upper end, which the first one lacks."""
FIRST_DAY, UNSEEN = 0, 17
STATES = np.arange(16 * len(AGES), dtype=np.uint8)

_DAILY_DECAY = 0.85
"""A day's weight in a share, against the next day's. Lower makes shares noisy; higher makes them stale."""
_MIN_LAUNCHES = 10
"""The levels that must have appeared after the first day. With fewer, one level's luck is passed on to all new ones."""
_MIN_UNSEEN_SHARE = 0.005
"""The share of the traffic that must be on unseen levels. Lower slows fits for little gain; higher misses launches."""
_MAX_UNSEEN_SHARE = 0.99
"""The share of the traffic on unseen levels from which a column is a row id, whose levels have no past."""


class Sightings(NamedTuple):
    """The levels that a column showed on one day, or on all the days up to it."""

    day: int
    slots: Integers
    """In ascending order."""
    first_days: Integers
    traffic: Floats
    """Each level's rows before subsampling, with those of earlier days decayed."""


class LevelTable(NamedTuple):
    """A value for each of some levels of a column."""

    slots: Integers
    """In ascending order."""
    values: np.ndarray

    def lookup(self, hashes: pa.Array, bits: int, default: float) -> np.ndarray:
        """Return the value of each row's hashed level, or `default` where the table lacks it."""
        slots, codes = _distinct_slots(hashes, bits)
        at = np.minimum(np.searchsorted(self.slots, slots), len(self.slots) - 1)
        return np.asarray(np.where(self.slots[at] == slots, self.values[at], default)[codes])


def past_factors(column: str) -> tuple[Factor, Factor]:
    """Return a column's age factor and its share factor, which read the columns that `History.marked` adds."""
    age, share = (Factor(name, Input(name, "category"), training_only=True) for name in _factor_names(column))
    return age, share


def level_hashes(column: str) -> tuple[Integers, Integers]:
    """Return the hash of each of `AGES`, and of each of `SHARES`, as levels of a column's two factors."""
    age, share = _factor_names(column)
    return hash_column(pa.array(AGES), hash_key(age)), hash_column(pa.array(SHARES), hash_key(share))


def encoded_column(shard: Shard, column: str) -> pa.Array:
    """Return the hashed levels of a shard's categorical column."""
    return shard.columns[Input(column, "category").encoded_name]


@dataclass(frozen=True)
class History:
    """The levels that some categorical columns have shown, day by day."""

    columns: Mapping[str, Sequence[Sightings]]
    """Each column's sightings, oldest first."""
    bits: int
    timezone: str
    lag: int = 0
    """The whole days that labels take to close. A model knows nothing of those days, so no row's past has them."""
    origin: int = 0
    """The first day with a usual share of the traffic. It and any slivers before it count as the first day."""

    def extended(self, shards: Sequence[Shard]) -> "History":
        """Return the history with these rows added, which must be later than those that it has."""

        def count(piece: Shard) -> list[tuple[int, int, list[LevelTable]]]:
            weights, tables = piece.weights, []
            for name in names:
                slots, codes = _distinct_slots(encoded_column(piece, name), bits)
                tables.append(LevelTable(spill_if_needed(slots), spill_if_needed(np.bincount(codes, weights))))
            return [(piece.day(timezone), piece.start, tables)]

        names, bits, timezone = list(self.columns), self.bits, self.timezone
        columns = {name: list(earlier) for name, earlier in self.columns.items()}
        pieces = sorted(rows_of(shards).sum(count), key=lambda piece: piece[:2]) if names else []
        for day, of_day in groupby(pieces, lambda piece: piece[0]):
            for name, tables in zip(names, zip(*(piece[2] for piece in of_day), strict=True), strict=True):
                slots, traffic = add_up(tables)
                first_days = np.broadcast_to(day, len(slots))
                columns[name].append(Sightings(day, spill_if_needed(slots), first_days, spill_if_needed(traffic)))
        return replace(
            self, columns=columns, origin=self.origin or (_first_usual_day(columns[names[0]]) if names else 0)
        )

    def only(self, columns: Collection[str]) -> "History":
        """Return the history of just these columns."""
        return replace(self, columns={name: self.columns[name] for name in columns})

    @property
    def next_day(self) -> int:
        """The day on which bidders will use a model that has learned these rows."""
        return max((sightings[-1].day for sightings in self.columns.values()), default=0) + 1 + self.lag

    def unseen_traffic(self, column: str, since: int = 0) -> LevelTable:
        """Return the levels that were unseen on the days from `since` on, with their traffic while they were."""
        tally = _Tally(self.columns[column], self.origin)
        days = [each for each in self.columns[column] if each.day >= since]
        unseen = [(each, tally.states(each.day - self.lag, each.slots) == UNSEEN) for each in days]
        return add_up([LevelTable(each.slots[mask], each.traffic[mask]) for each, mask in unseen])

    def has_turnover(self, column: str) -> bool:
        """Return whether enough of a column's traffic is on new levels, in the later days, for a past to matter."""
        days = self.columns[column]
        later = days[len(days) // 2 :]
        share = self.unseen_traffic(column, later[0].day).values.sum() / sum(each.traffic.sum() for each in later)
        return (
            _MIN_UNSEEN_SHARE <= share < _MAX_UNSEEN_SHARE and len(_union(days)) - len(days[0].slots) >= _MIN_LAUNCHES
        )

    def states_on(self, column: str, day: int) -> LevelTable:
        """Return the state that each of a column's levels has on a day."""
        tally = _Tally(self.columns[column], self.origin)
        return LevelTable(tally.slots, tally.states(day - self.lag, tally.slots))

    def states_when_logged(self, column: str, since: int = 0) -> Iterator[tuple[int, LevelTable]]:
        """Yield each day from `since` on, with the states that the levels of its rows had on it."""
        tally = _Tally(self.columns[column], self.origin)
        for day, sightings in groupby((each for each in self.columns[column] if each.day >= since), _day_of):
            slots = _union(list(sightings))  # a day has two if an update began in the middle of it
            yield day, LevelTable(slots, spill_if_needed(tally.states(day - self.lag, slots)))

    def marked(self, shards: Sequence[Shard]) -> list[Shard]:
        """Return shards of this history's rows, with the columns of their age and share factors added."""

        def mark(shard: Shard) -> Shard:
            batch, day = shard.batch, shard.day(timezone)
            for name, by_day in tables.items():
                states = by_day[day].lookup(encoded_column(shard, name), bits, UNSEEN)
                (age, share), (ages, shares) = past_factors(name), hashes[name]
                batch = batch.append_column(age.input.encoded_name, pa.array(ages[states >> 4]))
                batch = batch.append_column(share.input.encoded_name, pa.array(shares[states & 15]))
            return Shard.from_batch(batch)

        tables = {name: dict(self.states_when_logged(name)) for name in self.columns}
        hashes, bits, timezone = {name: level_hashes(name) for name in tables}, self.bits, self.timezone
        return [shard.transformed(mark) if tables else shard for shard in shards]

    def compacted(self) -> "History":
        """Return the history with its older days merged. It gives the same states from its newest day on."""
        columns = {}
        for name, days in self.columns.items():
            older = [each for each in days if each.day < days[-1].day - self.lag]
            columns[name] = [_Tally(older, self.origin).merged(), *days[len(older) :]] if older else list(days)
        return replace(self, columns=columns)


class _Tally:
    """Running totals of one column's sightings, which give its levels' states for ever later days."""

    def __init__(self, sightings: Sequence[Sightings], origin: int) -> None:
        self.slots = _union(sightings)
        self._pending, self._newest = list(reversed(sightings)), sightings[-1].day
        self._origin = origin
        self._first_days = np.zeros(len(self.slots), np.int32)
        self._traffic, self._total = np.zeros(len(self.slots)), 0.0

    def states(self, day: int, slots: Integers) -> Integers:
        """Return the states of some of the levels, from the sightings before a day."""
        self._add_until(day)
        if day <= self._origin or not self._total:
            return np.full(len(slots), FIRST_DAY, np.uint8)
        at = np.searchsorted(self.slots, slots)
        first_days, shares = self._first_days[at], self._traffic[at] / self._total
        ages = np.where(first_days <= self._origin, len(AGES) - 1, 1 + np.minimum(day - first_days, 3))
        # The binary exponent is exact, so a share on a bucket's edge falls alike on every machine.
        powers = np.clip(-np.frexp(shares)[1] // 2, _COMMONEST, _RAREST)
        return np.where(first_days > 0, 16 * ages + 2 + powers - _COMMONEST, UNSEEN).astype(np.uint8)

    def merged(self) -> Sightings:
        """Return all the sightings as one."""
        self._add_until(self._newest + 1)
        return Sightings(self._newest, self.slots, self._first_days, self._traffic)

    def _add_until(self, day: int) -> None:
        """Add the pending sightings from before a day to the totals."""
        while self._pending and self._pending[-1].day < day:
            sightings = self._pending.pop()
            at, weight = np.searchsorted(self.slots, sightings.slots), _DAILY_DECAY ** (self._newest - sightings.day)
            self._first_days[at] = np.where(self._first_days[at] > 0, self._first_days[at], sightings.first_days)
            self._traffic[at] += weight * sightings.traffic
            self._total += weight * float(sightings.traffic.sum())


def _factor_names(column: str) -> tuple[str, str]:
    return f"{column}/age", f"{column}/share"


def _first_usual_day(days: Sequence[Sightings]) -> int:
    """Return the first day with half of the median day's traffic. Logs often begin in the middle of a day."""
    traffic = np.array([each.traffic.sum() for each in days])
    return days[int(np.argmax(traffic >= np.median(traffic) / 2))].day


def _day_of(sightings: Sightings) -> int:
    return sightings.day


def _union(sightings: Sequence[Sightings]) -> Integers:
    """Return the slots of all these sightings, in ascending order."""
    slots = np.sort(np.concatenate([each.slots for each in sightings]))
    return np.compress(np.append(True, slots[1:] != slots[:-1]), slots)


def add_up(tables: Sequence[LevelTable]) -> LevelTable:
    """Return the sum of each level's values in some tables, whose slots may be in any order."""
    slots, codes = np.unique(np.concatenate([table.slots for table in tables]), return_inverse=True)
    return LevelTable(slots, np.bincount(codes, np.concatenate([table.values for table in tables])).astype(float))


def _distinct_slots(hashes: pa.Array, bits: int) -> tuple[Integers, Integers]:
    """Return the slots of a column's distinct hashes, and each row's index into them."""
    encoded = hashes.dictionary_encode()
    return encoded.dictionary.to_numpy() & np.uint32((1 << bits) - 1), encoded.indices.to_numpy()
