"""Getting a planned day, in whichever process is to keep it: from the cache, or else from the logs."""

from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Literal, NamedTuple
from uuid import UUID, uuid4

from adcore.days.assembly import extract_day
from adcore.days.day import Day, stored_days
from adcore.days.plan import DayPlan
from adcore.days.verification import is_intact
from adcore.errors import LogError
from adcore.logs.cache import FileCache

_verified: dict[UUID, Path] = {}
"""By maker, the folder that this process has found intact or has written."""
_taking_over = Lock()


class BuildResult(NamedTuple):
    day: Day | None
    status: Literal["cached", "extracted", "absent", "damaged"]
    """A day is "damaged" only when its logs have expired too."""


@dataclass(frozen=True)
class DayBuilder:
    plan: DayPlan
    negative_rate: float | None
    settings: str
    """A digest of all that shapes a shard."""
    cache: FileCache
    id: UUID = field(default_factory=uuid4)
    """The same in its copies on workers."""

    @property
    def number(self) -> int:
        return self.plan.day.date.toordinal()

    @property
    def folder(self) -> Path:
        return self.cache.folder / "days" / str(self.plan.day.date) / self.settings

    def cached(self) -> BuildResult:
        """Return the verified copy in this process's cache, or why there is none."""
        plan, stored = self.plan, stored_days(self.folder)
        day = plan.cached([day for day in stored.values() if day])
        if not day:
            return BuildResult(None, "damaged" if not plan.own and None in stored.values() else "absent")
        if _verified.get(self.id) == day.folder or is_intact(day, plan.logs.schema):
            _verified[self.id] = day.folder
            return BuildResult(day, "cached")
        # What is left of a day's files would make only a part of it.
        return BuildResult(None, "damaged" if not plan.own or plan.outlives_its_files(day) else "absent")

    def day(self) -> BuildResult:
        plan, cached = self.plan, self.cached()
        if cached.status != "absent" or not plan.own:
            return cached
        plan.logs.refuse_faults(plan.day.date, plan.day.date)
        with self.cache.database(plan.logs.schema.inputs.timezone) as database:
            day = extract_day(database, plan, self.negative_rate, self.folder, self.cache)
        _verified[self.id] = day.folder
        return BuildResult(day, "extracted")

    def folder_of(self, content: str) -> Path:
        """Return where a day that was made earlier is. A worker that takes over from a lost one gets it anew."""
        if (folder := _verified.get(self.id)) and folder.exists():
            return folder
        with _taking_over:  # several threads may want its rows at once
            day = self.day().day
        if not day or day.content != content:
            _verified.pop(self.id, None)
            raise LogError(f"{self.plan.day.date}: its shard is lost, and its logs are no longer the same; run again")
        return day.folder
