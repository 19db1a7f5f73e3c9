"""Getting a planned day, in whichever process is to keep it: from the cache, or else from the logs."""

from dataclasses import dataclass
from pathlib import Path

from adcore.days.day import Day
from adcore.days.labelling import extract_day
from adcore.days.plan import Plan
from adcore.errors import LogError
from adcore.logs.cache import FileCache


@dataclass(frozen=True)
class Maker:
    plan: Plan
    negative_rate: float | None
    settings: str
    """A digest of all that shapes a shard."""
    cache: FileCache

    @property
    def number(self) -> int:
        return self.plan.day.date.toordinal()

    @property
    def folder(self) -> Path:
        return self.cache.folder / "days" / str(self.plan.day.date) / self.settings

    def cached(self) -> Day | None:
        return self.plan.cached(self.folder)

    def day(self) -> tuple[Day | None, bool]:
        """None if it has no logs; and whether it had to be extracted."""
        plan = self.plan
        if (day := self.cached()) or not plan.own:
            return day, False
        plan.logs.refuse_faults(plan.day.date, plan.day.date)
        with self.cache.database(plan.logs.roles.inputs.timezone) as database:
            return extract_day(database, plan, self.negative_rate, self.folder), True

    def folder_of(self, name: str, content: str) -> Path:
        """Where a day that was made earlier is. A worker that takes over from a lost one makes it again."""
        if (self.folder / name).exists():
            return self.folder / name
        day, _ = self.day()
        if not day or day.content != content:
            raise LogError(f"{self.plan.day.date}: its shard is lost, and its logs are no longer the same; run again")
        return day.folder
