"""Finding columns that a bidder can't know, by how they go with the label."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from adcore.checks.data.association import (
    LEAK_ENTROPY_SHARE,
    LEAK_POSITIVES_SHARE,
    share_explained,
    share_on_certain_levels,
)
from adcore.days.contingency import ContingencyTable, add_tables
from adcore.drafting.kinds import Column
from adcore.drafting.labels import Labels
from adcore.features.inputs import Input, Inputs

_UNSET = r"(?i)^\s*(0([.,]0*)?|-1|false|f|no|n)\s*$"
_NEAR_CERTAIN, _LEAST_ODDS_RATIO, _CHANCE = 0.95, 20, 1e-6
_NEARLY_NEVER, _ENOUGH_EXPECTED = 0.02, 30


def leak(column: Column, kind: Input, labels: Labels) -> str | None:
    """Return how a column gives the label away, if it does. This includes all that would hold a night."""
    table = _table(column, kind, labels)
    rows, positives, negatives = (float(each.sum()) for each in labels)
    if not positives or not negatives:
        return None
    if (share := share_explained(kind, table, positives, rows - positives)) >= LEAK_ENTROPY_SHARE:
        return f"it gives the label away: it explains {share:.0%} of it"
    if reason := _other_outcome(column, labels):
        return f"it looks like another outcome: {reason}"
    if (share := share_on_certain_levels(kind, table, positives, negatives)) >= LEAK_POSITIVES_SHARE:
        return f"it gives the label away: {share:.0%} of the positives are on values that nearly always are"
    return None


def _other_outcome(column: Column, labels: Labels) -> str | None:
    """Look for a step of the same funnel: a later one is set only on positives, and an earlier one on all of them."""
    is_set = pc.invert(pc.match_substring_regex(column.values, _UNSET)).fill_null(False).to_numpy(zero_copy_only=False)
    (rows, positives, negatives), (other_rows, other_positives, other_negatives) = (
        [float(each[side].sum()) for each in labels] for side in (is_set, ~is_set)
    )
    if not positives or not other_rows:
        return None
    rate, odds_ratio = (
        positives / (positives + negatives),
        positives * other_negatives / max(negatives * other_positives, 1e-9),
    )
    is_beyond_chance = ((positives + other_positives) / (rows + other_rows)) ** positives < _CHANCE
    if rate >= _NEAR_CERTAIN and odds_ratio >= _LEAST_ODDS_RATIO and is_beyond_chance:
        return f"{rate:.1%} of the rows where it is set are positive"
    expected = other_rows * positives / rows
    if (
        column.is_yes_or_no
        and expected >= _ENOUGH_EXPECTED
        and other_positives <= _NEARLY_NEVER * min(expected, positives)
    ):
        covered, share = positives / (positives + other_positives), rows / (rows + other_rows)
        return f"it is set on {covered:.1%} of the positives, but on {share:.0%} of the rows"
    return None


def _table(column: Column, kind: Input, labels: Labels) -> ContingencyTable:
    """Return the column's levels as the night's checks have them: a list's items, and numbers to two digits."""
    values, rows = column.values, np.arange(len(column.values))
    if kind.kind == "number":
        distinct, places = np.unique(column.numbers(), return_inverse=True)
        values, kind = pa.array(np.char.mod("%.1e", distinct)).take(places), Input(kind.name, "category")
    levels = Inputs(()).encode(kind, values)
    if kind.kind == "list":
        levels, rows = levels.flatten(), pc.list_parent_indices(levels).to_numpy()
    texts = pa.nulls(len(rows), pa.large_string())
    return add_tables(
        [ContingencyTable(levels.to_numpy(), labels.rows[rows], labels.positives[rows], labels.negatives[rows], texts)]
    )
