"""Putting a day together from its parts: those of a cached copy that are still current, and new ones for the rest."""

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
    part: Part
    shard: Path
    first_row: int
    """Its place in that file."""
    tables: Path
    raw_sample: pa.Table


def extract_day(cursor: Connection, plan: DayPlan, negative_rate: float | None, folder: Path, cache: FileCache) -> Day:
    """Write the planned day to the cache, in a folder under that of its date and settings."""
    place = plan.own[0].location + (" and others" if len(plan.own) > 1 else "")
    stored, target = stored_days(folder), folder / day_key(plan.day)
    with translate_errors(place), atomic_write(target) as draft:
        draft.mkdir()
        cursor.execute("SET preserve_insertion_order = false")
        builder = _PartBuilder(cursor, plan, LabelledRows(cursor, plan), folder.name, cache)
        parts = builder.parts([day for day in stored.values() if day], negative_rate, draft)
        day = _with_counts(builder.rows.day, [each.part for each in parts], plan, place)
        day.negative_rate = negative_rate or day.negative_rate
        _write_files(day, parts, draft)
        if older := stored.get(target):
            day.earlier_content = older.content if older.format < FORMAT else older.earlier_content
        (draft / RECORD).write_text(day.model_dump_json(), "utf-8")
        for name in FILES:
            write_checksum(draft / name)
        remove(target)
    for copy, other in stored.items():
        superseded = not other or (other.stop <= day.stop and other.labelled_at <= day.labelled_at)
        if superseded and copy != target:
            remove(copy)
    day.folder = target
    return day


@dataclass(frozen=True)
class _PartBuilder:
    cursor: Connection
    plan: DayPlan
    rows: LabelledRows
    settings: str
    cache: FileCache

    def parts(self, copies: Sequence[Day], negative_rate: float | None, draft: Path) -> list[_StoredPart]:
        """Return the day's parts in order of time, extracting into `draft` those that no cached copy has."""
        day = self.plan.day
        parts = max((list(self._current(copy)) for copy in copies), key=len, default=[])
        hours = [self.plan.logs.files[source].hours for source in self.rows.files]
        spans = list(
            cut_into_parts(hours, (day.start, day.stop), [(each.part.start, each.part.stop) for each in parts])
        )
        # A day whose rows all lie after its cut-off still has a shard and tables, which are empty.
        for span in spans or [(day.start, day.stop)] * (not parts):
            key = self._key(span)
            part, tables, probe = extract_part(
                self.cursor, self.rows, self.plan.logs.schema, span, key, negative_rate, draft / key
            )
            with atomic_write(path := self._tables(key)) as file:
                write_tables(tables, file)
            write_checksum(path)
            parts.append(_StoredPart(part, draft / key, 0, path, probe))
        return sorted(parts, key=lambda each: each.part.start)

    def _current(self, copy: Day) -> Iterator[_StoredPart]:
        """Yield the parts of a cached copy that would come out the same now."""
        stop, first_rows = self.plan.day.stop, accumulate((part.stored_rows for part in copy.parts), initial=0)
        current = [
            (part, first_row)
            for part, first_row in zip(copy.parts, first_rows, strict=False)
            # An hour is sampled as a whole, so half of one can't be built on.
            if (part.stop == stop or (part.stop < stop and not (part.stop - part.start) % HOUR_LENGTH))
            and part.key == self._key((part.start, part.stop))
            and matches_checksum(self._tables(part.key))
        ]
        if current and copy.format == FORMAT and is_intact(copy, self.plan.logs.schema):
            probe = pa.ipc.open_file((copy.folder / RAW_SAMPLE).read_bytes()).read_all()
            for part, first_row in current:
                yield _StoredPart(part, copy.folder / SHARD, first_row, self._tables(part.key), probe)

    def _key(self, span: Span) -> str:
        gaps = [(start, stop) for start, stop in self.plan.day.gaps if start < span[1] and stop > span[0]]
        files = [*self.rows.files_between(*span), *self.plan.lookups]
        return part_key(self.settings, span, gaps, files, self.rows.join_digests(*span))

    def _tables(self, key: str) -> Path:
        """A part's tables have every level's text, so they lie with the parsed files, whose size is bounded."""
        return self.cache.path(f"{key}.tables")


