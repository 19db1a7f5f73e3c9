"""Cutting a day into parts, which are spans of its hours, and extracting a part.

Subsampling goes by the hour, and contingency tables add up, so the day is the same wherever it is cut.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from adcore.days.contingency import ContingencyTable, count_tables
from adcore.days.day import HOURS, Part
from adcore.days.labelling import LabelledRows
from adcore.days.sharding import Encoder, Sampling, write_shard
from adcore.days.subsampling import negative_rates
from adcore.errors import InputError, LogError
from adcore.logs.calendar import HOUR_LENGTH, Span
from adcore.logs.database import Connection, load_query
from adcore.logs.finding import name_of
from adcore.logs.schema import LogSchema
from adcore.rows.workers import deal

PART_ROWS = 500_000
"""The fewest rows at which a part is ended. Fewer make a late file cheaper, but each part costs a query per column."""
_MIN_OWN_SHARE = 2 / 3
"""The least share of the rows read from a part's files that must be the part's own, for the part to be ended.

Higher gives larger parts, so a late file costs more; lower reads more rows for nothing.
"""
_MIN_OWN_SHARE_AT_HANDOVER = 1 / 8
"""The same, where another worker would take the next part. Higher idles workers; lower has more read each file."""
_MIN_WORKER_ROWS = 100_000
"""The fewest rows for which parts are cut to suit one more worker. More leaves workers idle; fewer, tiny parts."""


class ExtractedPart(NamedTuple):
    """A newly extracted part's record, its contingency tables by input name, and a sample of its raw rows."""

    part: Part
    tables: dict[str, ContingencyTable]
    raw_sample: pa.Table


def cut_into_parts(
    files: Sequence[Mapping[int, int]], day: Span, taken: Sequence[Span], handovers: Collection[int] = ()
) -> Iterator[Span]:
    """Yield the spans of new parts, which cover the day's hours that have rows and lie outside the `taken` spans.

    `files` has each file's number of rows by hour. A part is cut only where a file begins or ends, so that files which
    span the day are read once, and before the `handovers`: the hours with which another worker's share begins.
    """
    hours = [hour for hour in range(*day, HOUR_LENGTH) if any(hour in file for file in files)]
    within = [{hour: file[hour] for hour in hours if hour in file} for file in files]
    lasts = {max(file) for file in within if file}
    firsts = {min(file) for file in within if file}
    part_hours: list[int] = []
    for hour, following in zip(hours, [*hours[1:], None], strict=False):
        if _is_in(hour, taken):
            continue
        part_hours.append(hour)
        own = sum(file.get(part_hour, 0) for file in within for part_hour in part_hours)
        read = sum(sum(file.values()) for file in within if not file.keys().isdisjoint(part_hours))
        worth_ending = (hour in lasts or following in firsts) and own >= max(PART_ROWS, _MIN_OWN_SHARE * read)
        worth_ending |= following in handovers and own >= _MIN_OWN_SHARE_AT_HANDOVER * read
        if worth_ending or following is None or _is_in(following, taken):
            yield part_hours[0], min(hour + HOUR_LENGTH, day[1])
            part_hours = []


def rows_by_hour(files: Sequence[Mapping[int, int]], day: Span, taken: Sequence[Span]) -> dict[int, int]:
    """Return the files' number of rows in each of the day's hours that lies outside the `taken` spans."""
    hours = (hour for hour in range(*day, HOUR_LENGTH) if not _is_in(hour, taken))
    return {hour: sum(file.get(hour, 0) for file in files) for hour in hours}


def find_handovers(hourly_rows: Mapping[int, int], workers: int) -> set[int]:
    """Return the hours with which a worker's share begins, if these hours' rows are dealt evenly to the workers."""
    hours = [hour for hour, rows in hourly_rows.items() if rows]
    sizes = [hourly_rows[hour] for hour in hours]
    shares = deal(sizes, min(workers, sum(sizes) // _MIN_WORKER_ROWS))
    return {hour for hour, (before, share) in zip(hours[1:], pairwise(shares), strict=True) if share != before}


def _is_in(hour: int, spans: Sequence[Span]) -> bool:
    """Return whether an hour's start lies in any of the spans."""
    return any(start <= hour < stop for start, stop in spans)


def extract_part(
    cursor: Connection,
    rows: LabelledRows,
    schema: LogSchema,
    span: Span,
    key: str,
    negative_rate: float | None,
    shard: Path,
) -> ExtractedPart:
    """Count a span's hourly totals and contingency tables, and write its subsampled rows to the file `shard`."""
    files, records, dictionaries = rows.define(*span)
    hourly = _count_hours(cursor, rows.day.start)
    # Aggregated rows cost by their number and not their counts, so only their number makes subsampling worth its loss.
    chosen = negative_rates(hourly["positives"], hourly["negative_records"])
    hourly["rate"] = np.full(HOURS, negative_rate) if negative_rate else chosen
    sampled = int(hourly["negative_records"][hourly["rate"] < 1].sum())
    sampling = Sampling(rows.day.start, hourly["rate"], sampled if hourly["keyless"].any() else None)
    encoder = Encoder(cursor, schema, files, dictionaries)
    stored_rows, identical = write_shard(cursor, encoder, sampling, shard)
    try:
        tables = count_tables(cursor, schema, encoder.counters)
    except InputError as error:  # in a negative that subsampling passed over, or the shard would have named its row
        raise LogError(f"{name_of(files)}: {error}") from None
    part = Part(
        start=span[0],
        stop=span[1],
        key=key,
        stored_rows=stored_rows,
        records=int(hourly["rows"].sum()) if records is None else records,
        hourly={name: counts.tolist() for name, counts in hourly.items()},
        identical_positives=identical,
    )
    return ExtractedPart(part, tables, encoder.raw_sample)


def _count_hours(cursor: Connection, start: int) -> dict[str, np.ndarray]:
    """Return each count of hours.sql on the view `part_rows`, as an array by hour from the day's `start`."""
    counts = cursor.execute(load_query("hours"), {"start": start}).fetchnumpy()
    hours = counts.pop("hour")
    return {name: np.bincount(hours, column, HOURS) for name, column in counts.items()}
