"""An extracted day: its shard, its contingency tables and a record of where it came from."""

import datetime
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from adcore.compiled import Floats
from adcore.logs.calendar import HOUR_LENGTH
from adcore.logs.sources import Source
from adcore.logs.tables import Table, read_tables
from adcore.rows.shard import Shard

RECORD, SHARD, TABLES, PROBE = "day.json", "shard.arrow", "tables.arrow", "probe.arrow"
HOURS = 26
"""Room for the longest day."""


class Origin(BaseModel, frozen=True):
    location: str
    stamp: str
    partition: str
    day: datetime.date | None
    last: int
    own: bool
    """Whether it has rows of the day, rather than events or the keys of the day before."""

    @classmethod
    def of(cls, source: Source, last: int, *, own: bool) -> "Origin":
        return cls(
            location=source.location, stamp=source.stamp, partition=source.partition, day=source.day, last=last, own=own
        )


class Day(BaseModel):
    date: datetime.date
    start: int
    stop: int
    """The day's end or, while some of its rows' windows are open, the cut-off."""
    gaps: list[tuple[int, int]]
    """Times whose rows are left out, because their windows overlap missing events."""
    origins: list[Origin]
    absent: list[str]
    """The inputs that none of its files has a column for."""
    content: str = ""
    """A digest of its rows."""
    duplicates: int = 0
    """Rows dropped for repeating a key."""
    identical_positives: int = 0
    """Without keys: the positives that repeat another in time and in every input."""
    negative_rate: float = 1.0
    """The share of the logged negatives that the shard keeps."""
    hourly_rows: list[int] = []
    hourly_positives: list[int] = []
    hourly_negatives: list[float] = []
    """In traffic: corrected for subsampling upstream."""
    delays: dict[int, int] = {}
    """Positives whose event came after 2^k to 2^(k+1) seconds, by k."""
    folder: Path = Field(default=Path(), exclude=True)

    @classmethod
    def stored_in(cls, folder: Path) -> Iterator["Day"]:
        for record in sorted(folder.glob(f"[!.]*/{RECORD}")):
            yield cls.model_validate_json(record.read_bytes()).model_copy(update={"folder": record.parent})

    @property
    def rows(self) -> int:
        return sum(self.hourly_rows)

    @property
    def positives(self) -> int:
        return sum(self.hourly_positives)

    @property
    def exposure(self) -> Floats:
        """For each hour from the start, the share of it that these rows cover."""
        minutes = self.start + np.arange(HOURS * 60) * (HOUR_LENGTH // 60)
        covered = minutes < self.stop
        for start, stop in self.gaps:
            covered &= (minutes < start) | (minutes >= stop)
        return np.asarray(covered.reshape(HOURS, 60).mean(axis=1))

    @cached_property
    def shard(self) -> Shard:
        return Shard.read(self.folder / SHARD)

    @cached_property
    def tables(self) -> dict[str, Table]:
        """By input name."""
        return read_tables(self.folder / TABLES)

    @property
    def probe(self) -> pa.Table:
        """A few rows as they were logged, by input name."""
        return pa.ipc.open_file(str(self.folder / PROBE)).read_all()
