"""Counting the levels' history in a run's rows, and deciding which columns can have a past."""

from collections.abc import Sequence

from adcore.config.schema import Config
from adcore.features.factors import Factor
from adcore.fitting.past import History, past_factors
from adcore.rows.shard import Shard

_MAX_OCCUPANCY_PER_TURNOVER = 2
"""The share of the table that a column uses, over its share of traffic on new levels, up to which it keeps its past.

Folding misprices levels that share a slot. Higher loses more by that than new levels gain; lower gives up their gain.
"""


def history_of(config: Config, columns: Sequence[str], shards: list[Shard], bits: int) -> History:
    """Return the history of some columns in these rows."""
    lag = 0 if config.label.use_open_rows else config.label.window.days
    return History(dict.fromkeys(columns, ()), bits, config.logs.timezone, lag).extended(shards)


def history_to_try(config: Config, factors: Sequence[Factor], shards: list[Shard], bits: int) -> History:
    """Return the history of the columns whose past selection should try: the categories whose levels turn over."""
    names = {factor.name for factor in factors}
    columns = [
        factor.name
        for factor in (factors if config.selection.past else [])
        if factor.input.kind == "category"
        and not factor.is_folded
        and names.isdisjoint(past.name for past in past_factors(factor.name))
    ]
    history = history_of(config, columns, shards, bits)
    return history.only([*filter(history.turnover, columns)])


def is_too_crowded(history: History, column: str, bits: int) -> bool:
    """Return whether a column's levels fill so much of a table of 2^bits slots that folding its past would do harm."""
    return history.level_count(column) / (1 << bits) > _MAX_OCCUPANCY_PER_TURNOVER * history.turnover(column)
