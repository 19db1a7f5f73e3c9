"""The baseline: the profiles of the latest sound days, however long ago those were."""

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
from adcore.logs.calendar import DAY, DAY_LENGTH

RECENT_DAYS, MAX_DAYS = 14, 28
"""Days are compared with the recent ones. The older part is there to catch a slow slide."""
LONG_CHANGE = MAX_DAYS * DAY_LENGTH
_PRIOR_POSITIVES = 2
"""Each level's odds are drawn towards the overall odds by this many."""
_LEAST_SHARE = 0.05
"""A level is familiar if it had this much of its present share of the traffic. One stray hour doesn't make it so."""

ChangeFilter = Callable[[DataFinding], bool]
"""Says which accepted findings move the baseline of a check."""


def affects_traffic(finding: DataFinding) -> bool:
    return finding.check in TRAFFIC_CHECKS


def affects_overall_rate(finding: DataFinding) -> bool:
    return finding.check in LABEL_CHECKS


def affects_level_rates(finding: DataFinding) -> bool:
    """Columns overlap, so a change in one moves the rates of the others' levels too."""
    return finding.check not in TRAFFIC_CHECKS


def affects_column(column: Input) -> ChangeFilter:
    return lambda finding: finding.check in COLUMN_CHECKS and finding.column == column.name


def change_filter_of(accepted: DataFinding) -> ChangeFilter:
    """Return the topic of the check that made a finding."""
    if accepted.check in COLUMN_CHECKS:
        return affects_column(Input(accepted.column or "", "category"))
    return next(topic for topic in (affects_traffic, affects_overall_rate, affects_level_rates) if topic(accepted))


@dataclass(frozen=True)
class Baseline:
    sound_days: Callable[[], Iterator[Profile]]
    """Newest first. They are read from the store only as far as they are needed."""
    changes: Sequence[Change] = ()

    @cached_property
    def latest(self) -> list[Profile]:
        """The recent days whatever has changed, oldest first. They show how far this log's days usually differ."""
        return list(islice(self.sound_days(), RECENT_DAYS))[::-1]

    def days(self, topic: ChangeFilter, most: int = RECENT_DAYS) -> list[Profile]:
        """Return the latest days that are as things are now, oldest first. Until there is one, any day stands in."""
        return self._like_now(topic, most) or self.latest

    def has_followed(self, change: Change) -> bool:
        """Whether there is a sound day since the change."""
        return bool(self._like_now(change_filter_of(change.finding), 1))

    def week_before(self, today: date, topic: ChangeFilter) -> Profile | None:
        """Return the same day of last week, even if it was a change that has ended: weekends recur."""
        days = (day for day in self.latest if day.date == today - 7 * DAY and day.start >= self._since(topic))
        return next(days, None)

    def with_changes(self, changes: Sequence[Change]) -> "Baseline":
        return replace(self, changes=changes)

    def _since(self, topic: ChangeFilter) -> int:
        return max((each.finding.start for each in self.changes if topic(each.finding) and not each.ended), default=0)

    def _like_now(self, topic: ChangeFilter, most: int) -> list[Profile]:
        changes, since = [each for each in self.changes if topic(each.finding)], self._since(topic)
        # Days from before a long change are stale, and stand in only until there is one from after it.
        if newest := next(self.sound_days(), None):
            long = (each.ended for each in changes if each.ended and each.ended - each.finding.start > LONG_CHANGE)
            since = max([since, *(ended for ended in long if ended <= newest.start)])
        days = takewhile(lambda day: day.start >= since, self.sound_days())
        alike = (day for day in days if not any(each.superseded.overlap(day.start, day.stop) for each in changes))
        return list(islice(alike, most))[::-1]


def days_since(today: date, days: Sequence[Profile]) -> int:
    """Return how many days lie between the baseline and today. Healthy logs move on meanwhile."""
    return (today - days[-1].date).days - 1


@dataclass(frozen=True)
class ColumnComparison:
    """One column of a day, beside what the same levels had on earlier days."""

    column: Input
    today: Profile
    days: Sequence[Profile]
    changes: Sequence[Change] = ()
    """A level that has changed counts only on the days that are as it is now."""

    @cached_property
    def table(self) -> ContingencyTable:
        return self.today.table(self.column)

    @cached_property
    def past(self) -> Floats:
        """Positives and negatives, with the shape (2, days, levels)."""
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
        return np.asarray(self.past[0].sum(axis=0))

    @cached_property
    def past_traffic(self) -> Floats:
        return np.asarray(self.past.sum(axis=(0, 1)))

    @cached_property
    def odds(self) -> Floats:
        """Each level's positives for each negative."""
        prior_negatives = _PRIOR_POSITIVES / odds_of(self.days)
        return np.asarray((self.past_positives + _PRIOR_POSITIVES) / (self.past[1].sum(axis=0) + prior_negatives))

    @cached_property
    def expected(self) -> Floats:
        """The positives that would go with each level's negatives."""
        return self.odds * self.table.negatives

    @cached_property
    def familiar(self) -> np.ndarray:
        """A mask of the levels that the baseline knows."""
        then = self.past_traffic / max(sum(day.positives + day.negatives for day in self.days), 1)
        now = (self.table.positives + self.table.negatives) / max(self.today.positives + self.today.negatives, 1)
        return np.asarray(then >= _LEAST_SHARE * now)

    def earlier(self, most: int) -> list["ColumnComparison"]:
        """Return the same comparison as it came out on the latest of the earlier days."""
        days = [day for day in self.days if self.column.encoded_name in day.counts]
        return [ColumnComparison(self.column, days[at], days[:at]) for at in range(max(len(days) - most, 1), len(days))]
