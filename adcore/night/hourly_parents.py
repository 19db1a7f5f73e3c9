"""Finding the versions that an hourly update can build on.

Hourly updates form a line, which stems from a base: a run for a whole day, or an hourly one that trained in full. A new
night is a better base than the line that went on meanwhile, so the next update starts a line from it.
"""

from collections.abc import Iterator
from copy import copy
from itertools import chain, islice, takewhile, tee
from typing import NamedTuple

from adcore.checks.review import Review
from adcore.errors import StoreError
from adcore.fitting.drift import Evidence
from adcore.logs.calendar import DAY
from adcore.night.plan import RunPlan
from adcore.night.predecessors import is_untainted
from adcore.store.records import LogTime, Manifest, log_day

_MAX_STEPS_BACK = 6
"""How many versions an update goes back to take in late rows. More refit more hours; fewer leave more for the night."""


class HourlyParents(NamedTuple):
    """The versions that an hourly update can build on, and those that it can't because they are tainted."""

    usable: list[Manifest]
    """The last few trusted and untainted versions of one line, newest first."""
    tainted: list[str]
    """The tainted versions that are no earlier than the first of those."""


def find_hourly_parents(plan: RunPlan, review: Review) -> HourlyParents:
    """Return the newest sound versions from before the run that stem from the newest sound base."""

    # The store is listed once, and only as far back as any walk goes.
    [candidates] = tee(plan.store.candidates_before(plan.time), 1)
    rolled_back = pointer.rolled_back if (pointer := plan.store.last_pointer()) else []

    def trusted_since(since: LogTime, hourly: bool = True) -> Iterator[Manifest]:
        """Yield the trusted hourly versions, or those of whole days, from a log time up to the run's, newest first."""
        for name in takewhile(lambda name: LogTime.of(name) >= since, copy(candidates)):
            manifest = _manifest_if_passed(plan, name) if LogTime.of(name).is_hourly == hourly else None
            if manifest and manifest.base not in rolled_back:
                yield manifest

    def is_sound(manifest: Manifest) -> bool:
        return is_untainted(manifest, review, plan.calendar)

    newest_day = log_day(plan.incumbent.version) if plan.incumbent else plan.date
    horizon = LogTime(newest_day - plan.config.train.days * DAY, 0)
    asked = [plan.incumbent.manifest] if plan.incumbent and plan.base else []
    night = next(filter(is_sound, chain(asked, trusted_since(horizon, hourly=False))), None)
    since = LogTime.of(night.version) if night else horizon
    usable = list(islice(_best_line(filter(is_sound, trusted_since(since)), night, plan.base), _MAX_STEPS_BACK + 1))

    newest = LogTime.of(usable[0].version) if usable else horizon
    # A version of this very time is live if the run is a repeat, or catches a night up.
    same_time = [plan.live.manifest] if plan.live and LogTime.of(plan.live.version) == plan.time else []
    later = chain(same_time, trusted_since(newest), trusted_since(newest, hourly=False))
    return HourlyParents(usable, [manifest.version for manifest in later if not is_sound(manifest)])


def _best_line(hourly: Iterator[Manifest], night: Manifest | None, asked: str | None) -> Iterator[Manifest]:
    """Yield the line of the first of these versions that stems from the night or from a later base, and then its base.

    If the night is the base that was `asked` for, no later one will do.
    """

    def is_good(base: str) -> bool:
        return (
            not night
            or base == night.version
            or (night.version != asked and LogTime.of(base) > LogTime.of(night.version))
        )

    first = next((manifest for manifest in hourly if is_good(manifest.base)), None)
    if first:
        yield first
        yield from (manifest for manifest in hourly if manifest.base == first.base)
    if night and (not first or first.base == night.version):
        yield night


def drift_evidence(plan: RunPlan, parent: Manifest) -> Evidence:
    """Return the parent's evidence on drifts or, if it is a base, that of the last hourly update of its day."""
    if parent.training.base:
        return parent.training.drift_evidence
    earlier = plan.store.candidates_before(LogTime.of(parent.version))
    same_day = takewhile(lambda name: log_day(name) == log_day(parent.version), earlier)
    last = next(filter(None, (_manifest_if_passed(plan, name) for name in same_day)), None)
    return last.training.drift_evidence if last else {}


def _manifest_if_passed(plan: RunPlan, version: str) -> Manifest | None:
    """Return a version's manifest, or None if it hasn't passed or the manifest is damaged."""
    if not plan.store.has_passed(version):
        return None
    try:
        return plan.store.manifest(version)
    except StoreError:
        return None
