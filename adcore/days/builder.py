"""Getting a planned day from the cache, or else from the logs, in whichever process is to store it."""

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
"""By builder id, the day's folder that this process has found intact or has written."""
_takeover_lock = Lock()


class BuildResult(NamedTuple):
    """A day, if there is one, and how it was obtained or why it wasn't."""

    day: Day | None
    status: Literal["cached", "extracted", "absent", "damaged"]
    """A day is "damaged" only when its logs have expired too, so that it can't be extracted again."""


@dataclass(frozen=True)
class DayBuilder:
    """A job that gets one planned day, from the cache or else from the logs. It can be sent to a worker."""

    plan: DayPlan
    negative_rate: float | None
    settings: str
    """A digest of the settings that shape a shard."""
    cache: FileCache
    id: UUID = field(default_factory=uuid4)
    """Identifies the builder, and is the same in its copies on workers."""

    @property
    def number(self) -> int:
        """Return the job number that sends all of this date's work to one worker."""
        return self.plan.day.date.toordinal()

    @property
    def folder(self) -> Path:
        """Return the folder of the day's cached copies for these settings."""
        return self.cache.folder / "days" / str(self.plan.day.date) / self.settings

    def cached(self) -> BuildResult:
        """Return the day's verified copy from this process's cache, or the reason why there is none."""
        plan, stored = self.plan, stored_days(self.folder)
        day = plan.cached([day for day in stored.values() if day])
        if not day:
            return BuildResult(None, "damaged" if not plan.own and None in stored.values() else "absent")
        if _verified.get(self.id) == day.folder or is_intact(day, plan.logs.schema):
            _verified[self.id] = day.folder
            return BuildResult(day, "cached")
        # Once some of a day's log files have expired, the rest would give an incomplete day.
        return BuildResult(None, "damaged" if not plan.own or plan.has_lost_files(day) else "absent")

    def day(self) -> BuildResult:
        """Return the day from the cache, or else extract it from the logs if they have rows for it."""
        plan, cached = self.plan, self.cached()
        if cached.status != "absent" or not plan.own:
            return cached
        plan.logs.refuse_faults(plan.day.date, plan.day.date)
        # A copy made under other settings can't be used, but it still shows which events there were.
        copies = [day for folder in self.folder.parent.glob("*/") for day in stored_days(folder).values() if day]
        plan = plan.allowing_for_expired_events(copies)
        with self.cache.database(plan.logs.schema.inputs.timezone) as database:
            day = extract_day(database, plan, self.negative_rate, self.folder, self.cache)
        _verified[self.id] = day.folder
        return BuildResult(day, "extracted")

    def folder_of(self, content: str) -> Path:
        """Return the local folder of the day as it was built earlier, with this content digest.

        A worker that takes over from a lost worker extracts the day again, and raises if the content differs.
        """
        if (folder := _verified.get(self.id)) and folder.exists():
            return folder
        with _takeover_lock:  # several threads may want its rows at once
            day = self.day().day
        if not day or day.content != content:
            _verified.pop(self.id, None)
            raise LogError(f"{self.plan.day.date}: its shard is lost, and its logs are no longer the same; run again")
        return day.folder
