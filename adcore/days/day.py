"""An extracted day: its shard, its contingency tables and a record of where it came from.

A row is *open* while its label window hasn't closed, so that its event may yet come. A *gap* is a span of time whose
rows are left out because events are missing. *Records* are the log's own rows, whatever their counts.
"""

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
"""The length of every hourly array, with room for the longest day that a change of clocks makes."""
FORMAT = 2
"""The version of extraction, to be raised when the same logs come to give other rows.

A cached day of an older version is used only once its logs have expired.
"""


class Origin(BaseModel, frozen=True):
    """A file that a day was made from, as it was then. Most fields are those of `LogFile`."""

    location: str
    stamp: str
    partition: str
    day: datetime.date | None
    last: int
    """The instant of the file's latest row, or 0 for a lookup."""
    own: bool
    """Whether the file has rows of the day, rather than events, a lookup or the keys of the day before."""

    @classmethod
    def of(cls, log_file: LogFile, last: int, *, own: bool) -> "Origin":
        """Return the origin for a log file whose latest row is at the instant `last`."""
        return cls(
            location=log_file.location,
            stamp=log_file.stamp,
            partition=log_file.partition,
            day=log_file.day,
            last=last,
            own=own,
        )


class Part(BaseModel, frozen=True):
    """Consecutive hours of a day that were extracted together. Their rows are consecutive in its shard too."""

    start: int
    stop: int
    key: str
    """A digest of all that its rows depend on."""
    stored_rows: int
    records: int
    """The number of the log's rows in the part, whatever their counts."""
    hourly: dict[str, list[float]]
    """The columns of hours.sql, and the rate at which negatives were kept, for each hour of the day."""
    identical_positives: int
    """The number of positives without a key that repeat another in time and in every input."""


