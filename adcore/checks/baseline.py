"""The baseline that the data checks compare a day with: the profiles of the latest sound days, however old.

An accepted change restarts the baseline, but only for the checks that it concerns. A change filter says which changes
concern a check. Odds are positives for each negative of the traffic.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import islice, takewhile

import numpy as np

from adcore.checks.incidents import COLUMN_CHECKS, LABEL_CHECKS, TRAFFIC_CHECKS, Change, DataFinding
from adcore.checks.profile import Profile, odds_of
from adcore.compiled import Floats
from adcore.days.contingency import ContingencyTable
from adcore.features.inputs import Input
from adcore.logs.calendar import DAY, DAY_LENGTH, HOUR_LENGTH

RECENT_DAYS = 14
"""The number of sound days that a day is compared with. More follow drift more slowly; fewer are noisier."""
MAX_DAYS = 28
"""The number of sound days that the check for a slow slide reads.

More take healthy drift for a slide; fewer miss the slowest slides.
"""
LONG_CHANGE = MAX_DAYS * DAY_LENGTH
"""How long a change must last for the days before it to be stale.

Longer trusts outdated days; shorter makes the end of a long sale need an accept.
"""
_PRIOR_POSITIVES = 2
"""The pseudo-count of positives that shrinks each level's odds towards the overall odds.

More blurs real differences between levels; less leaves rare levels' odds noisy.
"""
_MIN_FAMILIAR_SHARE = 0.05
"""A level is familiar if its past share of the traffic was at least this fraction of its share today.

Lower lets one stray hour make a level familiar; higher takes a growing level for a new one.
"""
_SHORTEST_DAY = 23
"""The hours of a whole day on which the clocks go forward."""

ChangeFilter = Callable[[DataFinding], bool]
"""A predicate on a change's accepted finding: whether the change restarts some check's baseline."""


def affects_traffic(finding: DataFinding) -> bool:
    """Return whether accepting the finding restarts the baseline of the checks on row counts."""
    return finding.check in TRAFFIC_CHECKS


def affects_overall_rate(finding: DataFinding) -> bool:
    """Return whether accepting the finding restarts the baseline of the overall rate of positives."""
    return finding.check in LABEL_CHECKS


def affects_level_rates(finding: DataFinding) -> bool:
    """Return whether accepting the finding restarts the baseline of the levels' rates.

    Columns overlap, so a change in one column moves the rates of the others' levels too.
    """
    return finding.check not in TRAFFIC_CHECKS


def affects_column(column: Input) -> ChangeFilter:
    """Return the change filter that matches findings about this column's values."""
    return lambda finding: finding.check in COLUMN_CHECKS and finding.column == column.name


def change_filter_of(accepted: DataFinding) -> ChangeFilter:
    """Return the change filter of the check that made the accepted finding."""
    if accepted.check in COLUMN_CHECKS:
        return affects_column(Input(accepted.column or "", "category"))
    return next(
        change_filter
        for change_filter in (affects_traffic, affects_overall_rate, affects_level_rates)
        if change_filter(accepted)
    )


@dataclass(frozen=True)
class Baseline:
    """The profiles of the sound days before some day, and the accepted changes that decide which of them count."""

    sound_days: Callable[[], Iterator[Profile]]
    """Yields the profiles, newest first. They are read from the store only as far as they are needed."""
    changes: Sequence[Change] = ()

    @cached_property
    def latest(self) -> list[Profile]:
        """The latest sound days, ignoring changes, oldest first. They show how far this log's days usually differ."""
        return list(islice(self.sound_days(), RECENT_DAYS))[::-1]

    def days(self, change_filter: ChangeFilter, max_days: int = RECENT_DAYS) -> list[Profile]:
        """Return the latest sound days that no change matching the filter has superseded, oldest first.

        Until there is such a day, `latest` stands in.
        """
        return self._unsuperseded_days(change_filter, max_days) or self.latest

    def has_followed(self, change: Change) -> bool:
        """Return whether the baseline has a sound day from after the change began."""
        return bool(self._unsuperseded_days(change_filter_of(change.finding), 1))

    def week_before(self, today: date, change_filter: ChangeFilter) -> Profile | None:
        """Return the profile of a week before `today`, if that day is sound and no lasting change has begun since.

        A day within a change that has ended still counts, since weekends recur.
        """
        days = (
            day
            for day in self.latest
            if day.date == today - 7 * DAY and day.start >= self._last_change_start(change_filter)
        )
        return next(days, None)

    def with_changes(self, changes: Sequence[Change]) -> "Baseline":
        """Return a copy of the baseline with these changes in place of its own."""
        return replace(self, changes=changes)

    def _last_change_start(self, change_filter: ChangeFilter) -> int:
        """Return the instant at which the latest matching change that hasn't ended began, or 0 if there is none."""
        return max(
            (change.finding.start for change in self.changes if change_filter(change.finding) and not change.ended),
            default=0,
        )

    def _unsuperseded_days(self, change_filter: ChangeFilter, max_days: int) -> list[Profile]:
        """Return up to `max_days` of the latest sound days that no matching change has superseded, oldest first."""
        changes, since = (
            [change for change in self.changes if change_filter(change.finding)],
            self._last_change_start(change_filter),
        )
        # Days from before a long change are stale, and stand in only until there is one from after it.
        if newest := next(self.sound_days(), None):
            long = (
                change.ended for change in changes if change.ended and change.ended - change.finding.start > LONG_CHANGE
            )
            since = max([since, *(ended for ended in long if ended <= newest.start)])
        days = takewhile(lambda day: day.start >= since, self.sound_days())
        alike = (day for day in days if not any(change.superseded.overlap(day.start, day.stop) for change in changes))
        return list(islice(alike, max_days))[::-1]


