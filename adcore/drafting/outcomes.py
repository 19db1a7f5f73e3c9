"""Detecting label leakage: finding the columns that a bidder can't know, by how they go with the label."""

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
"""The values that mean that a flag or an amount is not set."""
_NEAR_CERTAIN_RATE = 0.8
"""The positive rate, where a column is set, from which the column may be a later step of the funnel.

Higher misses outcomes that are logged with noise; lower drops strong features.
"""
_MIN_ODDS_RATIO = 20
"""The odds ratio that such a column needs too.

Higher misses leaks; lower drops features when most rows are positive.
"""
_MAX_P_VALUE = 1e-6
"""The p-value that such a column needs too. Higher drops rare flags by chance; lower misses rare outcomes."""
_MAX_UNSET_SHARE = 0.02
"""The largest share of the expected positives that may lack a flag, for the flag to be an earlier step of the funnel.

Higher drops strong features; lower misses outcomes that are logged with noise.
"""
_MIN_EXPECTED_POSITIVES = 30
"""The fewest positives expected without a flag for their absence to count. Higher misses leaks; lower trusts chance."""


def describe_leak(column: Column, kind: Input, labels: Labels) -> str | None:
    """Return a sentence on how a column gives the label away, or None. Any leak that would hold a night is found."""
    table = _contingency_table(column, kind, labels)
    rows, positives, negatives = (float(counts.sum()) for counts in labels)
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
    """Return the evidence that a column is another step of the label's funnel, or None.

    A later step is set only on positives, and an earlier step on all the positives.
    """
    is_set = pc.invert(pc.match_substring_regex(column.values, _UNSET)).fill_null(False).to_numpy(zero_copy_only=False)
    (rows, positives, negatives), (other_rows, other_positives, other_negatives) = (
        [float(counts[side].sum()) for counts in labels] for side in (is_set, ~is_set)
    )
    if not positives or not other_rows:
        return None
    rate, odds_ratio = (
        positives / (positives + negatives),
        positives * other_negatives / max(negatives * other_positives, 1e-9),
    )
    is_beyond_chance = ((positives + other_positives) / (rows + other_rows)) ** positives < _MAX_P_VALUE
    if rate >= _NEAR_CERTAIN_RATE and odds_ratio >= _MIN_ODDS_RATIO and is_beyond_chance:
        return f"{rate:.1%} of the rows where it is set are positive"
    expected = other_rows * positives / rows
    if (
        column.is_yes_or_no
        and expected >= _MIN_EXPECTED_POSITIVES
        and other_positives <= _MAX_UNSET_SHARE * min(expected, positives)
    ):
        covered, share = positives / (positives + other_positives), rows / (rows + other_rows)
        return f"it is set on {covered:.1%} of the positives, but on {share:.0%} of the rows"
    return None


def _contingency_table(column: Column, kind: Input, labels: Labels) -> ContingencyTable:
    """Return a column's contingency table, with the checks' levels: a list's items, and numbers to two digits."""
    values, rows = column.values, np.arange(len(column.values))
    if kind.kind == "number":
        distinct, indices = np.unique(column.numbers(), return_inverse=True)
        values, kind = pa.array(np.char.mod("%.1e", distinct)).take(indices), Input(kind.name, "category")
    levels = Inputs(()).encode(kind, values)
    if kind.kind == "list":
        levels, rows = levels.flatten(), pc.list_parent_indices(levels).to_numpy()
    texts = pa.nulls(len(rows), pa.large_string())
    return add_tables(
        [ContingencyTable(levels.to_numpy(), labels.rows[rows], labels.positives[rows], labels.negatives[rows], texts)]
    )
