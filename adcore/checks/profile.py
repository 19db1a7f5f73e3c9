"""A day's profile: the counts that the data checks compare, small enough to keep in the store for good."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict

from adcore.checks.scope import Scope, outside_mask, scopes_overlapping
from adcore.compiled import Floats, Integers
from adcore.days.contingency import ContingencyTable, add_tables
from adcore.days.day import HOURS, Day
from adcore.features.factors import Factor
from adcore.features.inputs import Input, Inputs
from adcore.features.levels import Levels
from adcore.logs.calendar import HOUR_LENGTH, Calendar
from adcore.rows.shard import Shard, rows_of

_MOST_LEVELS = 5000
"""Of each column, the most frequent. More would test rarer levels, and make every stored day larger."""
_COUNTS = np.dtype([("level", "<u4"), ("positives", "<f4"), ("negatives", "<f4")])

NO_NUMBER = 0
"""The level of a number that is missing or zero. Any other's tells its sign and its size, to an eighth of an octave."""
_BINS_PER_OCTAVE, _MOST_OCTAVES = 8, 128


class Profile(BaseModel):
    """Negatives are counted as traffic, so profiles compare however each day was sampled."""

    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")

    date: datetime.date
    start: int
    stop: int
    hourly_rows: list[int]
    """As logged. The counts further down leave out the rows of incidents."""
    repeats: tuple[int, int]
    """How many of the log's rows repeat another, and among how many, whatever their counts."""
    absent: list[str]
    hourly_positives: list[float]
    hourly_negatives: list[float]
    sampling_rate: float
    """Traffic times this is about the number of negatives that were really seen, which is what chance depends on."""
    counts: dict[str, bytes]
    """By `Input.encoded_name`: levels in order, with their positives and negatives."""

    @property
    def positives(self) -> float:
        return sum(self.hourly_positives)

    @property
    def negatives(self) -> float:
        return sum(self.hourly_negatives)

    @property
    def odds(self) -> float:
        return odds_of([self])

    @property
    def rows(self) -> float:
        return self.positives + self.sampling_rate * self.negatives

    def table(self, column: Input) -> ContingencyTable:
        """Return a column's counts, with `rows` for those that were really seen. It is empty if there are none."""
        counts = np.frombuffer(self.counts.get(column.encoded_name, b""), _COUNTS)
        positives, negatives = counts["positives"].astype(float), counts["negatives"].astype(float)
        texts = pa.nulls(len(counts), pa.large_string())
        return ContingencyTable(
            counts["level"].copy(), positives + self.sampling_rate * negatives, positives, negatives, texts
        )


def odds_of(profiles: Sequence[Profile]) -> float:
    """Return their positives for each negative."""
    return (sum(each.positives for each in profiles) + 0.5) / (sum(each.negatives for each in profiles) + 0.5)


