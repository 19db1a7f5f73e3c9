"""The ledger of a run, which accounts for every row that the run read as used, or set aside for a reason."""

from collections import Counter
from collections.abc import Collection, Mapping
from datetime import date
from typing import Literal

import numpy as np
from pydantic import BaseModel

from adcore.days.day import HOURS, Day
from adcore.days.extraction import Extraction
from adcore.logs.calendar import HOUR_LENGTH
from adcore.rows.shard import Shard, rows_of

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
    "learned_before",
]
REASONS: dict[Reason, str] = {
    "another_day": "of another day",
    "repeat": "repeated",
    "sql": "left out by logs.sql",
    "open_window": "with an open window",
    "incident": "in an incident",
    "missing_events": "with missing events",
    "excluded": "of a day that is left out",
    "blank": "blank",
    "late": "late for an expired day",
    "learned_before": "learned before",
}
"""The wording of each reason for setting rows aside."""


class Ledger(BaseModel, frozen=True):
    """The counts of log rows that a run read, used and set aside.

    An aggregated row counts once, and a negative that subsampling drops counts as used.
    """

    read: int = 0
    used: int = 0
    set_aside: dict[Reason, int] = dict.fromkeys(REASONS, 0)

    @property
    def reasons(self) -> dict[str, int]:
        """The rows set aside, by the wording of each reason that has any."""
        return {REASONS[reason]: rows for reason, rows in self.set_aside.items() if rows}

    def __str__(self) -> str:
        entries = {"read": self.read, "used": self.used} | self.reasons
        return ", ".join(f"{rows:,} {what}" for what, rows in entries.items())


def make_ledger(
    extraction: Extraction, excluded: Collection[date], sound: Mapping[date, Shard], fitted: Mapping[date, Shard]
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
    return Ledger(read=read, used=used, set_aside={reason: aside[reason] for reason in REASONS})


def _records_in(shard: Shard | None, day: Day) -> int:
    """Return how many of the day's log rows a subset of its shard stands for.

    The count is exact for whole hours, and where nothing is subsampled or aggregated. Otherwise it is estimated from
    the rows that subsampling kept.
    """
    if not day.stored_rows or (shard is not None and len(shard) == len(day.shard)):
        return day.records
    if shard is None:
        return 0
    start = day.start

    def by_hour_and_label(piece: Shard) -> np.ndarray:
        return np.bincount(2 * ((piece.times - start) // HOUR_LENGTH) + piece.labels, minlength=2 * HOURS)

    kept, selected = (rows_of([rows]).sum(by_hour_and_label) for rows in (day.shard, shard))
    logged = np.column_stack([np.subtract(day.hourly_rows, day.hourly_positives), day.hourly_positives]).ravel()
    weights = kept if day.piece_counts else logged
    lost = float(weights @ ((kept - selected) / np.maximum(kept, 1)) / weights.sum())
    return round(day.records * (1 - lost))
