"""Ranking factors by how much they say about the label, for `adcore influence` and the report.

Dispersion, Shannon and Rényi influence are from Pepelyshev et al. Standard and reference mutual information (MI) are
from Chapelle et al. `order` is the order α of the Rényi measure.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import combinations

import numpy as np

from adcore.config.schema import Config
from adcore.days.contingency import ContingencyTable, add_tables
from adcore.days.extraction import extract
from adcore.errors import LogError
from adcore.evaluation.influence import dispersion, pool_rare_levels, reference_information, renyi, shannon
from adcore.features.levels import Feature, feature_name
from adcore.insight.tables import Tabulator, groups, with_grouping
from adcore.resources import set_resource_limits
from adcore.rows.shard import Shard, rows_of
from adcore.rows.slicing import RowCount, count_rows

OVERALL = "all rows"
_PAIRED_FACTORS = 8
"""How many leading factors are measured in pairs. More find more pairs, at a cost that grows with the square."""
_PAIRS_SHOWN = 5
"""How many of the best pairs are listed."""


@dataclass(frozen=True)
class Influence:
    """One feature's influence on the label, by each measure."""

    feature: str
    dispersion: float
    shannon: float
    renyi: float
    standard_mi: float
    """Shannon influence without pooling rare levels, by which a row id seems to explain everything."""
    reference_mi: float | None
    """What rates learned on earlier days gain on the last day. None with a single day."""


def influence(config: Config, night: date, by: str | None, order: float, max_groups: int) -> dict[str, list[Influence]]:
    """Extract a night's days, and return their factors and best pairs, most influential first.

    The result has one ranking for all rows, or one for each of the largest levels of the column `by`.
    """
    set_resource_limits(config.memory.bytes, config.cache_folder)
    days = [day for day in extract(config.closed_and_local(), night, with_grouping(config, by)).days if day.rows]
    shards = [day.shard for day in days]
    if not _has_both_labels(shards):
        raise LogError(f"the logs up to {night} don't have both positives and negatives")
    tabulator = Tabulator.of(config, days, shards)
    grouped = groups(by, days, shards, max_groups) if by else {OVERALL: shards}
    factors = [name for name in tabulator.factors if name != by]
    return {
        name: rank_factors(tabulator, factors, rows, order) for name, rows in grouped.items() if _has_both_labels(rows)
    }


def rank_factors(
    tabulator: Tabulator, factors: Sequence[str], shards: Sequence[Shard], order: float, pairs: int = _PAIRS_SHOWN
) -> list[Influence]:
    """Return the factors' influences, best first, followed by those of the best pairs of the leading factors.

    They are ranked by reference MI on the last shard, or by Shannon influence if there is nothing earlier to learn
    from.
    """
    totals, earlier = tabulator.totals(shards), shards[:-1] if _has_both_labels(shards[:-1]) else []
    before = tabulator.totals(earlier) if earlier else None

    def measured(feature: Feature) -> Influence:
        tables = [tabulator.table(feature, period) for period in (shards[:-1], shards[-1:]) if period]
        reference = before and reference_information(tables[0], tables[1], before.rate, totals.traffic - before.traffic)
        return influence_of(feature_name(feature), add_tables(tables), totals, order, reference)

    def best_first(measures: list[Influence]) -> list[Influence]:
        return sorted(
            measures, key=lambda measure: -(measure.shannon if measure.reference_mi is None else measure.reference_mi)
        )

    singles = best_first([measured((name,)) for name in factors])
    leaders = sorted(measure.feature for measure in singles[:_PAIRED_FACTORS]) if pairs else []
    return singles + best_first([measured(pair) for pair in combinations(leaders, 2)])[:pairs]


def influence_of(
    name: str, table: ContingencyTable, totals: RowCount, order: float, reference: float | None = None
) -> Influence:
    """Compute a feature's influence measures from its contingency table. `reference` is its reference MI, if known."""
    positives, negatives = totals.positives, totals.traffic - totals.positives
    counts = pool_rare_levels(table, positives, negatives)
    # Levels too rare for the daily tables are taken to be single rows, each all positive or all negative.
    lacking = [
        max(total - counted.sum(), 0) for total, counted in ((positives, table.positives), (negatives, table.negatives))
    ]
    unpooled = np.append(table.positives, [lacking[0], 0]), np.append(table.negatives, [0, lacking[1]])
    return Influence(name, dispersion(*counts), shannon(*counts), renyi(*counts, order), shannon(*unpooled), reference)


def _has_both_labels(shards: Sequence[Shard]) -> bool:
    """Return whether the shards have both a positive and a negative row."""
    return bool(rows := rows_of(shards)) and 0 < count_rows(rows).positives < len(rows)
