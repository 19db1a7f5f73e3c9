"""Assembling a day from its parts, reusing those of a cached copy that are still current and extracting the rest.

There are three stages. The day's home outlines it, any workers extract its new parts, and the home assembles them.
"""

import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import numpy as np
import pyarrow as pa

from adcore import memory
from adcore.days.cache_keys import day_content, day_key, part_key
from adcore.days.contingency import day_table, read_tables, write_tables
from adcore.days.day import FILES, FORMAT, RAW_SAMPLE, RECORD, SHARD, TABLES, Day, Part, stored_days
from adcore.days.labelling import LabelledRows
from adcore.days.parts import Span, cut_into_parts, extract_part, rows_by_hour
from adcore.days.plan import DayPlan
from adcore.days.verification import is_intact
from adcore.errors import LogError, WorkerLostError
from adcore.files import atomic_write, remove
from adcore.logs.cache import FileCache
from adcore.logs.calendar import HOUR_LENGTH
from adcore.logs.checksums import matches_checksum, write_checksum
from adcore.logs.database import Connection, escape_glob, translate_errors
from adcore.rows.shard import PIECE_ROWS, read_rows
from adcore.rows.workers import fetch_from_peer


@dataclass(frozen=True)
class StoredPart:
    """A part of a day, with the files that have its rows and contingency tables, and a sample of its raw rows."""

    part: Part
    shard: Path
    first_row: int
    """The index of the part's first row in `shard`."""
    tables: Path
    raw_sample: pa.Table


class NewPart(NamedTuple):
    """A part whose shard and contingency tables wait in the draft folder of the process that extracted it."""

    part: Part
    raw_sample: pa.Table


@dataclass(frozen=True)
class Outline:
    """What a day's home finds out about the whole day, before any part is extracted."""

    rows: LabelledRows
    reused: list[StoredPart]
    """The parts of a cached copy that are still current."""


