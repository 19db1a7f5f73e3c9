"""Cutting a day into parts, and extracting one.

Sampling goes by the hour, and tables add up, so the day is the same wherever it is cut.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from adcore.days.contingency import ContingencyTable, count_tables
from adcore.days.day import HOURS, Part
from adcore.days.labelling import LabelledRows
from adcore.days.sharding import Encoder, Sampling, read_raw_sample, write_shard
from adcore.days.subsampling import negative_rates
from adcore.errors import LogError
from adcore.logs.calendar import HOUR_LENGTH
from adcore.logs.database import Connection, load_query
from adcore.logs.schema import LogSchema

PART_ROWS = 500_000
"""Smaller parts make a late file cheaper, but each part costs a query for every column."""
_OWN_SHARE = 2 / 3
"""Of the rows in a part's files. The others are read for nothing."""

Span = tuple[int, int]


class ExtractedPart(NamedTuple):
    part: Part
    tables: dict[str, ContingencyTable]
    raw_sample: pa.Table


def cut_into_parts(files: Sequence[Mapping[int, int]], day: Span, taken: Sequence[Span]) -> Iterator[Span]:
    """Yield spans that cover the day's hours with rows, but for those taken. `files` have their rows by hour.

    A part ends only where a file begins or ends, so that files which span the day are read once.
    """
    hours = [hour for hour in range(*day, HOUR_LENGTH) if any(hour in file for file in files)]
    within = [{hour: file[hour] for hour in hours if hour in file} for file in files]
    lasts = {max(file) for file in within if file}
    firsts = {min(file) for file in within if file}
    run: list[int] = []
    for hour, following in zip(hours, [*hours[1:], None], strict=False):
        if _is_in(hour, taken):
            continue
        run.append(hour)
        own = sum(file.get(each, 0) for file in within for each in run)
        read = sum(sum(file.values()) for file in within if not file.keys().isdisjoint(run))
        worth_ending = (hour in lasts or following in firsts) and own >= max(PART_ROWS, _OWN_SHARE * read)
        if worth_ending or following is None or _is_in(following, taken):
            yield run[0], min(hour + HOUR_LENGTH, day[1])
            run = []


def _is_in(hour: int, spans: Sequence[Span]) -> bool:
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
    """Count the rows of these hours, and write those that are kept to a shard."""
    files, records = rows.define(*span)
    hourly = _count_hours(cursor, rows.day.start)
    # Aggregated rows cost what their number does, so only that makes subsampling worth its loss.
    chosen = negative_rates(hourly["positives"], hourly["negative_records"])
    hourly["rate"] = np.full(HOURS, negative_rate) if negative_rate else chosen
    sampled = int(hourly["negative_records"][hourly["rate"] < 1].sum())
    sampling = Sampling(rows.day.start, hourly["rate"], sampled if hourly["keyless"].any() else None)
    counted = count_tables(cursor, schema)
    kept, identical = write_shard(cursor, Encoder(schema, files, counted.vocabularies), sampling, shard)
    if counted.fault:  # in a negative that subsampling passed over, or the shard would have named its row
        raise LogError(f"{files[0].location}{' and others' * (len(files) > 1)}: {counted.fault}")
    part = Part(
        start=span[0],
        stop=span[1],
        key=key,
        stored_rows=kept,
        records=int(hourly["rows"].sum()) if records is None else records,
        hourly={name: counts.tolist() for name, counts in hourly.items()},
        identical_positives=identical,
    )
    return ExtractedPart(part, counted.tables, read_raw_sample(cursor, schema))


def _count_hours(cursor: Connection, start: int) -> dict[str, np.ndarray]:
    counts = cursor.execute(load_query("hours"), {"start": start}).fetchnumpy()
    hours = counts.pop("hour")
    return {name: np.bincount(hours, column, HOURS) for name, column in counts.items()}
