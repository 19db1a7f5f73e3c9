"""Getting planned days from the cache, or else from the logs, into whichever processes are to store them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from pathlib import Path
from threading import Lock
from typing import Literal, NamedTuple
from uuid import UUID, uuid4

from adcore.days.assembly import DayDraft, NewPart, Outline
from adcore.days.day import Day, stored_days
from adcore.days.drafts import draft_folder
from adcore.days.key_search import search_keys
from adcore.days.parts import find_handovers
from adcore.days.plan import DayPlan
from adcore.days.verification import is_intact
from adcore.errors import LogError
from adcore.logs.cache import FileCache
from adcore.logs.calendar import HOUR_LENGTH
from adcore.rows.workers import JOBS_AT_ONCE, Cluster, Result, run_jobs, running_inline, spread_job_groups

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
    """All that is needed to get one planned day, from the cache or else from the logs. It can be sent to a worker."""

    plan: DayPlan
    negative_rate: float | None
    settings: str
    """A digest of the settings that shape a shard."""
    cache: FileCache
    id: UUID = field(default_factory=uuid4)
    """Identifies the builder, and is the same in its copies on workers."""

    @property
    def number(self) -> int:
        """Return the job number that decides the day's home."""
        return self.plan.day.date.toordinal()

    def cached(self) -> BuildResult:
        """Return the day's verified copy from this process's cache, or the reason why there is none."""
        plan, stored = self.plan, stored_days(self.cache.day_folder(self.plan.day.date, self.settings))
        day = plan.cached([day for day in stored.values() if day])
        if not day:
            return BuildResult(None, "damaged" if not plan.own and None in stored.values() else "absent")
        if _verified.get(self.id) == day.folder or is_intact(day, plan.logs.schema):
            _verified[self.id] = day.folder
            return BuildResult(day, "cached")
        # Once some of a day's log files have expired, the rest would give an incomplete day.
        return BuildResult(None, "damaged" if not plan.own or plan.has_lost_files(day) else "absent")

    def folder_of(self, content: str) -> Path:
        """Return the local folder of the day as it was built earlier, with this content digest.

        A worker that takes over from a lost worker extracts the day again, and raises if the content differs.
        """
        if (folder := _verified.get(self.id)) and folder.exists():
            return folder
        # Several threads may want its rows at once, and those that wait may be all that the pool has.
        with _takeover_lock, running_inline():
            [(day, _)] = build_days(None, [self])
        if not day or day.content != content:
            _verified.pop(self.id, None)
            raise LogError(f"{self.plan.day.date}: its shard is lost, and its logs are no longer the same; run again")
        return day.folder


def build_days(cluster: Cluster | None, builders: Sequence[DayBuilder]) -> Iterator[BuildResult]:
    """Yield each builder's day from its home's cache, or else extracted from the logs if they have rows for it."""
    cached = list(run_jobs(cluster, [(builder.number, builder.cached) for builder in builders]))
    is_new = [result.status == "absent" and bool(b.plan.own) for b, result in zip(builders, cached, strict=True)]
    # A few days at a time, since their files stay in the cache, whatever its limit, until they are assembled.
    new, at_once = list(compress(builders, is_new)), max(cluster.size if cluster else 0, JOBS_AT_ONCE)
    days = (day for first in range(0, len(new), at_once) for day in _extract(cluster, new[first : first + at_once]))
    for result, was_absent in zip(cached, is_new, strict=True):
        yield BuildResult(next(days), "extracted") if was_absent else result


def _extract(cluster: Cluster | None, builders: Sequence[DayBuilder]) -> list[Day]:
    """Extract days into their homes' caches, with all of their new parts spread over the workers."""
    for builder in builders:
        builder.plan.logs.refuse_faults(builder.plan.day.date, builder.plan.day.date)

    def at_homes(jobs: Iterable[Callable[[], Result]]) -> list[Result]:
        return list(run_jobs(cluster, [(builder.number, job) for builder, job in zip(builders, jobs, strict=True)]))

    with draft_folder(cluster, builders[0].cache) as folder:
        drafts = [DayDraft(b.plan.for_reading(), b.negative_rate, b.settings, b.cache, folder) for b in builders]
        keyed = search_keys(cluster, [draft.key_search() for draft in drafts])
        outlines = at_homes(
            partial(draft.outline, b.plan, define) for b, draft, define in zip(builders, drafts, keyed, strict=True)
        )
        parts = _extract_parts(cluster, list(zip(drafts, outlines, strict=True)))
        return at_homes(
            partial(_assemble, *day) for day in zip((b.id for b in builders), drafts, outlines, parts, strict=True)
        )


def _extract_parts(cluster: Cluster | None, days: Sequence[tuple[DayDraft, Outline]]) -> list[list[NewPart]]:
    """Extract each day's new parts, cut so that the workers get about the same number of rows."""
    new_rows = {hour: rows for draft, outline in days for hour, rows in draft.new_rows(outline).items()}
    handovers = find_handovers(new_rows, cluster.size if cluster else 1)
    jobs = [
        [
            (sum(new_rows[hour] for hour in range(*span, HOUR_LENGTH)), partial(draft.extract, outline.rows, span))
            for span in draft.new_spans(outline, handovers)
        ]
        for draft, outline in days
    ]
    return spread_job_groups(cluster, jobs)


def _assemble(builder_id: UUID, draft: DayDraft, outline: Outline, new_parts: Sequence[NewPart]) -> Day:
    """Assemble a day in this process's cache, and note it as verified for its builder."""
    day = draft.assemble(outline, new_parts)
    _verified[builder_id] = day.folder
    return day
