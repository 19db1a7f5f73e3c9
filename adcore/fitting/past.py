"""A level's past: how long ago it first appeared and what share of the traffic it has had, on earlier days only.

These are two extra factors of a categorical column, which tell a model what new and rare levels are worth. Counting a
row's own day would leak, since a level that does well is then shown more.

A restart is a day whose new levels needn't be new at all: the first day, one after a gap, or one on which ids were
re-coded. Only a lower bound on their age is known.

Levels go by their slots, and days by their dates' ordinals. A state is one byte that stands for both factors' levels.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from adcore import memory
from adcore.compiled import Floats, Integers
from adcore.features.factors import Factor
from adcore.features.hashing import hash_key
from adcore.features.inputs import Input, hash_column
from adcore.features.levels import scatter
from adcore.fitting.level_tables import LevelTable, add_up, distinct_slots, encoded_column
from adcore.fitting.slots import SlotSet
from adcore.memory import spill_if_needed
from adcore.rows.shard import Shard, rows_of

AGES = ("restart", "unseen", "1", "2", "3 or more", "unknown", "2 or more", "1 or more")
"""The levels of the age factor, with like ones side by side. The last three are for levels from a restart."""
_COMMONEST, _RAREST = 3, 16
"""The range of the powers of 1/4 by which shares are bucketed.

Larger shares are one bucket. Few levels have them, so a bucket each would only learn those levels by heart.
"""
SHARES = ("restart", "unseen", *(f"4^-{power}" for power in range(_COMMONEST, _RAREST + 1)))
"""The levels of the share factor. A bucket is named by its upper end, which the first one lacks."""
AGE_OF_STATE: Integers = np.repeat(np.arange(len(AGES)), len(SHARES))
"""Each state's index into `AGES`."""
SHARE_OF_STATE: Integers = np.tile(np.arange(len(SHARES)), len(AGES))
"""Each state's index into `SHARES`."""
_RESTART, UNSEEN = 0, len(SHARES) + 1
"""The states of a level that no earlier day had: if it appeared on a restart, and otherwise."""

_DAILY_DECAY = 0.85
"""A day's weight in a share, against the next day's. Lower makes shares noisy; higher makes them stale."""
_RESTART_SHARE, _RESTART_ODDS = 1 / 3, 4
"""The share of a day's traffic on new levels that makes a restart, if its odds are also this many times the usual.

Lower takes a day of many launches for a restart, and learns nothing from them; higher ages old levels as if new.
"""
_MIN_LAUNCHES = 10
"""The levels that must have appeared on other days than restarts. With fewer, their luck is passed on to new ones."""
_MIN_NEW_SHARE = 0.005
"""The share of the traffic that must be on new levels. Lower slows fits for little gain; higher misses launches."""
_MIN_KNOWN_SHARE = 0.01
"""The share of the traffic that must be on known levels, beyond twice the collisions. Lower gives row ids a past."""
_BYTES_PER_LEVEL = 64
"""The memory that working out states takes for each level. Higher refuses more; lower may overrun the budget."""


class LevelCounts(NamedTuple):
    """The levels that a column had on one day, or on all the days up to it."""

    day: int
    slots: Integers
    """In ascending order."""
    first_days: Integers
    """The day to record as a level's first, unless earlier counts have the level."""
    from_restart: np.ndarray
    """Whether that day is a restart."""
    traffic: Floats
    """Each level's rows before subsampling, with those of earlier days decayed."""

    @property
    def is_restart(self) -> bool:
        return bool(self.from_restart[0])


class _NewLevels(NamedTuple):
    """What is new in one day's counts."""

    launches: int
    share: float
    """The new levels' share of the traffic."""
    occupancy: float
    """The share of all slots that earlier days used, which is the chance that a new level passes for known."""


def past_factors(column: str) -> tuple[Factor, Factor]:
    """Return a column's age factor and its share factor, which read the columns that `History.marked` adds."""
    age, share = (
        Factor(name, Input(name, "category"), is_folded=True) for name in (f"{column}/age", f"{column}/share")
    )
    return age, share


def level_hashes(column: str) -> tuple[Integers, Integers]:
    """Return the hash of each of `AGES`, and of each of `SHARES`, as levels of a column's two factors."""
    age, share = past_factors(column)
    return hash_column(pa.array(AGES), hash_key(age.name)), hash_column(pa.array(SHARES), hash_key(share.name))


