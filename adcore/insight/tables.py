"""Contingency tables, which count each level's positives and negatives, for any feature and any rows."""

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

_MAX_ESTIMATED_LEVELS = 1 << 20
"""The levels that a table keeps while shards are added up. More take memory; fewer lose rare levels."""


@dataclass(frozen=True)
class _BoundedTable:
    """A contingency table whose sums keep only the most frequent levels."""

    table: ContingencyTable

    def __add__(self, other: "_BoundedTable") -> "_BoundedTable":
        table = add_tables([self.table, other.table])
        if len(table.rows) > _MAX_ESTIMATED_LEVELS:
            table = table.filter(table.rows > np.partition(table.rows, -_MAX_ESTIMATED_LEVELS)[-_MAX_ESTIMATED_LEVELS])
        return _BoundedTable(table)


@dataclass(frozen=True)
class Tabulator:
    """Makes contingency tables, from the days' stored tables where those apply, and otherwise from shards."""

    factors: Mapping[str, Factor]
    timezone: str
    days: Sequence[Day]

    @classmethod
    def of(cls, config: Config, days: Sequence[Day], shards: Sequence[Shard]) -> "Tabulator":
        """Return a tabulator for a config's conjoinable factors, with numbers' bucket edges learned from `shards`."""
        factors = learn_factors(configured_inputs(config), config.features.time, rows_of(shards))
        return cls({factor.name: factor for factor in factors if factor.conjoinable}, config.logs.timezone, days)

    def levels(self, feature: Feature, shard: Shard) -> Levels:
        """Return a feature's hashed levels on a shard's rows."""
        return conjoin(factor_levels(map(self.factors.__getitem__, feature), shard.columns, self.timezone), feature)

    def table(self, feature: Feature, shards: Sequence[Shard]) -> ContingencyTable:
        """Return a feature's contingency table over these shards.

        A category's or list's table for a whole day was counted on all rows. Any other is estimated from the rows that
        subsampling kept.
        """
        counted = len(feature) == 1 and self.factors[feature[0]].input.kind in ("category", "list")
        days, rest = self._whole_days(shards) if counted else ([], list(shards))
        without_days = replace(self, days=())  # so that the days aren't sent to workers
        estimated = (
            [rows_of(rest).sum(lambda shard: _BoundedTable(without_days._estimate_table(feature, shard))).table]
            if rest
            else []
        )
        return add_tables([*(day.tables[feature[0]] for day in days), *estimated])

    def tables(self, shards: Sequence[Shard]) -> dict[str, ContingencyTable]:
        """Return each factor's contingency table over these shards, by name."""
        return {name: self.table((name,), shards) for name in self.factors}

    def totals(self, shards: Sequence[Shard]) -> RowCount:
        """Return the positives and the traffic, before subsampling, that these shards stand for."""
        days, rest = self._whole_days(shards)
        counts = [RowCount(day.positives, day.positives + sum(day.hourly_negatives)) for day in days]
        return reduce(add, counts + ([count_rows(rows_of(rest))] if rest else []))

    def _whole_days(self, shards: Sequence[Shard]) -> tuple[list[Day], list[Shard]]:
        """Return the closed days that one of these shards covers in full, and the remaining shards."""
        whole = {(day.shard.source, len(day.shard)): day for day in self.days if not day.is_open}
        days = [whole.get((shard.source, len(shard))) for shard in shards]
        return [day for day in days if day], [shard for shard, day in zip(shards, days, strict=True) if not day]

    def _estimate_table(self, feature: Feature, shard: Shard) -> ContingencyTable:
        """Estimate a feature's contingency table from one shard's rows, weighted to undo subsampling."""
        levels = self.levels(feature, shard)
        return ContingencyTable.of_rows(
            levels.values, *map(levels.repeat_per_value, (shard.labels, shard.counts, shard.weights))
        )


def with_grouping(config: Config, by: str | None) -> Inputs:
    """Return the config's inputs plus the column to group by, which needn't be a feature."""
    inputs = configured_inputs(config)
    if by in inputs.names and Input(by, "category") not in inputs.columns:
        raise ConfigError(f"--by needs a categorical column, and {by!r} is not one")
    return inputs.including([Input(by, "category")] if by else [])


def groups(by: str, days: Sequence[Day], shards: Sequence[Shard], max_groups: int) -> dict[str, list[Shard]]:
    """Split the shards' rows by a column's most frequent levels, and return each level's shards by its text."""
    table, key = add_tables(day.tables[by] for day in days), Input(by, "category").encoded_name
    grouped = {}
    for index in np.argsort(-table.rows, kind="stable")[:max_groups]:
        subsets = (shard.take(np.flatnonzero(shard.columns[key].to_numpy() == table.levels[index])) for shard in shards)
        if (text := table.texts[index].as_py()) is not None and (
            filled := [subset for subset in subsets if len(subset)]
        ):
            grouped[text or "(no value)"] = filled
    return grouped
