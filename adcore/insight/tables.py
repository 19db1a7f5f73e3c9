"""Contingency tables for any feature and any rows: the daily ones where they apply, or else from shards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from adcore.config.inputs import configured_inputs
from adcore.config.schema import Config
from adcore.days.contingency import ContingencyTable, add_tables
from adcore.days.day import Day
from adcore.errors import ConfigError
from adcore.features.factors import Factor, factor_levels
from adcore.features.inputs import Input, Inputs
from adcore.features.levels import Feature, Levels, conjoin
from adcore.fitting.design import learn_factors
from adcore.rows.map_reduce import add
from adcore.rows.shard import Shard, rows_of
from adcore.rows.slicing import RowCount, count_rows

_MOST_ESTIMATED_LEVELS = 1 << 20


@dataclass(frozen=True)
class _Bounded:
    """Adds up like a table, but keeps only the most frequent levels."""

    table: ContingencyTable

    def __add__(self, other: "_Bounded") -> "_Bounded":
        table = add_tables([self.table, other.table])
        if len(table.rows) > _MOST_ESTIMATED_LEVELS:
            table = table.filter(
                table.rows > np.partition(table.rows, -_MOST_ESTIMATED_LEVELS)[-_MOST_ESTIMATED_LEVELS]
            )
        return _Bounded(table)


@dataclass(frozen=True)
class Tabulator:
    factors: Mapping[str, Factor]
    timezone: str
    days: Sequence[Day]

    @classmethod
    def of(cls, config: Config, days: Sequence[Day], shards: Sequence[Shard]) -> "Tabulator":
        factors = learn_factors(configured_inputs(config), config.features.time, rows_of(shards))
        return cls({factor.name: factor for factor in factors if factor.conjoinable}, config.logs.timezone, days)

    def levels(self, feature: Feature, shard: Shard) -> Levels:
        return conjoin(factor_levels(map(self.factors.__getitem__, feature), shard.columns, self.timezone), feature)

    def table(self, feature: Feature, shards: Sequence[Shard]) -> ContingencyTable:
        """A whole day's table was counted on all rows. Any other is estimated from the rows that were kept."""
        counted = len(feature) == 1 and self.factors[feature[0]].input.kind in ("category", "list")
        days, rest = self._whole_days(shards) if counted else ([], list(shards))
        alone = replace(self, days=())  # the days stay behind
        estimated = [rows_of(rest).sum(lambda shard: _Bounded(alone._estimated(feature, shard))).table] if rest else []
        return add_tables([*(day.tables[feature[0]] for day in days), *estimated])

    def tables(self, shards: Sequence[Shard]) -> dict[str, ContingencyTable]:
        return {name: self.table((name,), shards) for name in self.factors}

    def totals(self, shards: Sequence[Shard]) -> RowCount:
        days, rest = self._whole_days(shards)
        counts = [RowCount(day.positives, day.positives + sum(day.hourly_negatives)) for day in days]
        return reduce(add, counts + ([count_rows(rows_of(rest))] if rest else []))

    def _whole_days(self, shards: Sequence[Shard]) -> tuple[list[Day], list[Shard]]:
        """The days that some of these shards are the whole of, and the other shards."""
        whole = {(day.shard.source, len(day.shard)): day for day in self.days if not day.is_open}
        days = [whole.get((shard.source, len(shard))) for shard in shards]
        return [day for day in days if day], [shard for shard, day in zip(shards, days, strict=True) if not day]

    def _estimated(self, feature: Feature, shard: Shard) -> ContingencyTable:
        levels = self.levels(feature, shard)
        return ContingencyTable.of_rows(
            levels.values, *map(levels.repeat_per_value, (shard.labels, shard.counts, shard.weights))
        )


def with_grouping(config: Config, by: str | None) -> Inputs:
    """The config's inputs, and the column to group by, which needn't be a feature."""
    inputs = configured_inputs(config)
    if by in inputs.names and Input(by, "category") not in inputs.columns:
        raise ConfigError(f"--by needs a categorical column, and {by!r} is not one")
    return inputs.including([Input(by, "category")] if by else [])


def groups(by: str, days: Sequence[Day], shards: Sequence[Shard], most: int) -> dict[str, list[Shard]]:
    """The rows of each of the column's largest levels."""
    table, key = add_tables(day.tables[by] for day in days), Input(by, "category").encoded_name
    grouped = {}
    for index in np.argsort(-table.rows, kind="stable")[:most]:
        parts = (shard.take(np.flatnonzero(shard.columns[key].to_numpy() == table.levels[index])) for shard in shards)
        if (text := table.texts[index].as_py()) is not None and (filled := [part for part in parts if len(part)]):
            grouped[text or "(no value)"] = filled
    return grouped