@dataclass(frozen=True)
class History:
    """The levels that some categorical columns have had, day by day."""

    columns: Mapping[str, Sequence[LevelCounts]]
    """Each column's counts, oldest first."""
    bits: int
    timezone: str
    lag: int = 0
    """The whole days that labels take to close. A model knows nothing of those days, so no row's past has them."""
    usual_new_shares: Mapping[str, float] = field(default_factory=dict)
    """Each column's median share of a day's traffic on new levels, in the rows that the history began with."""

    def extended(self, shards: Sequence[Shard]) -> "History":
        """Return the history with these rows added, which must be later than those that it has."""
        columns, usual = {}, dict(self.usual_new_shares)
        for name, added in _count_levels(shards, list(self.columns), self.bits, self.timezone).items():
            days = list(self.columns[name])
            if days and added and days[-1].day == added[0].day:  # an update that began in the middle of a day
                added[0] = _of_day(added[0].day, [LevelTable(c.slots, c.traffic) for c in (days.pop(), added[0])])
            shares = [new.share for new in _new_levels([*days, *added], self.bits)][len(days) :]
            usual.setdefault(name, float(np.median(shares[1:] or shares)))
            for counts, share in zip(added, shares, strict=True):
                if _is_restart(counts.day, share, usual[name], days[-1] if days else None):
                    counts = counts._replace(from_restart=np.broadcast_to(True, len(counts.slots)))
                days.append(counts)
            columns[name] = days
        return replace(self, columns=columns, usual_new_shares=usual)

    def only(self, columns: Collection[str]) -> "History":
        """Return the history of just these columns."""
        return replace(self, columns={name: self.columns[name] for name in columns})

    @property
    def next_day(self) -> int:
        """The day on which bidders will use a model that has learned these rows."""
        return max((days[-1].day for days in self.columns.values()), default=0) + 1 + self.lag

    def level_count(self, column: str) -> int:
        """Return the number of levels that a column has had."""
        return len(_union(self.columns[column], self.bits))

    def turnover(self, column: str) -> float:
        """Return the share of a column's traffic that is on new levels in the later days, if a past can matter.

        It is 0 for a column with few launches or little traffic on them, and for a row id.
        """
        days = self.columns[column]
        news = [new for counts, new in zip(days, _new_levels(days, self.bits), strict=True) if not counts.is_restart]
        if sum(new.launches for new in news) < _MIN_LAUNCHES:
            return 0.0
        _, share, occupancy = np.array(news[len(news) // 2 :]).mean(axis=0)
        return float(share) if _MIN_NEW_SHARE <= share < 1 - min(2 * occupancy, 0.5) - _MIN_KNOWN_SHARE else 0.0

    def unseen_traffic(self, column: str) -> LevelTable:
        """Return each of a column's levels with the traffic that it had while it was unseen."""
        tally = _Tally(self.columns[column], self.bits)
        traffic = np.zeros(len(tally.slots))
        for counts in self.columns[column]:
            is_unseen = tally.states(counts.day - self.lag, counts.slots) == UNSEEN
            traffic[np.searchsorted(tally.slots, counts.slots)] += counts.traffic * is_unseen
        return LevelTable(tally.slots, traffic)

    def states_on(self, column: str, day: int) -> LevelTable:
        """Return the state that each of a column's levels has on a day, or on the earliest day that can be told."""
        days = self.columns[column]
        tally = _Tally(days, self.bits)
        return LevelTable(tally.slots, tally.states(max(day - self.lag, days[0].day + 1), tally.slots))

    def states_when_logged(self, column: str, since: int = 0) -> Iterator[tuple[int, LevelTable]]:
        """Yield each day from `since` on, with the states that the levels of its rows had on it."""
        tally = _Tally(self.columns[column], self.bits)
        for day, slots, *_ in (each for each in self.columns[column] if each.day >= since):
            yield day, LevelTable(slots, spill_if_needed(tally.states(day - self.lag, slots)))

    def marked(self, shards: Sequence[Shard]) -> list[Shard]:
        """Return shards of this history's rows, with the columns of their age and share factors added."""
        if not self.columns:
            return list(shards)
        days = [rows_of([shard.slice(0, 1)]).sum(partial(Shard.day, timezone=self.timezone)) for shard in shards]
        tables = {name: dict(self.states_when_logged(name, days[0])) for name in self.columns}
        return [
            shard.transformed(partial(_mark, {name: by_day[day] for name, by_day in tables.items()}, self.bits))
            for shard, day in zip(shards, days, strict=True)
        ]

    def compacted(self) -> "History":
        """Return the history with its older days merged. It gives the same states from the day before its newest on."""
        columns = {}
        for name, days in self.columns.items():
            older = [each for each in days if each.day < days[-1].day - 1 - self.lag]
            columns[name] = [_Tally(older, self.bits).merged(), *days[len(older) :]] if older else list(days)
        return replace(self, columns=columns)


class _Tally:
    """Running totals of one column's counts, which give its levels' states for ever later days."""

    def __init__(self, days: Sequence[LevelCounts], bits: int) -> None:
        self.slots = _union(days, bits)
        job = f"the past of {len(self.slots):,} levels"
        memory.require(_BYTES_PER_LEVEL * len(self.slots), job, "use fewer days or bits, or set selection.past = false")
        self._pending = [(counts, spill_if_needed(np.searchsorted(self.slots, counts.slots))) for counts in days[::-1]]
        self._newest, self._first_days = days[-1].day, np.zeros(len(self.slots), np.int32)
        self._from_restart = np.zeros(len(self.slots), bool)
        for counts, at in self._pending:  # the oldest is written last
            self._first_days[at], self._from_restart[at] = counts.first_days, counts.from_restart
        self._traffic, self._total = np.zeros(len(self.slots)), 0.0

    def states(self, day: int, slots: Integers) -> Integers:
        """Return the states of some of the levels, from the counts before a day."""
        self._add_until(day)
        at = np.searchsorted(self.slots, slots)
        days, is_unknown, traffic = np.minimum(day - self._first_days[at], 3), self._from_restart[at], self._traffic[at]
        ages = np.where(is_unknown, len(AGES) - days, AGES.index("unseen") + days)
        # The binary exponent is exact, so a share on a bucket's edge falls alike on every machine.
        powers = np.clip(-np.frexp(traffic / (self._total or 1))[1] // 2, _COMMONEST, _RAREST)
        known = len(SHARES) * ages + SHARES.index("unseen") + 1 + powers - _COMMONEST
        return np.where(traffic > 0, known, np.where(is_unknown, _RESTART, UNSEEN)).astype(np.uint8)

    def merged(self) -> LevelCounts:
        """Return all the counts as one."""
        self._add_until(self._newest + 1)
        return LevelCounts(self._newest, self.slots, self._first_days, self._from_restart, self._traffic)

    def _add_until(self, day: int) -> None:
        """Add the pending counts from before a day to the totals."""
        while self._pending and self._pending[-1][0].day < day:
            counts, at = self._pending.pop()
            weight = _DAILY_DECAY ** (self._newest - counts.day)
            self._traffic[at] += weight * counts.traffic
            self._total += weight * float(counts.traffic.sum())


def _count_levels(
    shards: Sequence[Shard], columns: Sequence[str], bits: int, timezone: str
) -> dict[str, list[LevelCounts]]:
    """Return each column's counts on each day of the shards, in one pass."""

    def count(piece: Shard) -> list[tuple[int, int, list[LevelTable]]]:
        weights, tables = piece.weights, []
        for name in columns:
            slots, codes = distinct_slots(encoded_column(piece, name), bits)
            scatter(codes, None, weights, traffic := np.zeros(len(slots)))
            tables.append(LevelTable(spill_if_needed(slots), spill_if_needed(traffic)))
        return [(piece.day(timezone), piece.start, tables)]

    counted: dict[str, list[LevelCounts]] = {name: [] for name in columns}
    pieces = sorted(rows_of(shards).sum(count), key=lambda piece: piece[:2]) if columns else []
    for day, of_day in groupby(pieces, lambda piece: piece[0]):
        for name, tables in zip(columns, zip(*(piece[2] for piece in of_day), strict=True), strict=True):
            counted[name].append(_of_day(day, tables))
            memory.release_pages()
    return counted


def _of_day(day: int, tables: Sequence[LevelTable]) -> LevelCounts:
    """Return one day's counts, from the levels' traffic in its parts."""
    slots, traffic = map(spill_if_needed, add_up(tables))
    first_days, from_restart = (np.broadcast_to(value, len(slots)) for value in (day, False))
    return LevelCounts(day, slots, first_days, from_restart, traffic)


def _new_levels(days: Sequence[LevelCounts], bits: int) -> Iterator[_NewLevels]:
    """Yield, for each day's counts, the levels that no earlier counts have."""
    seen, total = SlotSet.empty(bits), 0
    for counts in days:
        is_new = ~seen.contains(counts.slots)
        yield _NewLevels(int(is_new.sum()), float(counts.traffic[is_new].sum() / counts.traffic.sum()), total / 2**bits)
        seen.add(counts.slots)
        total += int(is_new.sum())
        memory.release_pages()


def _is_restart(day: int, new_share: float, usual: float, previous: LevelCounts | None) -> bool:
    """Return whether a day is a restart, given its share of traffic on new levels and the counts before it."""
    if not previous or day > previous.day + 1:
        return True
    return new_share > _RESTART_SHARE and new_share * (1 - usual) > _RESTART_ODDS * usual * (1 - new_share)


def _mark(states: Mapping[str, LevelTable], bits: int, shard: Shard) -> Shard:
    """Return the shard with an age and a share column for each column of `states`."""
    batch = shard.batch
    for name, table in states.items():
        of_rows = table.lookup(encoded_column(shard, name), bits, UNSEEN)
        for factor, hashes, of_state in zip(
            past_factors(name), level_hashes(name), (AGE_OF_STATE, SHARE_OF_STATE), strict=True
        ):
            batch = batch.append_column(factor.input.encoded_name, pa.array(hashes[of_state][of_rows]))
    return Shard.from_batch(batch)


def _union(days: Sequence[LevelCounts], bits: int) -> Integers:
    """Return the slots of all these counts, in ascending order."""
    if len(days) == 1:
        return days[0].slots
    union = SlotSet.empty(bits)
    for counts in days:
        union.add(counts.slots)
    return union.members()
