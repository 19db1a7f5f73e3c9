"""Assembling a day from its parts, reusing those of a cached copy that are still current and extracting the rest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa

from adcore import memory
from adcore.days.cache_keys import day_content, day_key, part_key
from adcore.days.contingency import day_table, read_tables, write_tables
from adcore.days.day import FILES, FORMAT, RAW_SAMPLE, RECORD, SHARD, TABLES, Day, Part, stored_days
from adcore.days.labelling import LabelledRows
from adcore.days.parts import Span, cut_into_parts, extract_part
from adcore.days.plan import DayPlan
from adcore.days.verification import is_intact
from adcore.errors import LogError
from adcore.files import atomic_write, remove
from adcore.logs.cache import FileCache
from adcore.logs.calendar import HOUR_LENGTH
from adcore.logs.checksums import matches_checksum, write_checksum
from adcore.logs.database import Connection, translate_errors
from adcore.rows.shard import PIECE_ROWS, read_rows


@dataclass(frozen=True)
class _StoredPart:
    """A part of a day, with the files that have its rows and contingency tables, and a sample of its raw rows."""

    part: Part
    shard: Path
    first_row: int
    """The index of the part's first row in `shard`."""
    tables: Path
    raw_sample: pa.Table


def extract_day(cursor: Connection, plan: DayPlan, negative_rate: float | None, folder: Path, cache: FileCache) -> Day:
    """Extract the planned day into a new cached copy under `folder`, delete the copies it supersedes, and return it.

    `folder` is that of the day's date and settings. Without a `negative_rate`, each hour's rate is chosen
    automatically.
    """
    location = plan.own[0].location + (" and others" if len(plan.own) > 1 else "")
    stored, target = stored_days(folder), folder / day_key(plan.day)
    with translate_errors(location), atomic_write(target) as temporary:
        temporary.mkdir()
        builder = _PartBuilder(cursor, plan, LabelledRows(cursor, plan), folder.name, cache)
        parts = builder.parts([day for day in stored.values() if day], negative_rate, temporary)
        day = _with_counts(builder.rows.day, [stored_part.part for stored_part in parts], plan, location)
        day.negative_rate = negative_rate or day.negative_rate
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


@dataclass(frozen=True)
class _PartBuilder:
    """Gets the parts of one planned day, from its cached copies or else from the logs."""

    cursor: Connection
    plan: DayPlan
    rows: LabelledRows
    settings: str
    """A digest of the settings that shape a shard."""
    cache: FileCache

    def parts(self, copies: Sequence[Day], negative_rate: float | None, folder: Path) -> list[_StoredPart]:
        """Return the day's parts in order of time, extracting into `folder` the parts that can't be reused."""
        day = self.plan.day
        parts = max((list(self._reusable_parts(copy)) for copy in copies), key=len, default=[])
        hours = [self.plan.logs.files[log_file].hours for log_file in self.rows.files]
        spans = list(
            cut_into_parts(hours, (day.start, day.stop), [(stored.part.start, stored.part.stop) for stored in parts])
        )
        # A day whose rows all lie after its cut-off still has a shard and tables, which are empty.
        for span in spans or [(day.start, day.stop)] * (not parts):
            key = self._key(span)
            part, tables, raw_sample = extract_part(
                self.cursor, self.rows, self.plan.logs.schema, span, key, negative_rate, folder / key
            )
            with atomic_write(path := self._tables_path(key)) as file:
                write_tables(tables, file)
            write_checksum(path)
            parts.append(_StoredPart(part, folder / key, 0, path, raw_sample))
        return sorted(parts, key=lambda stored: stored.part.start)

    def _reusable_parts(self, copy: Day) -> Iterator[_StoredPart]:
        """Yield the parts of a cached copy that are intact, and would come out the same if extracted again."""
        stop, first_rows = self.plan.day.stop, accumulate((part.stored_rows for part in copy.parts), initial=0)
        current = [
            (part, first_row)
            for part, first_row in zip(copy.parts, first_rows, strict=False)
            # An hour is sampled as a whole, so half of one can't be built on.
            if (part.stop == stop or (part.stop < stop and not (part.stop - part.start) % HOUR_LENGTH))
            and part.key == self._key((part.start, part.stop))
            and matches_checksum(self._tables_path(part.key))
        ]
        if current and copy.format == FORMAT and is_intact(copy, self.plan.logs.schema):
            raw_sample = pa.ipc.open_file((copy.folder / RAW_SAMPLE).read_bytes()).read_all()
            for part, first_row in current:
                yield _StoredPart(part, copy.folder / SHARD, first_row, self._tables_path(part.key), raw_sample)

    def _key(self, span: Span) -> str:
        """Return the cache key of the part with this span: a digest of all that its rows depend on."""
        gaps = [(start, stop) for start, stop in self.plan.day.gaps if start < span[1] and stop > span[0]]
        files = [*self.rows.files_between(*span), *self.plan.lookups]
        return part_key(self.settings, span, gaps, files, self.rows.join_digests(*span))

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


def _write_files(day: Day, parts: Sequence[_StoredPart], folder: Path) -> None:
    """Write the day's shard, contingency tables and raw sample, and set its content digest and piece counts."""
    if len(parts) == 1 and parts[0].shard.parent == folder:
        parts[0].shard.rename(folder / SHARD)
    else:
        _join_shards(parts, folder / SHARD)
    for stored in parts:
        remove(folder / stored.part.key)
    by_part = [read_tables(pa.py_buffer(memory.map_file(stored.tables))) for stored in parts]
    write_tables({name: day_table([tables[name] for tables in by_part]) for name in by_part[0]}, folder / TABLES)
    raw_sample = max((stored.raw_sample for stored in parts), key=len)
    with pa.ipc.new_file(str(folder / RAW_SAMPLE), raw_sample.schema) as file:
        file.write_table(raw_sample)
    shard = pa.ipc.open_file(pa.py_buffer(memory.map_file(folder / SHARD)))
    if "count" in shard.schema.names:
        day.piece_counts = [int(shard.get_batch(i)["count"].to_numpy().sum()) for i in range(shard.num_record_batches)]
    day.content = day_content(day, folder / SHARD)


def _join_shards(parts: Sequence[_StoredPart], path: Path) -> None:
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
