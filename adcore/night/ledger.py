"""The ledger of a run, which accounts for every row that the run read as used, or set aside for a reason."""

from collections import Counter
from collections.abc import Collection, Mapping
from datetime import date
from typing import Literal

from pydantic import BaseModel

from adcore.days.day import Day
from adcore.days.extraction import Extraction
from adcore.night.lateness import LateRows, counts_by_hour
from adcore.rows.shard import Shard

Reason = Literal[
    "another_day",
    "repeat",
    "sql",
    "open_window",
    "incident",
    "missing_events",
    "excluded",
    "blank",
    "late",
    "left_for_night",
    "learned_before",
]
REASONS: dict[Reason, str] = {
    "another_day": "of another day",
    "repeat": "repeated",
    "sql": "left out by logs.sql",
    "open_window": "after the cut-off",
    "incident": "in an incident",
    "missing_events": "with missing events",
    "excluded": "of a day that is left out",
    "blank": "blank",
    "late": "late for an expired day",
    "left_for_night": "late, and left for the next full night",
    "learned_before": "learned before",
}
"""The wording of each reason for setting rows aside."""


class Ledger(BaseModel, frozen=True):
    """The counts of log rows that a run read, used and set aside.

    An aggregated row counts once, and a negative that subsampling drops counts as used.
    """

    read: int = 0
    used: int = 0
    used_late: int = 0
    """How many of the used rows arrived after an earlier hourly update had passed their hour."""
    set_aside: dict[Reason, int] = dict.fromkeys(REASONS, 0)

    @property
    def reasons(self) -> dict[str, int]:
        """The rows set aside, by the wording of each reason that has any."""
        return {REASONS[reason]: rows for reason, rows in self.set_aside.items() if rows}

    def __str__(self) -> str:
        entries = {"read": self.read, "used": self.used}
        entries |= ({"of them late": self.used_late} if self.used_late else {}) | self.reasons
        return ", ".join(f"{rows:,} {what}" for what, rows in entries.items())


def make_ledger(
    extraction: Extraction,
    excluded: Collection[date],
    sound: Mapping[date, Shard],
    fitted: Mapping[date, Shard],
    late_rows: LateRows,
) -> Ledger:
    """Return the ledger of the rows in the run's files, and in the cached days that stand in for expired files.

    `sound` has each day's rows that no incident covers, and `fitted` those of them that the run learns from.
    """
    aside, used = Counter[Reason](), 0
    days, by_date = {day.date: day for day in extraction.days}, Counter[date]()
    for stats in extraction.files.values():
        by_date.update(stats.days)
        aside.update({"sql": stats.filtered, "blank": stats.blank})
    read = sum(stats.rows_read for stats in extraction.files.values())
    for day in extraction.days:  # a cached copy may have rows that the files have lost, and lack late ones
        known = {origin.location for origin in day.origins}
        late = sum(
            stats.days.get(day.date, 0) for file, stats in extraction.files.items() if file.location not in known
        )
        read += day.records_read + late - by_date[day.date]
        aside["late"] += late
    for when in by_date.keys() - days.keys():
        left_out = when in extraction.damaged or (when in excluded and extraction.dates[0] <= when <= extraction.night)
        waiting = extraction.dates[-1] < when <= extraction.night
        aside["excluded" if left_out else "open_window" if waiting else "another_day"] += by_date[when]
    for day in extraction.days:
        in_sound, in_fitted = (_records_in(shards.get(day.date), day) for shards in (sound, fitted))
        used += in_fitted
        aside.update(
            {
                "repeat": day.duplicates + day.copied_rows,
                "open_window": day.rows_after_stop,
                "missing_events": day.rows_in_gaps,
                "incident": day.records - in_sound,
                "learned_before": in_sound - in_fitted,
            }
        )
    aside["left_for_night"] = min(late_rows.left, aside["learned_before"])
    aside["learned_before"] -= aside["left_for_night"]
    set_aside = {reason: aside[reason] for reason in REASONS}
    return Ledger(read=read, used=used, used_late=min(late_rows.used, used), set_aside=set_aside)


def _records_in(shard: Shard | None, day: Day) -> int:
    """Return how many of the day's log rows a subset of its shard stands for."""
    if not day.stored_rows:
        return day.records
    if shard is None:
        return 0
    return round(float(counts_by_hour(day, shard)[:, 0].sum()) * day.records / max(day.rows, 1))
