"""Finding the versions that an hourly update can build on.

Hourly updates form a line, which stems from a base: a run for a whole day, or an hourly one that trained in full. A new
night is a better base than the line that went on meanwhile, so the next update starts a line from it.
"""

from collections.abc import Iterator
from itertools import takewhile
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
    """The tainted versions that are later than the first of those."""


def find_hourly_parents(plan: RunPlan, review: Review) -> HourlyParents:
    """Return the newest sound versions from before the run that stem from the newest sound base."""
    tainted = list[str]()

    def sound(is_hourly: bool, after: LogTime) -> Iterator[Manifest]:
        """Yield the trusted and untainted versions of one kind since a log time, newest first."""
        earlier = takewhile(lambda name: LogTime.of(name) > after, plan.store.candidates_before(plan.time))
        for name in (name for name in earlier if LogTime.of(name).is_hourly == is_hourly):
            if manifest := _manifest_if_passed(plan, name):
                if is_untainted(manifest, review, plan.calendar):
                    yield manifest
                else:
                    tainted.append(name)

    newest_day = log_day(plan.incumbent.version) if plan.incumbent else plan.date
    horizon = LogTime(newest_day - plan.config.train.days * DAY, 0)
    asked = plan.base and _manifest_if_passed(plan, plan.base)
    night = asked if asked and is_untainted(asked, review, plan.calendar) else next(sound(False, horizon), None)
    since = LogTime.of(night.version) if night else horizon

    def is_on_best_base(manifest: Manifest) -> bool:
        if not night or manifest.base == night.version:
            return True
        return night is not asked and LogTime.of(manifest.base) > since

    usable = list[Manifest]()
    for manifest in sound(True, since):
        if manifest.base == usable[0].base if usable else is_on_best_base(manifest):
            usable.append(manifest)
        if len(usable) > _MAX_STEPS_BACK:
            break
    else:
        usable += [night] if night and (not usable or usable[0].base == night.version) else []
    first = LogTime.of(usable[0].version) if usable else horizon
    return HourlyParents(usable, [name for name in tainted if LogTime.of(name) >= first])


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
