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
from adcore.features.levels import Levels, find_levels
from adcore.logs.calendar import HOUR_LENGTH, Calendar
from adcore.rows.shard import Shard, rows_of

_MAX_LEVELS = 5000
"""How many of a column's most frequent levels a profile keeps.

More make every stored day larger; fewer leave rarer levels untested.
"""
_COUNTS = np.dtype([("level", "<u4"), ("positives", "<f4"), ("negatives", "<f4")])
"""The stored layout of one level's counts."""

NO_NUMBER = 0
"""The level of a number that is missing or zero. Any other number's level encodes its sign and magnitude."""
_BINS_PER_OCTAVE = 8
"""The levels for each doubling of a number's magnitude. More enlarge profiles; fewer blur a rescaling."""
_MAX_OCTAVES = 128
"""The bound on |log2| of a number's magnitude, which is about the range of a float32."""


class Profile(BaseModel):
    """A day's counts for the data checks: positives and negatives by hour, and by level of each column.

    Negatives are counted as traffic, so profiles compare however each day was subsampled.
    """

    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")

    date: datetime.date
    start: int
    stop: int
    hourly_rows: list[int]
    """Each hour's rows as logged. The counts of positives and negatives leave out the rows of incidents."""
    repeats: tuple[int, int]
    """How many of the log's rows repeat another, and among how many, whatever their counts."""
    absent: list[str]
    """The columns that the day's files lack."""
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
        """The day's positives per negative."""
        return odds_of([self])

    @property
    def rows(self) -> float:
        """The effective sample size: the positives, plus about as many negatives as sampling kept."""
        return self.positives + self.sampling_rate * self.negatives

    def table(self, column: Input) -> ContingencyTable:
        """Return a column's contingency table, whose `rows` count the rows left after sampling.

        The table is empty if the profile lacks the column.
        """
        counts = np.frombuffer(self.counts.get(column.encoded_name, b""), _COUNTS)
        positives, negatives = counts["positives"].astype(float), counts["negatives"].astype(float)
        texts = pa.nulls(len(counts), pa.large_string())
        return ContingencyTable(
            counts["level"].copy(), positives + self.sampling_rate * negatives, positives, negatives, texts
        )


def odds_of(profiles: Sequence[Profile]) -> float:
    """Return the profiles' pooled positives per negative, with half a count added to each."""
    return (sum(profile.positives for profile in profiles) + 0.5) / (
        sum(profile.negatives for profile in profiles) + 0.5
    )


