"""The data checks on how the columns go with the label: a label leak, and labels that no column predicts any more.

Lift is the slope of today's labels on the levels' past effects: 1 if the past rates predict as well as they should, and
0 if the labels are unrelated to them.
"""

from collections.abc import Container, Iterator, Sequence

import numpy as np
from scipy.special import entr

from adcore.checks.baseline import Baseline, ColumnComparison, affects_level_rates
from adcore.checks.data.hours import HourRange
from adcore.checks.incidents import DataFinding
from adcore.checks.profile import DayRows, Profile, odds_of
from adcore.days.contingency import ContingencyTable
from adcore.evaluation.influence import pool_rare_levels, shannon
from adcore.features.inputs import Input

LEAK_ENTROPY_SHARE = 0.8
"""The share of the label's entropy that no honest column explains. Lower flags strong features; higher misses leaks."""
_NEAR_CERTAIN_RATE = 0.95
"""The rate of positives from which a level gives the label away.

Lower flags keen audiences; higher misses noisy leaks.
"""
_MIN_ODDS_RATIO = 50
"""How many times the other rows' odds such levels must have.

Lower flags logs in which most rows are positive; higher misses their leaks.
"""
_ONGOING_LIMITS = 0.8, 20
"""That rate and that ratio, for a column that leaked the day before.

Higher lets a noisy leak slip under them on some days, and be published; lower keeps a mended column in doubt.
"""
LEAK_POSITIVES_SHARE = 0.1
"""The share of the positives that must be on such levels, which is about what bids would lose by the leak.

Lower takes a few keen users for a leak; higher misses partial leaks.
"""
_MOVED_POSITIVES_SHARE = 0.15
"""The share of the positives that must have moved between levels. Lower flags drift; higher misses overwrites."""
_MIN_POSITIVES = 10
"""The fewest positives that can show a leak. Fewer flag chance; more leave small logs unchecked."""
_MIN_LIFT = 0.5
"""The fraction of the usual lift under which it has collapsed. Higher flags drift; lower misses a partly wrong join."""
_SIGMAS = 3.5
"""The standard errors by which the lift must be under its limit. Fewer flag chance; more miss small logs' faults."""
_MIN_USUAL_LIFT = 0.2
"""The usual lift that a log needs for its lift to be tested.

Less may be the luck of a few days, which with billions of rows the standard error no longer shows; more leaves logs
whose levels age quickly untested.
"""


def check_leaks(rows: DayRows, ongoing: Container[object]) -> Iterator[DataFinding]:
    """Yield a finding for each column that gives the label away. This needs no baseline.

    `ongoing` has the subjects of the open incidents.
    """
    today = rows.profile
    for column in rows.columns:
        table = today.table(column)
        is_ongoing = ("leak", column.name, None) in ongoing
        share = share_on_certain_levels(column, table, today.positives, today.negatives, is_ongoing)
        if share >= LEAK_POSITIVES_SHARE:
            evidence = f"{share:.0%} of the positives are on values of {column.name!r} that are nearly always positive"
            yield _leak_finding(rows, column, f"{evidence}; the limit is {LEAK_POSITIVES_SHARE:.0%}", share)
        elif (
            share := share_explained(column, table, today.positives, today.rows - today.positives)
        ) >= LEAK_ENTROPY_SHARE:
            evidence = f"{column.name!r} alone explains {share:.0%} of the label; the limit is {LEAK_ENTROPY_SHARE:.0%}"
            yield _leak_finding(rows, column, evidence, share)


def is_overwrite(leak: DataFinding, rows: DayRows, baseline: Baseline) -> bool:
    """Return whether the other rows lack a leak's positives, so that it is no burst on one level.

    A burst adds positives, and leaving its level out mends the day. An overwrite takes them from the other rows.
    """
    share, days = leak.measured or 0, baseline.days(affects_level_rates)
    return bool(days and (1 - share) * rows.profile.odds < (1 - share / 2) * odds_of(days))


def share_explained(column: Input, table: ContingencyTable, positives: float, negatives: float) -> float:
    """Return the column's mutual information with the label, over the label's entropy.

    A list column gets that of its best item.
    """
    if min(positives, negatives) < _MIN_POSITIVES:
        return 0.0
    table = table._replace(negatives=table.rows - table.positives)
    if column.kind == "list":
        # Try only the three items whose shares of the positives and of the negatives differ most.
        strongest = np.argsort(np.abs(table.positives / positives - table.negatives / negatives))[-3:]
        splits = [
            (np.array([yes, max(positives - yes, 0)]), np.array([no, max(negatives - no, 0)]))
            for yes, no in zip(table.positives[strongest], table.negatives[strongest], strict=True)
        ]
    else:
        splits = [pool_rare_levels(table, positives, negatives)]
    rate = positives / (positives + negatives)
    return max(shannon(*split) for split in splits) / float((entr(rate) + entr(1 - rate)) / np.log(2))


def share_on_certain_levels(
    column: Input, table: ContingencyTable, all_positives: float, all_negatives: float, is_ongoing: bool = False
) -> float:
    """Return the share of all positives that are on levels whose rows are nearly all positive.

    Rare levels are pooled, and of a list column only the best item counts.
    """
    min_rate, min_odds_ratio = _ONGOING_LIMITS if is_ongoing else (_NEAR_CERTAIN_RATE, _MIN_ODDS_RATIO)
    is_list = column.kind == "list"
    positives, negatives = table[2:4] if is_list else pool_rare_levels(table, all_positives, all_negatives)
    certain = (positives >= min_rate * (positives + negatives)) & (positives >= _MIN_POSITIVES)
    leaked = float(positives[certain].max(initial=0) if is_list else positives[certain].sum())
    # Where most rows are positive, some levels nearly always are.
    odds_of_the_rest = (all_positives - leaked + 0.5) / (all_negatives + 0.5)
    if leaked / (negatives[certain].sum() + 0.5) < min_odds_ratio * odds_of_the_rest:
        return 0.0
    return leaked / all_positives


