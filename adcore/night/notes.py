"""What a run says about its logs, besides any reason to hold.

A note is shown with the outcome. A notice is also sent to people, once for its key. A stray row is dated over a day
from its partition, and outside the run's days.
"""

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

_MIN_CORRECTED_SHARE = 0.02
"""The share by which a learned day's positives must change for an update to note it.

Lower notes every late event; higher misses corrected logs.
"""
_MAX_STRAY_SHARE = 0.01
"""The share of stray rows in a partition that is worth a notification.

Every log has a few rows from a wrong clock, so lower is noise; higher hides lost rows.
"""


def run_notes(config: Config, extraction: Extraction, review: Review, lineage: Lineage) -> Iterator[str]:
    """Yield the run's notes: on its logs, on an unchecked newest day, and on what an update couldn't do."""
    yield from _extraction_notes(extraction, config)
    if (newest := extraction.days[-1].date) in review.unchecked:
        yield f"{newest}: not checked against the past, which takes {UNCHECKED_DAYS} earlier full days"
    if lineage.why_in_full:
        yield f"trained in full, since {lineage.why_in_full}"
    if lineage.parent:
        yield from _corrected_day_notes(lineage.parent, extraction.days)


def _extraction_notes(extraction: Extraction, config: Config) -> Iterator[str]:
    """Yield notes on what extraction met: expired logs, duplicates, stray rows, absent columns and events."""
    days = extraction.days
    has_gaps = any(day.gaps for day in days)
    if extraction.expired:
        yield f"the logs of {_format_dates(extraction.expired)} have expired, so the cache stands in for them"
    if extraction.damaged:
        yield (
            f"the logs of {_format_dates(extraction.damaged)} have expired and their cache is damaged, "
            "so they are left out"
        )
    if missing := [day for day in extraction.missing_events if day != extraction.night and has_gaps]:
        yield f"events are missing for {_format_dates(missing)}, so rows whose window overlaps them are left out"
    if duplicates := sum(day.duplicates for day in days):
        yield f"{duplicates:,} rows repeat a {config.logs.key!r}; the earliest of each is kept"
    if copies := {copy: original for day in days for copy, original in day.copies.items()}:
        copy, original = max(copies.items())
        others = f", as do {len(copies) - 1:,} more such copies" if len(copies) > 1 else ""
        yield f"{copy} has the same rows as {original}, so they count once{others}"
    if strays := sum((rows for _, rows in _stray_rows(extraction).values()), Counter[date]()):
        yield (
            f"{strays.total():,} rows are dated {_format_dates(sorted(strays))}, far from their partition, "
            "and aren't used"
        )
    for name in sorted({name for day in days for name in day.absent}):
        lacking = [day.date for day in days if name in day.absent]
        yield f"the files of {_format_dates(lacking)} lack {name!r}, so it has no value there"
    if (delays := extraction.delays) and delays.events:
        yield "events come within " + ", ".join(
            f"{delays.quantile(share)} for {share:.0%}" for share in (0.5, 0.9, 0.99)
        )
    if config.label.use_open_rows and not days[-1].is_open:
        yield "open rows are left out, since the closed days have too few events to measure their delays"
    if extraction.event_matches and (total := sum(matches := extraction.event_matches)):
        yield (
            f"of the {total:,} keys with an event on {extraction.night}, {matches.outside_window / total:.1%} fall "
            f"outside the window and {matches.without_row / total:.1%} match no row"
        )


def file_notices(extraction: Extraction) -> Iterator[tuple[str, str]]:
    """Yield a notice's key and text if many rows of the night's own partition are dated far from it."""
    rows, strays = _stray_rows(extraction).get(extraction.night, (0, Counter[date]()))
    if strays.total() > _MAX_STRAY_SHARE * rows:
        yield (
            "stray rows",
            f"{strays.total():,} of the {rows:,} rows in the partition of {extraction.night} are dated "
            f"{_format_dates(sorted(strays))}, and aren't used. Check the clocks, and logs.time",
        )


def _stray_rows(extraction: Extraction) -> dict[date, tuple[int, Counter[date]]]:
    """Return, for each partition's date, its number of rows and the counts of its stray rows by their own date."""
    by_partition = defaultdict[date, Counter[date]](Counter)
    for file, stats in extraction.files.items():
        if file.day:
            by_partition[file.day].update(stats.days)
    first, last = extraction.dates[0], extraction.night
    return {
        day: (
            rows.total(),
            Counter(
                {dated: count for dated, count in rows.items() if abs(dated - day) > DAY and not first <= dated <= last}
            ),
        )
        for day, rows in by_partition.items()
    }


def _corrected_day_notes(parent: StoredModel, days: list[Day]) -> Iterator[str]:
    """Yield a note if some days' positives have changed since the parent learned from them."""
    learned = parent.manifest.training.learned
    changed = [
        day.date
        for day in days
        if (was := learned.get(day.date)) is not None and abs(day.positives - was) > _MIN_CORRECTED_SHARE * was
    ]
    if changed:
        yield (
            f"the logs of {_format_dates(changed)} have changed since they were learned, "
            "which only a full night can follow"
        )


def _format_dates(days: list[date]) -> str:
    """Format dates for a message: all of up to three, or else their number and range."""
    return ", ".join(map(str, days)) if len(days) <= 3 else f"{len(days)} days from {days[0]} to {days[-1]}"
