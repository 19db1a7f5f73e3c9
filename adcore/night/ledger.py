"""The ledger of a run: every row that it read was used, or set aside for a reason."""

from collections import Counter
from collections.abc import Collection, Mapping
from datetime import date
from typing import Literal

import numpy as np
from pydantic import BaseModel

from adcore.days.day import FORMAT, HOURS, Day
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


class Ledger(BaseModel, frozen=True):
    """Counts of the log's rows. An aggregated row is one, and a negative that subsampling passes over is used."""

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
    """Account for the rows of the run's files, and of the cached days that stand in for expired ones.

    `sound` has each day's rows that no incident covers, and `fitted` those of them that the run learns from.
    """
    aside, used = Counter[Reason](), 0
    days, by_date = {day.date: day for day in extraction.days}, Counter[date]()
    for stats in extraction.files.values():
        by_date.update(stats.days)
        aside.update({"sql": stats.filtered, "blank": stats.blank})
    read = sum(stats.rows_read for stats in extraction.files.values())
    from_cache = [day for day in extraction.days if day.date in extraction.expired or day.format < FORMAT]
    for each in from_cache:
        known = {origin.location for origin in each.origins}
        late = sum(
            stats.days.get(each.date, 0) for file, stats in extraction.files.items() if file.location not in known
        )
        read += each.records_read + late - by_date[each.date]
        aside["late"] += late
    for day in by_date.keys() - days.keys():
        left_out = day in extraction.damaged or (day in excluded and extraction.dates[0] <= day <= extraction.night)
        waiting = extraction.dates[-1] < day <= extraction.night
        aside["excluded" if left_out else "open_window" if waiting else "another_day"] += by_date[day]
    for each in extraction.days:
        in_sound, in_fitted = (_records_in(shards.get(each.date), each) for shards in (sound, fitted))
        used += in_fitted
        aside.update(
            {
                "repeat": each.duplicates + each.copied_rows,
                "open_window": each.rows_after_stop,
                "missing_events": each.rows_in_gaps,
                "incident": each.records - in_sound,
                "learned_before": in_sound - in_fitted,
            }
        )
    return Ledger(read=read, used=used, set_aside={reason: aside[reason] for reason in REASONS})


def _records_in(shard: Shard | None, day: Day) -> int:
    """Return how many of the day's records a selection from its shard stands for.

    That is exact for whole hours, and where nothing is subsampled or aggregated. Otherwise it goes by the rows kept.
    """
    if not day.stored_rows or (shard is not None and len(shard) == len(day.shard)):
        return day.records
    if shard is None:
        return 0
    start = day.start

    def by_hour_and_label(piece: Shard) -> np.ndarray:
        return np.bincount(2 * ((piece.times - start) // HOUR_LENGTH) + piece.labels, minlength=2 * HOURS)

    kept, selected = (rows_of([each]).sum(by_hour_and_label) for each in (day.shard, shard))
    logged = np.column_stack([np.subtract(day.hourly_rows, day.hourly_positives), day.hourly_positives]).ravel()
    weights = kept if day.piece_counts else logged
    lost = float(weights @ ((kept - selected) / np.maximum(kept, 1)) / weights.sum())
    return round(day.records * (1 - lost))