def check_moved_positives(rows: DayRows, baseline: Baseline) -> Iterator[DataFinding]:
    """Yield a leak finding for each column in which some levels have gained the positives that others have lost.

    That happens when the column is overwritten on positive rows.
    """

    def moved_share(comparison: ColumnComparison) -> float:
        # Levels with under about 20 positives, expected and observed alike, are pooled.
        today, large = (
            comparison.today,
            comparison.familiar & (comparison.expected + comparison.table.positives >= 4 * _MIN_POSITIVES),
        )
        unlisted = odds_of(comparison.days) * (today.negatives - comparison.table.negatives.sum())
        observed = np.append(
            comparison.table.positives[large], today.positives - comparison.table.positives[large].sum()
        )
        expected = np.append(comparison.expected[large], comparison.expected[~large].sum() + unlisted)
        # Two Poisson standard deviations.
        chance = 2 * np.sqrt(np.maximum(expected, 1))
        gained, lost = (np.maximum(sign * (observed - expected) - chance, 0).sum() for sign in (1, -1))
        return float(min(gained, lost) / max(expected.sum(), today.positives, 1))

    for column in (column for column in rows.columns if column.kind != "list"):
        days = [day for day in baseline.days(affects_level_rates) if column.encoded_name in day.counts]
        if days and (share := moved_share(ColumnComparison(column, rows.profile, days))) >= _MOVED_POSITIVES_SHARE:
            usual = max(map(moved_share, ColumnComparison(column, rows.profile, baseline.latest).earlier(7)), default=0)
            # Some columns' positives move by nature, so add twice the most that moved on any of the last seven days.
            if share >= (limit := _MOVED_POSITIVES_SHARE + 2 * usual):
                evidence = f"{share:.0%} of the positives have moved between the values of {column.name!r}"
                yield _leak_finding(rows, column, f"{evidence}; the limit is {limit:.0%}", share, usual)


def _leak_finding(rows: DayRows, column: Input, evidence: str, share: float, usual: float | None = None) -> DataFinding:
    """Return a whole-day finding that the column leaks the label."""
    return DataFinding(
        check="leak",
        evidence=f"label leak: {evidence}",
        column=column.name,
        measured=share,
        usual=usual,
        impact=f"If bidders don't know it, accepting would move bids by about {-share:+.0%}",
        **HourRange().span(rows.day),
    )


def check_lift(rows: DayRows, baseline: Baseline) -> Iterator[DataFinding]:
    """Yield a finding if labels no longer rise with the levels' past rates, as when joined to the wrong rows."""
    lift, error = _measure_lift(rows.columns, rows.profile, baseline.days(affects_level_rates))
    if lift + _SIGMAS * error >= _MIN_LIFT:
        return
    # Where levels age quickly, their past predicts more lift than any sound day has, so measure the last three.
    days = baseline.latest
    earlier = [
        _measure_lift(rows.columns, days[index], days[:index])[0] for index in range(max(len(days) - 3, 1), len(days))
    ]
    usual = min(float(np.median(earlier or 0)), 1)
    if usual > _MIN_USUAL_LIFT and lift + _SIGMAS * error < _MIN_LIFT * usual:
        yield DataFinding(
            check="lift",
            evidence=f"lift collapses: the levels' past rates find {max(lift, 0):.0%} of the lift that they predict; "
            f"the limit is {_MIN_LIFT * usual:.0%}",
            measured=max(lift, 0),
            usual=usual,
            impact="Accepting would in time move all bids towards their mean",
            **HourRange().span(rows.day),
        )


def _measure_lift(columns: Sequence[Input], today: Profile, days: Sequence[Profile]) -> tuple[float, float]:
    """Return the slope of the labels on the levels' past effects, which should be 1, and its standard error."""
    observed_lift = predicted_lift = variance = 0.0
    for comparison in (ColumnComparison(column, today, days) for column in columns):
        known, overall = comparison.familiar, odds_of(days)
        table, past = comparison.table.filter(known), comparison.past.sum(axis=1)[:, known]
        if table.positives.sum() < 1 or table.negatives.sum() < 1:
            continue
        # The weight of the prior comes from how much more the levels' rates vary than chance makes them.
        expected = overall * past[1] + 1e-9
        excess = np.sum((past[0] - expected) ** 2 / (expected + 1) - (1 + overall) * expected / (expected + 1))
        prior = np.sum(expected**2 / (expected + 1)) / max(excess, 1e-9)
        effects = np.log((past[0] + prior) / (expected + prior))
        effects -= np.average(effects, weights=table.rows)
        rate = table.positives.sum() / table.rows.sum()
        odds = rate / (1 - rate) * np.exp(effects)
        predicted = table.rows * odds / (1 + odds)
        observed_lift += table.positives @ effects
        predicted_lift += predicted @ effects * table.positives.sum() / predicted.sum()
        variance += rate * (1 - rate) * table.rows @ effects**2
    # Columns overlap, so their errors add up to more than independent ones would: the variance is doubled.
    return (
        (observed_lift / predicted_lift, (2 * variance) ** 0.5 / predicted_lift)
        if predicted_lift > 1e-9
        else (1.0, np.inf)
    )