def octaves(levels: Integers) -> Floats:
    """Return log2 of the size of the numbers that have these levels."""
    return np.asarray((levels // 2 - 1) / _BINS_PER_OCTAVE - _MOST_OCTAVES)


@dataclass(frozen=True)
class DayRows:
    """The rows of a day that are outside some scopes, and counts of them."""

    day: Day
    inputs: Inputs
    excluded: tuple[Scope, ...] = ()

    @property
    def columns(self) -> list[Input]:
        return [column for column in self.inputs.columns if column.kind != "time"]

    @property
    def calendar(self) -> Calendar:
        return Calendar(self.inputs.timezone)

    def without(self, scopes: Sequence[Scope]) -> "DayRows":
        more = scopes_overlapping(scopes, self.day)
        return DayRows(self.day, self.inputs, (*self.excluded, *more)) if more else self

    @cached_property
    def profile(self) -> Profile:
        day, excluded, start = self.day, self.excluded, self.day.start
        # The day's own tables cost nothing, but they have every row, and take open rows for negatives.
        uncounted = [column for column in self.columns if excluded or day.is_open or column.kind == "number"]

        def sums(shard: Shard) -> tuple[Floats, Floats, int, "_Tables"]:
            positives, negatives = _weights(shard, excluded)
            hours = (shard.times - start) // HOUR_LENGTH
            hourly = np.array([np.bincount(hours, each, HOURS) for each in (positives, negatives)], float)
            tables = {
                column: _table(_levels(column, shard), shard.counts, positives, negatives) for column in uncounted
            }
            moments = np.array([negatives.sum(), negatives @ (negatives / shard.counts)])
            return hourly, moments, int(np.count_nonzero(shard.labels)), _Tables(tables)

        hourly, (traffic, squares), stored_positives, counted = rows_of([day.shard]).sum(sums)
        if not (excluded or day.is_open):
            hourly = np.array([day.hourly_positives, day.hourly_negatives])
        tables = {c: counted.tables[c] if c in uncounted else day.tables[c.name] for c in self.columns}
        keyless = day.identical_positives, max(stored_positives, 1)
        return Profile(
            date=day.date,
            start=day.start,
            stop=day.stop,
            hourly_rows=day.hourly_rows,
            repeats=(day.duplicates, day.records + day.duplicates) if day.duplicates else keyless,
            absent=day.absent,
            hourly_positives=hourly[0].tolist(),
            hourly_negatives=hourly[1].tolist(),
            sampling_rate=traffic / squares if squares else 1.0,
            counts={column.encoded_name: _packed(table) for column, table in tables.items()},
        )

    def by_hour(self, column: Input, levels: Integers) -> Floats:
        """Return the positives and negatives of some levels, given in order, with the shape (2, levels, hours)."""
        excluded, start = self.excluded, self.day.start

        def sums(shard: Shard) -> Floats:
            found = _levels(column, shard)
            places = np.searchsorted(levels, found.values)
            wanted = np.append(levels, -1)[places] == found.values
            cells = (places * HOURS + found.repeat_per_value((shard.times - start) // HOUR_LENGTH))[wanted]
            weights = (found.repeat_per_value(each)[wanted] for each in _weights(shard, excluded))
            return np.array([np.bincount(cells, each, len(levels) * HOURS) for each in weights], float)

        return rows_of([self.day.shard]).sum(sums).reshape(2, len(levels), HOURS)

    def describe_level(self, column: Input, level: int) -> str:
        """Word a level for a message. The day's tables have no text for a rare one."""
        table = self.day.tables[column.name]
        [place] = table.indices_of(np.array([level], np.uint32))
        text = table.texts[place].as_py() if place >= 0 else None
        return f"{column.name} = {'a rare value' if text is None else repr(text[:60])}"


@dataclass(frozen=True)
class _Tables:
    """Tables by column, which add up over pieces of a shard."""

    tables: dict[Input, ContingencyTable]

    def __add__(self, other: "_Tables") -> "_Tables":
        return _Tables({c: _largest(add_tables([table, other.tables[c]]), 20) for c, table in self.tables.items()})


def _weights(shard: Shard, excluded: Sequence[Scope]) -> tuple[Floats, Floats]:
    """Return what each row adds to the positives, and to the negatives."""
    weights = shard.weights * outside_mask(excluded, shard)
    return weights * shard.labels, weights * (1.0 - shard.labels)


def _levels(column: Input, shard: Shard) -> Levels:
    encoded = shard.columns[column.encoded_name]
    if column.kind != "number":
        return Factor(column.name, column).levels(encoded, "UTC")
    numbers = np.nan_to_num(encoded.to_numpy())
    sizes = np.log2(np.clip(np.abs(numbers), 2.0**-_MOST_OCTAVES, 2.0**_MOST_OCTAVES)) + _MOST_OCTAVES
    levels = 2 * (1 + np.round(_BINS_PER_OCTAVE * sizes)) + (numbers < 0)
    return Levels(np.where(numbers == 0, NO_NUMBER, levels).astype(np.uint32))


def _table(levels: Levels, counts: Integers, positives: Floats, negatives: Floats) -> ContingencyTable:
    positives, negatives = levels.repeat_per_value(positives), levels.repeat_per_value(negatives)
    rows = (positives + negatives > 0) * levels.repeat_per_value(counts).astype(float)
    table = add_tables(
        [ContingencyTable(levels.values, rows, positives, negatives, pa.nulls(len(rows), pa.large_string()))]
    )
    return table.filter(table.rows > 0)


def _largest(table: ContingencyTable, times: int = 1) -> ContingencyTable:
    chosen = np.zeros(len(table.levels), bool)
    chosen[np.argsort(-table.rows, kind="stable")[: times * _MOST_LEVELS]] = True
    return table.filter(chosen)


def _packed(table: ContingencyTable) -> bytes:
    table = _largest(table)
    counts = np.empty(len(table.levels), _COUNTS)
    counts["level"], counts["positives"], counts["negatives"] = table.levels, table.positives, table.negatives
    return counts.tobytes()
