"""What a night says about its logs, besides any reason to hold."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import date

from adcore.checks.data.first_days import UNCHECKED_DAYS
from adcore.checks.review import Review
from adcore.config.schema import Config
from adcore.days.day import Day
from adcore.days.extraction import Extraction
from adcore.logs.calendar import DAY
from adcore.night.lineage import Lineage
from adcore.night.predecessors import StoredModel

_LATE_SHARE = 0.02
_STRAY_SHARE = 0.01
"""Every log has a few rows from a wrong clock. More than this share of a partition is worth a notification."""


def run_notes(config: Config, extraction: Extraction, review: Review, lineage: Lineage) -> Iterator[str]:
    yield from _extraction_notes(extraction, config)
    if (newest := extraction.days[-1].date) in review.unchecked:
        yield f"{newest}: not checked against the past, which takes {UNCHECKED_DAYS} earlier full days"
    if lineage.why_in_full:
        yield f"trained in full, since {lineage.why_in_full}"
    if lineage.parent:
        yield from _corrected_days(lineage.parent, extraction.days)


def _extraction_notes(extraction: Extraction, config: Config) -> Iterator[str]:
    days = extraction.days
    if extraction.expired:
        yield f"the logs of {_listed(extraction.expired)} have expired, so the cache stands in for them"
    if extraction.damaged:
        yield f"the logs of {_listed(extraction.damaged)} have expired and their cache is damaged, so they are left out"
    if missing := [day for day in extraction.missing_events if day != extraction.night]:
        yield f"events are missing for {_listed(missing)}, so rows whose window overlaps them are left out"
    if duplicates := sum(day.duplicates for day in days):
        yield f"{duplicates:,} rows repeat a {config.logs.key!r}; the earliest of each is kept"
    if copies := {copy: original for day in days for copy, original in day.copies.items()}:
        copy, original = max(copies.items())
        others = f", as do {len(copies) - 1:,} more such copies" if len(copies) > 1 else ""
        yield f"{copy} has the same rows as {original}, so they count once{others}"
    if strays := sum((rows for _, rows in _stray_rows(extraction).values()), Counter[date]()):
        yield f"{strays.total():,} rows are dated {_listed(sorted(strays))}, far from their partition, and aren't used"
    for name in sorted({name for day in days for name in day.absent}):
        lacking = [day.date for day in days if name in day.absent]
        yield f"the files of {_listed(lacking)} lack {name!r}, so it has no value there"
    if (delays := extraction.delays) and delays.events:
        yield "events come within " + ", ".join(
            f"{delays.quantile(share)} for {share:.0%}" for share in (0.5, 0.9, 0.99)
        )
    if config.label.use_open_rows and not days[-1].is_open:
        yield "open rows are left out, since the closed days have too few events to measure their delays"
    if extraction.event_matches and (total := sum(fates := extraction.event_matches)):
        yield (
            f"of the {total:,} keys with an event on {extraction.night}, {fates.outside_window / total:.1%} fall "
            f"outside the window and {fates.without_row / total:.1%} match no row"
        )


def file_notices(extraction: Extraction) -> Iterator[tuple[str, str]]:
    """Yield a key and a text if many rows of the night's own partition are dated far from it."""
    rows, strays = _stray_rows(extraction).get(extraction.night, (0, Counter[date]()))
    if strays.total() > _STRAY_SHARE * rows:
        yield (
            "stray rows",
            f"{strays.total():,} of the {rows:,} rows in the partition of {extraction.night} are dated "
            f"{_listed(sorted(strays))}, and aren't used. Check the clocks, and logs.time",
        )


def _stray_rows(extraction: Extraction) -> dict[date, tuple[int, Counter[date]]]:
    """Return each partition's number of rows and, by date, those over a day from it and outside the night's days."""
    by_partition = defaultdict[date, Counter[date]](Counter)
    for source, stats in extraction.files.items():
        if source.day:
            by_partition[source.day].update(stats.days)
    first, last = extraction.dates[0], extraction.night
    return {
        day: (rows.total(), Counter({d: n for d, n in rows.items() if abs(d - day) > DAY and not first <= d <= last}))
        for day, rows in by_partition.items()
    }


def _corrected_days(parent: StoredModel, days: list[Day]) -> Iterator[str]:
    then = parent.manifest.training.learned
    changed = [
        d.date for d in days if (was := then.get(d.date)) is not None and abs(d.positives - was) > _LATE_SHARE * was
    ]
    if changed:
        yield f"the logs of {_listed(changed)} have changed since they were learned, which only `adcore run` can follow"


def _listed(days: list[date]) -> str:
    return ", ".join(map(str, days)) if len(days) <= 3 else f"{len(days)} days from {days[0]} to {days[-1]}"
