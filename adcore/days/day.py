"""An extracted day: its shard, its contingency tables and a record of where it came from."""

import datetime
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field, PrivateAttr, ValidationError

from adcore import memory
from adcore.compiled import Floats
from adcore.days.contingency import ContingencyTable, read_tables
from adcore.days.delays import DelayDistribution
from adcore.logs.calendar import HOUR_LENGTH
from adcore.logs.finding import LogFile
from adcore.rows.shard import Shard, read_rows
from adcore.rows.workers import Placement

RECORD, SHARD, TABLES, RAW_SAMPLE = "day.json", "shard.arrow", "tables.arrow", "probe.arrow"
FILES = RECORD, SHARD, TABLES, RAW_SAMPLE
HOURS = 26
"""Room for the longest day."""
FORMAT = 2
"""Raised when the same logs come to give other rows. An older day serves only once its logs have expired."""


class Origin(BaseModel, frozen=True):
    location: str
    stamp: str
    partition: str
    day: datetime.date | None
    last: int
    own: bool
    """Whether it has rows of the day, rather than events or the keys of the day before."""

    @classmethod
    def of(cls, source: LogFile, last: int, *, own: bool) -> "Origin":
        return cls(
            location=source.location, stamp=source.stamp, partition=source.partition, day=source.day, last=last, own=own
        )


class Part(BaseModel, frozen=True):
    """Consecutive hours of a day that were extracted together. Their rows are consecutive in its shard too."""

    start: int
    stop: int
    key: str
    """A digest of all that its rows depend on."""
    stored_rows: int
    records: int
    """The log's rows in it, whatever their counts."""
    hourly: dict[str, list[float]]
    """The columns of hours.sql, and the rate at which negatives were kept, for each hour of the day."""
    identical_positives: int


class Day(BaseModel, serialize_by_alias=True):
    format: int = 1
    date: datetime.date
    start: int
    stop: int
    """The day's end or, while some of its rows' windows are open, the cut-off."""
    labelled_at: int
    """Its labels have the events up to here: when its last window closes, or else the end of the night."""
    gaps: list[tuple[int, int]]
    """Times whose rows are left out, because their windows overlap missing events."""
    origins: list[Origin]
    absent: list[str]
    """The inputs that none of its files has a column for."""
    content: str = ""
    """A digest of its rows."""
    earlier_content: str | None = None
    """That digest, as an older format gave it for the same files."""
    parts: list[Part] = []
    stored_rows: int = Field(default=0, alias="kept")
    """The rows stored in its shard."""
    piece_counts: list[int] = []
    """With logs.count: the sum of the counts in each piece of its shard."""
    copies: dict[str, str] = {}
    """The files left out for having the very rows of another, with that other."""
    copied_rows: int = 0
    rows_in_gaps: int = 0
    rows_after_stop: int = 0
    duplicates: int = 0
    """Rows dropped for repeating a key."""
    identical_positives: int = 0
    """Without keys: the positives that repeat another in time and in every input."""
    multiple_positives: int = 0
    """Without logs.count: the rows whose label is above 1."""
    negative_rate: float = 1.0
    """The share of the logged negatives that the shard keeps."""
    hourly_rows: list[int] = []
    hourly_positives: list[int] = []
    hourly_negatives: list[float] = []
    """In traffic: corrected for subsampling upstream."""
    delays: dict[int, int] = {}
    """Positives by the bin of their event's delay."""
    folder: Path = Field(default=Path(), exclude=True)
    """In the process that made it."""
    _locate: Callable[[], Path] = PrivateAttr()
    _home: Placement | None = None
    _open: DelayDistribution | None = None

    def place(self, home: Placement | None, locate: Callable[[], Path]) -> None:
        """`locate` gives its folder, when it is called at its home."""
        self._home, self._locate = home, locate

    def correct_for_delays(self, delays: DelayDistribution) -> None:
        """For a day with open rows. Its negatives then count only as far as their events could have shown."""
        self._open = delays
        minutes = self.start + (np.arange(HOURS * 60) + 0.5) * (HOUR_LENGTH / 60)
        seen = delays.cdf(self.labelled_at - minutes).reshape(HOURS, 60).mean(axis=1)
        traffic = seen * np.add(self.hourly_negatives, self.hourly_positives)
        self.hourly_negatives = np.maximum(traffic - self.hourly_positives, 0).tolist()

    @property
    def is_open(self) -> bool:
        return self._open is not None

    @property
    def rows(self) -> int:
        return sum(self.hourly_rows)

    @property
    def records(self) -> int:
        """The number of the log's rows that it was made from. With logs.count, each stands for several `rows`."""
        return sum(part.records for part in self.parts) if self.parts else self.rows

    @property
    def records_read(self) -> int:
        """Those, and the other rows of its date that were set aside."""
        return self.records + self.duplicates + self.copied_rows + self.rows_in_gaps + self.rows_after_stop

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
        locate = self._locate
        shard = Shard.from_reader(
            lambda start, stop: read_rows(locate() / SHARD, start, stop), self.stored_rows, self.piece_counts
        )
        shard = replace(shard, placement=self._home, is_open=self.is_open)
        return shard.transformed(partial(self._open.first_order_correction, self.labelled_at)) if self._open else shard

    @cached_property
    def tables(self) -> dict[str, ContingencyTable]:
        """By input name."""
        return read_tables(self._content(TABLES))

    @property
    def raw_sample(self) -> pa.Table:
        """A few rows as they were logged, by input name."""
        return pa.ipc.open_file(self._content(RAW_SAMPLE)).read_all()

    def _content(self, name: str) -> pa.Buffer:
        locate = self._locate
        if self._home:
            return pa.py_buffer(memory.spill_if_needed(self._home.run(lambda: np.fromfile(locate() / name, np.uint8))))
        return pa.py_buffer(memory.map_file(locate() / name))


def stored_days(folder: Path) -> dict[Path, Day | None]:
    """Return the copies of a day that are cached here, by folder. None is one whose record can't be read."""
    return {copy: _read_record(copy) for copy in sorted(folder.glob("[!.]*/"))}


def _read_record(folder: Path) -> Day | None:
    try:
        return Day.model_validate_json((folder / RECORD).read_bytes()).model_copy(update={"folder": folder})
    except (OSError, ValidationError):
        return None
