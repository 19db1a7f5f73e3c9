"""Late rows: those of hours that a version has already learned, which it doesn't have.

A version records how many rows and positives it learned in each of its last hours. Where the sound rows now have
other counts, rows or events have come late, or an incident has given rows back. Counts are pairs of rows and positives.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from adcore.compiled import Floats
from adcore.days.day import HOURS, Day
from adcore.logs.calendar import DAY, HOUR_LENGTH, Calendar
from adcore.rows.shard import Shard, rows_of
from adcore.rows.slicing import count_rows_before
from adcore.store.records import Manifest

_NEGLIGIBLE_SHARE = 0.01
"""The late rows or positives, as a share of the new ones, that an update doesn't go back for.

Lower has a few stragglers multiply each update's cost; higher leaves more for the night.
"""


class LateRows(NamedTuple):
    """The numbers of late rows that an update learns, and that it leaves for the next full night."""

    used: int = 0
    left: int = 0


def counts_by_hour(day: Day, shard: Shard) -> Floats:
    """Return the expanded rows and the positives that a subset of a day's shard stands for, in the shape (hours, 2).

    They are exact for whole hours, and where nothing is subsampled. Otherwise they are estimated from the rows that
    subsampling kept.
    """
    logged, start = (
        np.column_stack([np.subtract(day.hourly_rows, day.hourly_positives), day.hourly_positives]),
        day.start,
    )

    def by_hour_and_label(piece: Shard) -> np.ndarray:
        return np.bincount(2 * ((piece.times - start) // HOUR_LENGTH) + piece.labels, piece.counts, 2 * HOURS)

    if len(shard) < len(day.shard):
        kept, selected = (rows_of([rows]).sum(by_hour_and_label) if len(rows) else 0 for rows in (day.shard, shard))
        logged = logged * np.reshape(selected / np.maximum(kept, 1), (HOURS, 2))
    return np.column_stack([logged.sum(axis=1), logged[:, 1]])


@dataclass(frozen=True)
class SoundHours:
    """The counts of some days' sound rows by the hour, to compare with what versions learned."""

    days: Sequence[Day]
    shards: Sequence[Shard]
    calendar: Calendar

    def missed_by(self, version: Manifest) -> dict[int, Floats]:
        """Return, by the start of each hour that a version has a record of, the counts that it lacks."""
        if (learned := version.training.hours) is None:
            return {}
        missed, cutoff, since = {}, version.cutoff, self._recorded_since(version.cutoff)
        for day, shard, counts in zip(self.days, self.shards, self._counts, strict=True):
            last = cutoff
            if day.start < cutoff < day.stop and (past_the_hour := (cutoff - day.start) % HOUR_LENGTH):
                counts = counts_by_hour(day, shard.slice(0, count_rows_before(shard, cutoff)))
                last -= past_the_hour * (day.negative_rate < 1)  # an estimate would pass for late rows
            for hour, count in zip(range(day.start, day.stop, HOUR_LENGTH), counts, strict=False):
                if since <= hour < last:
                    missed[hour] = np.round(count) - learned.get(hour, (0, 0))
        return missed

    def rows_missed_by(self, version: Manifest) -> int:
        """Return the number of sound rows from before a version's cut-off that it lacks, as rows of the log."""
        expanded = sum(max(rows, 0) for rows, _ in self.missed_by(version).values())
        return round(expanded * sum(day.records for day in self.days) / max(sum(day.rows for day in self.days), 1))

    def best_parent(self, versions: Sequence[Manifest]) -> Manifest:
        """Return the first of some versions, newest first, that lacks hardly more than the oldest does."""
        hours = self._by_hour.items()
        new = sum((count for hour, count in hours if hour + HOUR_LENGTH > versions[0].cutoff), np.zeros(2))

        def gaps(version: Manifest) -> Floats:
            return sum(map(np.abs, self.missed_by(version).values()), np.zeros(2))

        allowed = gaps(versions[-1]) + _NEGLIGIBLE_SHARE * new
        return next(version for version in versions if np.all(gaps(version) <= allowed))

    def learned_by_child_of(self, parent: Manifest | None) -> dict[int, tuple[int, int]]:
        """Return the record of hours for a version that adds these rows to a parent's, or that learns all of them."""
        missed, since = self.missed_by(parent) if parent else {}, self._recorded_since(self.days[-1].stop)
        learned = {hour: np.round(count) - missed.get(hour, 0) for hour, count in self._by_hour.items()}
        return {
            hour: (int(rows), int(positives)) for hour, (rows, positives) in learned.items() if rows and hour >= since
        }

    def _recorded_since(self, cutoff: int) -> int:
        """Return the instant from which a version with this cut-off records its hours: the start of the day before."""
        return self.calendar.start(self.calendar.day_of(cutoff - 1) - DAY)

    @cached_property
    def _counts(self) -> list[Floats]:
        """Each day's counts by hour."""
        return [counts_by_hour(day, shard) for day, shard in zip(self.days, self.shards, strict=True)]

    @cached_property
    def _by_hour(self) -> dict[int, Floats]:
        """The counts by each hour's start."""
        return {
            hour: count
            for day, counts in zip(self.days, self._counts, strict=True)
            for hour, count in zip(range(day.start, day.stop, HOUR_LENGTH), counts, strict=False)
        }