def octaves(levels: Integers) -> Floats:
    """Return log2 of the magnitude of the numbers that have these levels."""
    return np.asarray((levels // 2 - 1) / _BINS_PER_OCTAVE - _MAX_OCTAVES)


@dataclass(frozen=True)
class DayRows:
    """What a data check looks at: a day's rows outside the `excluded` scopes, which it counts on demand."""

    day: Day
    inputs: Inputs
    excluded: tuple[Scope, ...] = ()

    @property
    def columns(self) -> list[Input]:
        """The inputs that the data checks look at: all but times."""
        return [column for column in self.inputs.columns if column.kind != "time"]

    @property
    def calendar(self) -> Calendar:
        return Calendar(self.inputs.timezone)

    def without(self, scopes: Sequence[Scope]) -> "DayRows":
        """Return these rows with further scopes left out."""
        more = scopes_overlapping(scopes, self.day)
        return DayRows(self.day, self.inputs, (*self.excluded, *more)) if more else self

    @cached_property
    def profile(self) -> Profile:
        """The profile of these rows, which takes one pass over the day's shard."""
        day, excluded, start = self.day, self.excluded, self.day.start
        # The day's own tables cost nothing, but they have every row, and take open rows for negatives.
        uncounted = [column for column in self.columns if excluded or day.is_open or column.kind == "number"]

        def sums(shard: Shard) -> tuple[Floats, Floats, int, "_Tables"]:
            positives, negatives = _label_weights(shard, excluded)
            hours = (shard.times - start) // HOUR_LENGTH
            hourly = np.array([np.bincount(hours, weights, HOURS) for weights in (positives, negatives)], float)
            tables = {
                column: _count_by_level(_levels(column, shard), shard.counts, positives, negatives)
                for column in uncounted
            }
            moments = np.array([negatives.sum(), negatives @ (negatives / shard.counts)])
            return hourly, moments, int(np.count_nonzero(shard.labels)), _Tables(tables)

        hourly, (traffic, squares), stored_positives, counted = rows_of([day.shard]).sum(sums)
        if not (excluded or day.is_open):
            hourly = np.array([day.hourly_positives, day.hourly_negatives])
        tables = {
            column: counted.tables[column] if column in uncounted else day.tables[column.name]
            for column in self.columns
        }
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
            # Σw / Σw² over the negatives, so that traffic times the rate is their effective sample size.
            sampling_rate=traffic / squares if squares else 1.0,
            counts={column.encoded_name: _pack_counts(table) for column, table in tables.items()},
        )

    def by_hour(self, column: Input, levels: Integers) -> Floats:
        """Return the hourly positives and negatives of a column's `levels`, with the shape (2, levels, hours).

        The levels must be sorted.
        """
        excluded, start = self.excluded, self.day.start
        scoped = {Input(scope.column, "category").encoded_name for scope in excluded if scope.column}

        def sums(shard: Shard) -> Floats:
            found = _levels(column, shard)
            wanted, places = find_levels(found.values, levels)
            rows = shard.take(found.repeat_per_value(np.arange(shard.stored_rows))[wanted], scoped)
            cells, weights = places * HOURS + (rows.times - start) // HOUR_LENGTH, _label_weights(rows, excluded)
            return np.array([np.bincount(cells, cell_weights, len(levels) * HOURS) for cell_weights in weights], float)

        return rows_of([self.day.shard]).sum(sums).reshape(2, len(levels), HOURS)

    def describe_level(self, column: Input, level: int) -> str:
        """Return "column = 'value'" for a message, or "a rare value" where the day's tables lack the level's text."""
        table = self.day.tables[column.name]
        [place] = table.indices_of(np.array([level], np.uint32))
        text = table.texts[place].as_py() if place >= 0 else None
        return f"{column.name} = {'a rare value' if text is None else repr(text[:60])}"


@dataclass(frozen=True)
class _Tables:
    """Contingency tables by column, which add up over the pieces of a shard."""

    tables: dict[Input, ContingencyTable]

    def __add__(self, other: "_Tables") -> "_Tables":
        # Keep 20 times a profile's levels, since a level that is rare so far may be frequent in later pieces.
        return _Tables(
            {
                column: _most_frequent(add_tables([table, other.tables[column]]), 20)
                for column, table in self.tables.items()
            }
        )


def _label_weights(shard: Shard, excluded: Sequence[Scope]) -> tuple[Floats, Floats]:
    """Return what each stored row adds to the positives, and to the negatives of the traffic: 0 if it is excluded."""
    weights = shard.weights * outside_mask(excluded, shard)
    return weights * shard.labels, weights * (1.0 - shard.labels)


def _levels(column: Input, shard: Shard) -> Levels:
    """Return each stored row's levels of a column. Numbers are binned by their sign and the log of their magnitude."""
    encoded = shard.columns[column.encoded_name]
    if column.kind != "number":
        return Factor(column.name, column).levels(encoded, "UTC")
    numbers = np.nan_to_num(encoded.to_numpy())
    sizes = np.log2(np.clip(np.abs(numbers), 2.0**-_MAX_OCTAVES, 2.0**_MAX_OCTAVES)) + _MAX_OCTAVES
    levels = 2 * (1 + np.round(_BINS_PER_OCTAVE * sizes)) + (numbers < 0)
    return Levels(np.where(numbers == 0, NO_NUMBER, levels).astype(np.uint32))


def _count_by_level(levels: Levels, counts: Integers, positives: Floats, negatives: Floats) -> ContingencyTable:
    """Sum per-row counts, positives and negatives into a contingency table, without the levels of no weight."""
    positives, negatives = levels.repeat_per_value(positives), levels.repeat_per_value(negatives)
    rows = (positives + negatives > 0) * levels.repeat_per_value(counts).astype(float)
    table = add_tables(
        [ContingencyTable(levels.values, rows, positives, negatives, pa.nulls(len(rows), pa.large_string()))]
    )
    return table.filter(table.rows > 0)


def _most_frequent(table: ContingencyTable, headroom: int = 1) -> ContingencyTable:
    """Return the table with only its most frequent levels: `headroom` times as many as a profile keeps."""
    chosen = np.zeros(len(table.levels), bool)
    chosen[np.argsort(-table.rows, kind="stable")[: headroom * _MAX_LEVELS]] = True
    return table.filter(chosen)


def _pack_counts(table: ContingencyTable) -> bytes:
    """Return the counts of the table's most frequent levels as bytes, for `Profile.counts`."""
    table = _most_frequent(table)
    counts = np.empty(len(table.levels), _COUNTS)
    counts["level"], counts["positives"], counts["negatives"] = table.levels, table.positives, table.negatives
    return counts.tobytes()