@dataclass(frozen=True)
class DayDraft:
    """A day that is being extracted. Its stages pass their files on in a draft folder, from worker to worker."""

    plan: DayPlan
    negative_rate: float | None
    settings: str
    """A digest of the settings that shape a shard."""
    cache: FileCache
    name: str = field(default_factory=lambda: uuid4().hex)
    """The name of its draft folder, which is the same on every worker."""

    def outline(self) -> Outline:
        """Find the parts that can be reused, and the day's repeated keys and events, which it saves for the others."""
        plan, folder = self.plan, self.cache.day_folder(self.plan.day.date, self.settings)
        plan.logs.refuse_faults(plan.day.date, plan.day.date)
        # A copy made under other settings can't be used, but it still shows which events there were.
        copies = [day for other in folder.parent.glob("*/") for day in stored_days(other).values() if day]
        with self._database() as cursor:
            rows = LabelledRows(cursor, plan.allowing_for_expired_events(copies))
            for table in rows.joined_tables():
                cursor.execute(f"COPY {table} TO $path (FORMAT parquet)", {"path": str(self._folder / table)})
        reusable = (list(self._reusable_parts(rows, copy)) for copy in copies if copy.folder.parent == folder)
        return Outline(rows, max(reusable, key=len, default=[]))

    def new_rows(self, outline: Outline) -> dict[int, int]:
        """Return the number of the log's rows in each hour that is in no reused part."""
        return rows_by_hour(*self._coverage(outline))

    def new_spans(self, outline: Outline, handovers: Collection[int]) -> list[Span]:
        """Return the spans of the parts to extract. `handovers` are the hours that begin a worker's share."""
        files, day, taken = self._coverage(outline)
        # A day whose rows all lie after its cut-off still has a shard and tables, which are empty.
        return list(cut_into_parts(files, day, taken, handovers)) or [day] * (not taken)

    def extract(self, rows: LabelledRows, span: Span) -> NewPart:
        """Extract the part with this span into the draft folder."""
        with self._database() as cursor:
            rows = rows.on(cursor, self.plan)
            for table in rows.joined_tables():
                cursor.read_parquet(escape_glob(self._file(table)), hive_partitioning=False).create_view(table)
            key = self._key(rows, span)
            part, tables, raw_sample = extract_part(
                cursor, rows, self.plan.logs.schema, span, key, self.negative_rate, self._folder / key
            )
        write_tables(tables, self._folder / f"{key}.tables")
        return NewPart(part, raw_sample)

    def assemble(self, outline: Outline, new_parts: Sequence[NewPart]) -> Day:
        """Join the parts into a new cached copy of the day, delete the copies that it supersedes, and return it."""
        folder = self.cache.day_folder(self.plan.day.date, self.settings)
        stored, target = stored_days(folder), folder / day_key(outline.rows.day)
        parts = sorted([*outline.reused, *map(self._collect, new_parts)], key=lambda stored: stored.part.start)
        day = _with_counts(outline.rows.day, [stored_part.part for stored_part in parts], self.plan, self._location)
        day.negative_rate = self.negative_rate or day.negative_rate
        with atomic_write(target) as temporary:
            temporary.mkdir()
            if len(parts) == len(new_parts) == 1:
                parts[0].shard.rename(temporary / SHARD)
            else:
                _join_shards(parts, temporary / SHARD)
            _write_files(day, parts, temporary)
            if older := stored.get(target):
                day.earlier_content = older.content if older.format < FORMAT else older.earlier_content
            (temporary / RECORD).write_text(day.model_dump_json(), "utf-8")
            for name in FILES:
                write_checksum(temporary / name)
            remove(target)
        for copy, other in stored.items():
            superseded = not other or (other.stop <= day.stop and other.labelled_at <= day.labelled_at)
            if superseded and copy != target:
                remove(copy)
        day.folder = target
        return day

    @property
    def _folder(self) -> Path:
        """Return this process's draft folder for the day."""
        return self.cache.draft_folder(self.name)

    @property
    def _location(self) -> str:
        """Return how a message names the day's files."""
        return self.plan.own[0].location + " and others" * (len(self.plan.own) > 1)

    @contextmanager
    def _database(self) -> Iterator[Connection]:
        """Create the draft folder, and open a connection for queries on the day's files."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with translate_errors(self._location), self.cache.database(self.plan.logs.schema.inputs.timezone) as cursor:
            cursor.execute("SET preserve_insertion_order = false")
            yield cursor

    def _file(self, name: str) -> Path:
        """Return the path of an earlier stage's file, first fetching it if that stage ran on another worker."""
        if not (path := self._folder / name).exists() and not fetch_from_peer(path):
            raise WorkerLostError(f"{self.plan.day.date}: a worker is lost, with some of the day's extracted rows")
        return path

    def _coverage(self, outline: Outline) -> tuple[list[dict[int, int]], Span, list[Span]]:
        """Return each file's rows by hour, the day's span, and the spans of the reused parts."""
        files = [self.plan.logs.files[log_file].hours for log_file in outline.rows.files]
        taken = [(stored.part.start, stored.part.stop) for stored in outline.reused]
        return files, (self.plan.day.start, self.plan.day.stop), taken

    def _collect(self, new: NewPart) -> StoredPart:
        """Bring a new part's files to this process, and cache its contingency tables."""
        with atomic_write(tables := self._tables_path(new.part.key)) as temporary:
            shutil.move(self._file(f"{new.part.key}.tables"), temporary)
        write_checksum(tables)
        return StoredPart(new.part, self._file(new.part.key), 0, tables, new.raw_sample)

    def _reusable_parts(self, rows: LabelledRows, copy: Day) -> Iterator[StoredPart]:
        """Yield the parts of a cached copy that are intact, and would come out the same if extracted again."""
        stop, first_rows = self.plan.day.stop, accumulate((part.stored_rows for part in copy.parts), initial=0)
        current = [
            (part, first_row)
            for part, first_row in zip(copy.parts, first_rows, strict=False)
            # An hour is sampled as a whole, so half of one can't be built on.
            if (part.stop == stop or (part.stop < stop and not (part.stop - part.start) % HOUR_LENGTH))
            and part.key == self._key(rows, (part.start, part.stop))
            and matches_checksum(self._tables_path(part.key))
        ]
        if current and copy.format == FORMAT and is_intact(copy, self.plan.logs.schema):
            raw_sample = pa.ipc.open_file((copy.folder / RAW_SAMPLE).read_bytes()).read_all()
            for part, first_row in current:
                yield StoredPart(part, copy.folder / SHARD, first_row, self._tables_path(part.key), raw_sample)

    def _key(self, rows: LabelledRows, span: Span) -> str:
        """Return the cache key of the part with this span: a digest of all that its rows depend on."""
        gaps = [(start, stop) for start, stop in rows.day.gaps if start < span[1] and stop > span[0]]
        files = [*rows.files_between(*span), *self.plan.lookups]
        return part_key(self.settings, span, gaps, files, rows.join_digests(*span))

    def _tables_path(self, key: str) -> Path:
        """Return the cache path of a part's contingency tables.

        They have every level's text, so they lie with the parsed files, whose size is bounded.
        """
        return self.cache.path(f"{key}.tables")


