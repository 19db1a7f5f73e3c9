"""What a fit learns from: days of sound rows, and what the data checks know about them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from adcore.checks.incidents import Change, Incident
from adcore.checks.profile import Profile
from adcore.checks.scope import Scope, rows_outside
from adcore.days.day import Day
from adcore.logs.calendar import DAY_LENGTH
from adcore.night.predecessors import StoredModel
from adcore.rows.shard import Shard
from adcore.rows.slicing import rows_between

ProfilesBefore = Callable[[date], Iterable[Profile]]
"""A function that returns the profiles of the sound days before a date, newest first."""


class SoundDays(NamedTuple):
    """Days, each with the shard of its rows that no incident covers."""

    days: list[Day]
    shards: list[Shard]

    @classmethod
    def of(cls, days: Sequence[Day], scopes: Sequence[Scope]) -> "SoundDays":
        """Return the days with their rows outside the scopes, dropping the days that have none left."""
        shards = [rows_outside(scopes, day) for day in days]
        return cls([day for day, shard in zip(days, shards, strict=True) if len(shard)], [*filter(len, shards)])

    @property
    def by_date(self) -> dict[date, Shard]:
        """Each day's shard of sound rows, by date."""
        return {day.date: shard for day, shard in zip(*self, strict=True)}

    def since(self, start: int) -> "SoundDays":
        """Return the days that have rows from this instant on, and those rows."""
        later = [(day, rows_between([shard], start)) for day, shard in zip(*self, strict=True) if day.stop > start]
        return SoundDays([day for day, rows in later if rows], [rows[0] for _, rows in later if rows])

    def last(self, days: int) -> "SoundDays":
        """Return the newest few days."""
        return SoundDays(self.days[-days:], self.shards[-days:])

    def new_to(self, parent: StoredModel | None) -> "SoundDays":
        """Return the days and rows after the parent's cut-off, or all of them if there is no parent."""
        return self.since(parent.manifest.cutoff) if parent else self


@dataclass(frozen=True, kw_only=True)
class TrainingData:
    """Days to fit a model on. The defaults are for rows that weren't checked, and have no earlier version."""

    extracted: list[Day]
    sound: SoundDays
    profiles_before: ProfilesBefore
    incidents: Sequence[Incident] = ()
    changes: Sequence[Change] = ()
    """The accepted changes that move bids, which the model has to follow."""
    parent: StoredModel | None = None
    """The version that an update builds on."""
    last_sound: StoredModel | None = None
    """The version whose weights the levels with an open incident keep."""

    @property
    def to_learn(self) -> SoundDays:
        """The rows to learn from: all the sound rows or, for an update, those after the parent's."""
        return self.sound.new_to(self.parent)

    @property
    def typical_rows(self) -> list[Shard]:
        """Learned rows that show the mix of the traffic: the new ones, or the last 24 hours if those are more."""
        new = self.to_learn
        start = new.days[-1].stop - DAY_LENGTH
        return (self.sound.since(start) if self.parent and self.parent.manifest.cutoff > start else new).shards
