"""Deciding which faults in the data hold a run, whatever model it could train."""

from collections.abc import Iterator, Sequence

from adcore.checks.incidents import Incident
from adcore.checks.review import Review
from adcore.checks.scope import time_covered
from adcore.days.extraction import Extraction
from adcore.logs.calendar import DAY_LENGTH, MICROSECOND, MINUTE_LENGTH
from adcore.night.plan import RunPlan
from adcore.rows.shard import Shard
from adcore.rows.slicing import rows_between
from adcore.store.findings import Finding

_BLOCKING_SHARE = 0.5
"""The share of the newest 24 hours, by time or by rows, whose loss to incidents holds the night.

Lower holds nights for small faults; higher publishes models that are hardly newer.
"""


def incidents_blocking_night(reviewed: Review, extraction: Extraction, sound: Sequence[Shard]) -> list[Incident]:
    """Return the incidents that hold the night, by together leaving out at least half of the newest 24 hours."""
    start, stop = max(extraction.cutoff - DAY_LENGTH, extraction.days[0].start), extraction.cutoff
    newest = _incidents_between(reviewed, start, stop)
    if time_covered(reviewed.scopes, start, stop) >= _BLOCKING_SHARE:
        return [incident for incident in newest if incident.finding.level is None]
    logged = _rows_since(extraction, start) if newest else 0
    return newest if logged and sum(map(len, rows_between(sound, start))) <= _BLOCKING_SHARE * logged else []


def incidents_blocking_hours(reviewed: Review, extraction: Extraction, start: int) -> list[Incident]:
    """Return the incidents that leave an hourly update no rows since an instant. A quiet hour may have had none."""
    has_rows, incidents = _rows_since(extraction, start), _incidents_between(reviewed, start, extraction.cutoff)
    return [incident for incident in incidents if has_rows or incident.finding.level is None]


def missing_events(plan: RunPlan, extraction: Extraction) -> Iterator[Finding]:
    """Yield a finding if the run's own day has no file of events. Early in the day, the first may not be due yet."""
    is_due = not plan.is_hourly or plan.time.minute * MINUTE_LENGTH > plan.config.schedule.wait // MICROSECOND
    if is_due and plan.date in extraction.missing_events:
        yield Finding(check="events", evidence=f"{plan.date}: missing events: the day has no file")


def _incidents_between(reviewed: Review, start: int, stop: int) -> list[Incident]:
    """Return the incidents that cover any of the time between two instants."""
    ids = {incident.id for incident in reviewed.incident_history if incident.finding.scope.overlap(start, stop)}
    return [incident for incident in reviewed.incidents if incident.id in ids]


def _rows_since(extraction: Extraction, start: int) -> int:
    """Return the number of extracted rows from an instant on, sound or not."""
    return sum(map(len, rows_between([day.shard for day in extraction.days if day.stop > start], start)))