def _with_counts(day: Day, parts: list[Part], plan: DayPlan, place: str) -> Day:
    """Return the day's record with the sums of its parts' counts, or raise if those can't be right."""

    def hourly(name: str) -> np.ndarray:
        return np.asarray(np.sum([part.hourly[name] for part in parts], axis=0))

    schema, negatives = plan.logs.schema, hourly("rows") - hourly("positives")
    dropped = sum(
        np.subtract(p.hourly["rows"], p.hourly["positives"]) @ np.subtract(1, p.hourly["rate"]) for p in parts
    )
    day = day.model_copy(update={"format": FORMAT, "parts": parts})
    day.hourly_rows, day.hourly_positives = (hourly(name).astype(int).tolist() for name in ("rows", "positives"))
    day.hourly_negatives = hourly("negatives").tolist()
    day.negative_rate = float(1 - dropped / max(negatives.sum(), 1))
    day.stored_rows = sum(part.stored_rows for part in parts)
    day.identical_positives = sum(part.identical_positives for part in parts)
    day.multiple_positives = 0 if schema.count else int(hourly("multiple_positives").sum())

    if day.records_read != sum(plan.logs.files[source].days[day.date] for source in plan.own):
        raise LogError(f"{place}: the day's files changed while they were being read")
    sampled = hourly("sampled_negatives").sum() / max(hourly("negative_records").sum(), 1)
    # The chance that every positive falls where nothing is sampled, were positives spread like negatives.
    if not hourly("sampled_positives").any() and (1 - sampled) ** day.positives < 1e-3:
        raise LogError(
            f"{place}: {schema.rate} is 1 on every positive but below 1 on negatives; on a positive it must be "
            "the rate that a negative like it would have had"
        )
    return day


def _write_files(day: Day, parts: Sequence[_StoredPart], folder: Path) -> None:
    """Write the day's shard, tables and probe, and note their content in its record."""
    if len(parts) == 1 and parts[0].shard.parent == folder:
        parts[0].shard.rename(folder / SHARD)
    else:
        _join_shards(parts, folder / SHARD)
    for each in parts:
        remove(folder / each.part.key)
    by_part = [read_tables(pa.py_buffer(memory.map_file(each.tables))) for each in parts]
    write_tables({name: day_table([tables[name] for tables in by_part]) for name in by_part[0]}, folder / TABLES)
    probe = max((each.raw_sample for each in parts), key=len)
    with pa.ipc.new_file(str(folder / RAW_SAMPLE), probe.schema) as file:
        file.write_table(probe)
    shard = pa.ipc.open_file(pa.py_buffer(memory.map_file(folder / SHARD)))
    if "count" in shard.schema.names:
        day.piece_counts = [int(shard.get_batch(i)["count"].to_numpy().sum()) for i in range(shard.num_record_batches)]
    day.content = day_content(day, folder / SHARD)


def _join_shards(parts: Sequence[_StoredPart], path: Path) -> None:
    """Write the parts' rows one after another, in whole pieces."""
    starts = list(accumulate((each.part.stored_rows for each in parts), initial=0))
    with pa.ipc.new_file(str(path), read_rows(parts[0].shard, 0, 0).schema) as file:
        for piece in range(0, starts[-1], PIECE_ROWS):
            cuts = (
                (each, max(piece - start, 0), min(piece + PIECE_ROWS - start, each.part.stored_rows))
                for each, start in zip(parts, starts, strict=False)
            )
            slices = [read_rows(p.shard, p.first_row + low, p.first_row + high) for p, low, high in cuts if low < high]
            file.write_batch(pa.concat_batches(slices))
            memory.release_pages()