def _with_counts(day: Day, parts: list[Part], plan: DayPlan, location: str) -> Day:
    """Return the day's record with the sums of its parts' counts, or raise if those can't be right."""

    def hourly(name: str) -> np.ndarray:
        return np.asarray(np.sum([part.hourly[name] for part in parts], axis=0))

    schema, negatives = plan.logs.schema, hourly("rows") - hourly("positives")
    dropped = sum(
        np.subtract(part.hourly["rows"], part.hourly["positives"]) @ np.subtract(1, part.hourly["rate"])
        for part in parts
    )
    day = day.model_copy(update={"format": FORMAT, "parts": parts})
    day.hourly_rows, day.hourly_positives = (hourly(name).astype(int).tolist() for name in ("rows", "positives"))
    day.hourly_negatives = hourly("negatives").tolist()
    day.negative_rate = float(1 - dropped / max(negatives.sum(), 1))
    day.stored_rows = sum(part.stored_rows for part in parts)
    day.identical_positives = sum(part.identical_positives for part in parts)
    day.multiple_positives = 0 if schema.count else int(hourly("multiple_positives").sum())

    if day.records_read != sum(plan.logs.files[log_file].days[day.date] for log_file in plan.own):
        raise LogError(f"{location}: the day's files changed while they were being read")
    sampled = hourly("sampled_negatives").sum() / max(hourly("negative_records").sum(), 1)
    # The chance that every positive falls where nothing is sampled, were positives spread like negatives.
    if not hourly("sampled_positives").any() and (1 - sampled) ** day.positives < 1e-3:
        raise LogError(
            f"{location}: {schema.rate} is 1 on every positive but below 1 on negatives; on a positive it must be "
            "the rate that a negative like it would have had"
        )
    return day


def _write_files(day: Day, parts: Sequence[StoredPart], folder: Path) -> None:
    """Write the day's contingency tables and raw sample beside its shard, and set its digest and piece counts."""
    by_part = [read_tables(pa.py_buffer(memory.map_file(stored.tables))) for stored in parts]
    write_tables({name: day_table([tables[name] for tables in by_part]) for name in by_part[0]}, folder / TABLES)
    raw_sample = max((stored.raw_sample for stored in parts), key=len)
    with pa.ipc.new_file(str(folder / RAW_SAMPLE), raw_sample.schema) as file:
        file.write_table(raw_sample)
    shard = pa.ipc.open_file(pa.py_buffer(memory.map_file(folder / SHARD)))
    if "count" in shard.schema.names:
        day.piece_counts = [int(shard.get_batch(i)["count"].to_numpy().sum()) for i in range(shard.num_record_batches)]
    day.content = day_content(day, folder / SHARD)


def _join_shards(parts: Sequence[StoredPart], path: Path) -> None:
    """Concatenate the parts' rows into one shard file, in which every piece but the last is full."""
    starts = list(accumulate((stored.part.stored_rows for stored in parts), initial=0))
    with pa.ipc.new_file(str(path), read_rows(parts[0].shard, 0, 0).schema) as file:
        for piece in range(0, starts[-1], PIECE_ROWS):
            cuts = (
                (stored, max(piece - start, 0), min(piece + PIECE_ROWS - start, stored.part.stored_rows))
                for stored, start in zip(parts, starts, strict=False)
            )
            slices = [
                read_rows(stored.shard, stored.first_row + low, stored.first_row + high)
                for stored, low, high in cuts
                if low < high
            ]
            file.write_batch(pa.concat_batches(slices))
            memory.release_pages()