def days_since(today: date, days: Sequence[Profile]) -> int:
    """Return how many days lie between the baseline's newest day and today: 0 if that day is yesterday.

    Limits widen with this gap, since healthy logs drift meanwhile.
    """
    return (today - days[-1].date).days - 1


def share_of_day(today: Profile, days: Sequence[Profile]) -> float:
    """Return the share of the earlier days' rows that are in the hours which today has so far: 1 for a whole day."""
    hours = -((today.start - today.stop) // HOUR_LENGTH)
    if hours >= _SHORTEST_DAY or not days:
        return 1.0
    return (sum(sum(day.hourly_rows[:hours]) for day in days) + 1) / (sum(sum(day.hourly_rows) for day in days) + 1)


@dataclass(frozen=True)
class ColumnComparison:
    """One column's counts by level on a day, beside those of the same levels on earlier days.

    Arrays by level are in the order of `table.levels`.
    """

    column: Input
    today: Profile
    days: Sequence[Profile]
    changes: Sequence[Change] = ()
    """Accepted changes. A changed level's counts are ignored on the days that its change supersedes."""

    @cached_property
    def table(self) -> ContingencyTable:
        """The column's contingency table for today."""
        return self.today.table(self.column)

    @cached_property
    def past(self) -> Floats:
        """The positives and negatives of today's levels on each earlier day, with the shape (2, days, levels)."""
        counts = np.zeros((2, len(self.days), len(self.table.levels)))
        for index, day in enumerate(self.days):
            table = day.table(self.column)
            places = table.indices_of(self.table.levels)
            counts[:, index] = np.append(table.positives, 0)[places], np.append(table.negatives, 0)[places]
            for scope in (change.superseded for change in self.changes):
                if scope.column == self.column.name and scope.overlap(day.start, day.stop):
                    counts[:, index, self.table.levels == scope.level] = 0
        return counts

    @cached_property
    def past_positives(self) -> Floats:
        """Each level's positives, summed over the earlier days."""
        return np.asarray(self.past[0].sum(axis=0))

    def past_scarcer_label(self, prior: float) -> Floats:
        """Return each level's past positives or sampled negatives, whichever are fewer, plus a pseudo-count.

        That is about the precision of its log odds.
        """
        negatives = self.past[1].T @ np.array([day.sampling_rate for day in self.days])
        return np.asarray(np.minimum(self.past_positives, negatives) + prior)

    @cached_property
    def past_traffic(self) -> Floats:
        """Each level's positives plus negatives, summed over the earlier days."""
        return np.asarray(self.past.sum(axis=(0, 1)))

    @cached_property
    def odds(self) -> Floats:
        """Each level's positives per negative on the earlier days, shrunk towards the overall odds."""
        prior_negatives = _PRIOR_POSITIVES / odds_of(self.days)
        return np.asarray((self.past_positives + _PRIOR_POSITIVES) / (self.past[1].sum(axis=0) + prior_negatives))

    @cached_property
    def expected(self) -> Floats:
        """Each level's expected positives today: its past odds times today's negatives."""
        return self.odds * self.table.negatives

    @cached_property
    def familiar(self) -> np.ndarray:
        """A mask of today's levels that had more than a trace of their present traffic on the earlier days."""
        past_share = self.past_traffic / max(sum(day.positives + day.negatives for day in self.days), 1)
        todays_share = (self.table.positives + self.table.negatives) / max(
            self.today.positives + self.today.negatives, 1
        )
        # In a day's first hours a few levels have all the traffic, which says nothing of their share of the day.
        return np.asarray(past_share >= _MIN_FAMILIAR_SHARE * todays_share * share_of_day(self.today, self.days))

    def earlier(self, max_days: int) -> list["ColumnComparison"]:
        """Return a comparison of each of the last `max_days` earlier days with the days before it, oldest first.

        These show what a check measures on sound days.
        """
        days = [day for day in self.days if self.column.encoded_name in day.counts]
        return [
            ColumnComparison(self.column, days[at], days[:at]) for at in range(max(len(days) - max_days, 1), len(days))
        ]
