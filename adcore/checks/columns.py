"""Checks on one column of a day, from its contingency table."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import entr

from adcore.compiled import Integers
from adcore.days.day import Day
from adcore.days.tables import Table, level_key
from adcore.evaluation.influence import pooled, shannon
from adcore.features.inputs import Input, Inputs
from adcore.store.records import Finding

_LEAST_FILLED = 0.55
_LEAST_FAMILIAR = 0.25
LEAKS_FROM = 0.8
_ENOUGH_ROWS = 200
_ENOUGH_POSITIVES = 10
_COMMON_LEVELS = 2000


def check_column(column: Input, inputs: Inputs, day: Day, baseline: Sequence[Day]) -> Iterator[Finding]:
    name, no_value = column.name, level_key(column, inputs)[1:2]

    def filled(each: Day) -> float:
        return 1 - _rows_with(each.tables[name], no_value) / each.rows

    def familiar(each: Day, earlier: Sequence[Day]) -> float:
        """The share of its values that were common on earlier days."""
        table = each.tables[name]
        known = np.setdiff1d(np.concatenate([_common(past.tables[name]) for past in earlier]), no_value)
        values = max(table.rows.sum(), each.rows) - _rows_with(table, no_value)
        return _rows_with(table, known) / max(values, 1)

    usual = min(map(filled, baseline))
    if usual * day.rows >= _ENOUGH_ROWS and usual > 0.05 and filled(day) < _LEAST_FILLED * usual:
        evidence = f"{name!r} has a value in {filled(day):.0%} of rows, and had in at least {usual:.0%}"
        yield Finding(
            check="empty",
            column=name,
            evidence=f"column gone empty: {evidence}; the limit is {_LEAST_FILLED * usual:.0%}",
        )
    elif filled(day) * day.rows >= _ENOUGH_ROWS and (share := familiar(day, baseline)) < _LEAST_FAMILIAR:
        usual = min(familiar(baseline[at], baseline[:at]) for at in (-1, -2))
        if usual > 0.2 and share < _LEAST_FAMILIAR * usual:
            evidence = f"{share:.0%} of the values of {name!r} were seen before, where {usual:.0%} is usual"
            yield Finding(
                check="recoded",
                column=name,
                evidence=f"column re-coded: {evidence}; the limit is {_LEAST_FAMILIAR * usual:.0%}",
            )


def check_presence(day: Day, last_good: Day) -> Iterator[Finding]:
    for name in sorted(set(day.absent) - set(last_good.absent)):
        evidence = f"column gone: the files lack {name!r}, which those of {last_good.date} have"
        yield Finding(check="empty", column=name, evidence=evidence)


def check_leak(column: Input, day: Day) -> Iterator[Finding]:
    share = share_explained(column, day.tables[column.name], day.positives, day.rows - day.positives)
    if share >= LEAKS_FROM:
        evidence = f"{column.name!r} alone explains {share:.0%} of the label; the limit is {LEAKS_FROM:.0%}"
        yield Finding(check="leak", column=column.name, evidence=f"label leak: {evidence}")


def share_explained(column: Input, table: Table, positives: int, negatives: int) -> float:
    """The column's mutual information with the label, over the label's entropy. For a list, its best item's."""
    if min(positives, negatives) < _ENOUGH_POSITIVES:
        return 0.0
    table = table._replace(negatives=table.rows - table.positives)
    if column.kind == "list":
        telling = np.argsort(np.abs(table.positives / positives - table.negatives / negatives))[-3:]
        splits = [
            (np.array([yes, max(positives - yes, 0)]), np.array([no, max(negatives - no, 0)]))
            for yes, no in zip(table.positives[telling], table.negatives[telling], strict=True)
        ]
    else:
        splits = [pooled(table, positives, negatives)]
    rate = positives / (positives + negatives)
    return max(shannon(*split) for split in splits) / float((entr(rate) + entr(1 - rate)) / np.log(2))


def _rows_with(table: Table, levels: Integers) -> float:
    places = table.at(levels)
    return float(table.rows[places[places >= 0]].sum())


def _common(table: Table) -> Integers:
    if len(table.levels) <= _COMMON_LEVELS:
        return table.levels
    return table.levels[np.argpartition(table.rows, -_COMMON_LEVELS)[-_COMMON_LEVELS:]]