class Day(BaseModel, serialize_by_alias=True, validate_by_name=True):
    """One extracted day: the record in day.json, with access to its shard, contingency tables and raw sample."""

    format: int = 1
    date: datetime.date
    start: int
    stop: int
    """The instant of the day's end or, while some of its rows' windows are open, of the cut-off."""
    labelled_at: int
    """The instant up to which events count for its labels: when its last window closes, or else the night's end."""
    gaps: list[tuple[int, int]]
    """The spans of time whose rows are left out, because their windows overlap missing events."""
    origins: list[Origin]
    absent: list[str]
    """The inputs that none of its files has a column for."""
    content: str = ""
    """A digest of its rows."""
    earlier_content: str | None = None
    """The content digest that an older format gave for the same files."""
    parts: list[Part] = []
    stored_rows: int = Field(default=0, alias="kept")
    """The number of rows stored in its shard."""
    piece_counts: list[int] = []
    """With logs.count: the sum of the counts in each piece of its shard."""
    copies: dict[str, str] = {}
    """The location of each file left out for having the very rows of another, with the location of that original."""
    copied_rows: int = 0
    rows_in_gaps: int = 0
    rows_after_stop: int = 0
    duplicates: int = 0
    """The number of rows dropped for repeating a key."""
    identical_positives: int = 0
    """Without keys: the positives that repeat another in time and in every input."""
    multiple_positives: int = 0
    """Without logs.count: the rows whose label is above 1."""
    negative_rate: float = 1.0
    """The share of the logged negatives that the shard keeps."""
    hourly_rows: list[int] = []
    hourly_positives: list[int] = []
    hourly_negatives: list[float] = []
    """Each hour's negatives in traffic: corrected for subsampling upstream."""
    delays: dict[int, int] = {}
    """The number of positives in each bin of the delay to their event."""
    folder: Path = Field(default=Path(), exclude=True)
    """The folder of its files, which is valid only in the process that built it."""
    _locate: Callable[[], Path] = PrivateAttr()
    _placement: Placement | None = None
    _open_row_delays: DelayDistribution | None = None

    def place(self, placement: Placement | None, locate: Callable[[], Path]) -> None:
        """Set which worker, if any, stores the day's files, and the function that finds their folder when run there."""
        self._placement, self._locate = placement, locate

    def correct_for_delays(self, delays: DelayDistribution) -> None:
        """Mark the day as having open rows, and correct its hourly negatives and its shard for events yet to come.

        Its negatives then count only as far as their events could have shown.
        """
        self._open_row_delays = delays
        minutes = self.start + (np.arange(HOURS * 60) + 0.5) * (HOUR_LENGTH / 60)
        seen = delays.cdf(self.labelled_at - minutes).reshape(HOURS, 60).mean(axis=1)
        traffic = seen * np.add(self.hourly_negatives, self.hourly_positives)
        self.hourly_negatives = np.maximum(traffic - self.hourly_positives, 0).tolist()

    @property
    def is_open(self) -> bool:
        """Return whether the day has open rows, for which `correct_for_delays` was called."""
        return self._open_row_delays is not None

    @property
    def rows(self) -> int:
        """Return the number of expanded rows, before adcore's own subsampling."""
        return sum(self.hourly_rows)

    @property
    def records(self) -> int:
        """Return the number of the log's rows that the day uses. With logs.count, each stands for several `rows`."""
        return sum(part.records for part in self.parts) if self.parts else self.rows

    @property
    def records_read(self) -> int:
        """Return the number of the log's rows on this date, including duplicates and others that were set aside."""
        return self.records + self.duplicates + self.copied_rows + self.rows_in_gaps + self.rows_after_stop

    @property
    def positives(self) -> int:
        return sum(self.hourly_positives)

    @property
    def exposure(self) -> Floats:
        """Return, for each hour from the start, the share of its time that is before `stop` and in no gap."""
        minutes = self.start + np.arange(HOURS * 60) * (HOUR_LENGTH // 60)
        covered = minutes < self.stop
        for start, stop in self.gaps:
            covered &= (minutes < start) | (minutes >= stop)
        return np.asarray(covered.reshape(HOURS, 60).mean(axis=1))

    @cached_property
    def shard(self) -> Shard:
        """Return the day's stored rows, which are read on demand. Open rows have the first-order delay correction."""
        locate = self._locate
        shard = Shard.from_reader(
            lambda start, stop: read_rows(locate() / SHARD, start, stop), self.stored_rows, self.piece_counts
        )
        shard = replace(shard, placement=self._placement, is_open=self.is_open)
        return (
            shard.transformed(partial(self._open_row_delays.first_order_correction, self.labelled_at))
            if self._open_row_delays
            else shard
        )

    @cached_property
    def tables(self) -> dict[str, ContingencyTable]:
        """Return the day's contingency tables, by input name."""
        return read_tables(self._read_file(TABLES))

    @property
    def raw_sample(self) -> pa.Table:
        """Return a few rows as they were logged, with a column for each input."""
        return pa.ipc.open_file(self._read_file(RAW_SAMPLE)).read_all()

    def _read_file(self, name: str) -> pa.Buffer:
        """Return the bytes of one of the day's files, mapped from disk or fetched from its worker."""
        locate = self._locate
        if self._placement:
            return pa.py_buffer(
                memory.spill_if_needed(self._placement.run(lambda: np.fromfile(locate() / name, np.uint8)))
            )
        return pa.py_buffer(memory.map_file(locate() / name))


def stored_days(folder: Path) -> dict[Path, Day | None]:
    """Return the copies of a day that are cached under a folder, by path, with None where a record can't be read."""
    return {copy: _read_record(copy) for copy in sorted(folder.glob("[!.]*/"))}


def _read_record(folder: Path) -> Day | None:
    """Return the day whose record is in a folder, or None if the record is missing or damaged."""
    try:
        return Day.model_validate_json((folder / RECORD).read_bytes()).model_copy(update={"folder": folder})
    except (OSError, ValidationError):
        return None
