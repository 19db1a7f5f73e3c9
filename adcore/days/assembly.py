"""Assembling a day from its parts, reusing those of a cached copy that are still current and extracting the rest.

There are three stages. The day's home outlines it, any workers extract its new parts, and the home assembles them.
"""

import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from adcore import memory
from adcore.days.cache_keys import day_content, day_key, part_key
from adcore.days.contingency import day_table, read_tables, write_tables
from adcore.days.day import FILES, FORMAT, RAW_SAMPLE, RECORD, SHARD, TABLES, Day, Part, stored_days
from adcore.days.drafts import DraftFolder
from adcore.days.key_search import DefineView, KeySearch
from adcore.days.labelling import LabelledRows
from adcore.days.parts import cut_into_parts, extract_part, rows_by_hour
from adcore.days.plan import DayPlan
from adcore.days.verification import is_intact
from adcore.errors import LogError
from adcore.files import atomic_write, remove
from adcore.logs.cache import FileCache
from adcore.logs.calendar import DAY_LENGTH, HOUR_LENGTH, Span
from adcore.logs.checksums import matches_checksum, write_checksum
from adcore.logs.database import Connection
from adcore.logs.finding import name_of
from adcore.rows.shard import PIECE_ROWS, read_rows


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
    """The plan `for_reading`."""
    negative_rate: float | None
    settings: str
    """A digest of the settings that shape a shard."""
    cache: FileCache
    folder: DraftFolder

    def key_search(self) -> KeySearch:
        """Return the search for the rows that `outline` has to join. It has no files if rows have no keys."""
        plan, span = self.plan, (self.plan.day.start - DAY_LENGTH, self.plan.day.stop)
        files = plan.recent if plan.logs.schema.key else []
        return KeySearch(plan.logs, files, span, plan.day_events, wants_repeats=True, folder=self.folder)

    def outline(self, plan: DayPlan, define_keyed: DefineView) -> Outline:
        """Find the parts that can be reused, and the day's repeated keys and events, which it saves for the others.

        `plan` is the whole plan, which tells whether events have expired.
        """
        folder = self.cache.day_folder(plan.day.date, self.settings)
        # A copy made under other settings can't be used, but it still shows which events there were.
        copies = [day for other in folder.parent.glob("*/") for day in stored_days(other).values() if day]
        with self._database() as cursor:
            rows = LabelledRows(cursor, plan.allowing_for_expired_events(copies), define_keyed)
            for table in rows.joined_tables():
                self.folder.save_rows(cursor, f"FROM {table}", f"{plan.day.date}-{table}")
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
                self.folder.define_rows(cursor, table, f"{self.plan.day.date}-{table}")
            key = self._key(rows, span)
            part, tables, raw_sample = extract_part(
                cursor, rows, self.plan.logs.schema, span, key, self.negative_rate, self.folder.path(key)
            )
        write_tables(tables, self.folder.path(f"{key}.tables"))
        return NewPart(part, raw_sample)

    def assemble(self, outline: Outline, new_parts: Sequence[NewPart]) -> Day:
        """Join the parts into a new cached copy of the day, delete the copies that it supersedes, and return it."""
        folder = self.cache.day_folder(self.plan.day.date, self.settings)
        stored, target = stored_days(folder), folder / day_key(outline.rows.day)
        parts = sorted([*outline.reused, *map(self._collect, new_parts)], key=lambda stored: stored.part.start)
        day = _with_counts(outline.rows.day, [stored_part.part for stored_part in parts], self.plan)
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

    def _database(self) -> AbstractContextManager[Connection]:
        """Open a connection for queries on the day's files."""
        return self.folder.database(self.plan.logs.schema.inputs.timezone, name_of(self.plan.own))

    def _coverage(self, outline: Outline) -> tuple[list[dict[int, int]], Span, list[Span]]:
        """Return each file's rows by hour, the day's span, and the spans of the reused parts."""
        files = [self.plan.logs.files[log_file].hours for log_file in outline.rows.files]
        taken = [(stored.part.start, stored.part.stop) for stored in outline.reused]
        return files, (self.plan.day.start, self.plan.day.stop), taken

    def _collect(self, new: NewPart) -> StoredPart:
        """Bring a new part's files to this process, and cache its contingency tables."""
        with atomic_write(tables := self._tables_path(new.part.key)) as temporary:
            shutil.move(self.folder.fetch(f"{new.part.key}.tables"), temporary)
        write_checksum(tables)
        return StoredPart(new.part, self.folder.fetch(new.part.key), 0, tables, new.raw_sample)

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


def _with_counts(day: Day, parts: list[Part], plan: DayPlan) -> Day:
    """Return the day's record with the sums of its parts' counts, or raise if those can't be right."""

    def hourly(name: str) -> np.ndarray:
        return np.asarray(np.sum([part.hourly[name] for part in parts], axis=0))

    schema, negatives = plan.logs.schema, hourly("rows") - hourly("positives")
    dropped = sum(
        np.subtract(part.hourly["rows"], part.hourly["positives"]) @ np.subtract(1, part.hourly["rate"])
        for part in parts
    )
    day, location = day.model_copy(update={"format": FORMAT, "parts": parts}), name_of(plan.own)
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
