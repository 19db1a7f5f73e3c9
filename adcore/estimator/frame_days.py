"""Cutting a table in memory into days, with the very rows that extraction would store for the same logs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
from pydantic import PrivateAttr

from adcore.checks.profile import DayRows, Profile
from adcore.compiled import Integers, thread_map
from adcore.days.contingency import ContingencyTable, add_tables, day_table
from adcore.days.day import HOURS, Day
from adcore.days.sharding import RAW_SAMPLE_ROWS
from adcore.days.subsampling import SamplingHasher, negative_rates, sampled_counts
from adcore.features.inputs import Input, Inputs, text_column
from adcore.logs.calendar import HOUR_LENGTH, Calendar, days_from
from adcore.night.training_data import SoundDays, TrainingData
from adcore.rows.shard import Shard

_MIN_LAST_DAY = 0.25
"""The share of the day before's rows under which the last day counts as unfinished, and the holdout is 24 hours."""


@dataclass(frozen=True)
class LabelledFrame:
    """A table's inputs as they were given, and the same rows encoded, with their times, labels and any counts."""

    inputs: Inputs
    raw: pa.Table
    rows: Shard

    def training_data(self) -> TrainingData:
        """Return the rows as days to fit on, with no data check."""
        calendar, order = Calendar(self.inputs.timezone), np.argsort(self.rows.times, kind="stable")
        times = self.rows.times[order]
        dates = days_from(calendar.day_of(int(times[0])), calendar.day_of(int(times[-1])))
        cuts = pairwise([0, *np.searchsorted(times, list(map(calendar.end, dates)))])
        members = [(day, order[first:end]) for day, (first, end) in zip(dates, cuts, strict=True) if first < end]
        days: list[Day] = thread_map(lambda member: _FrameDay.of(self, *member), members)
        if (
            len(days) > 1 and days[-1].rows < _MIN_LAST_DAY * days[-2].rows
        ):  # or its few rows would be the whole holdout
            days[-1].stop = int(times[-1]) + 1
        categories = replace(self.inputs, columns=tuple(_categories(self.inputs)))

        def profiles_before(later: date) -> Iterator[Profile]:
            profiles = (DayRows(day, categories).profile for day in reversed(days) if day.date < later)
            return (profile for profile in profiles if profile.negatives)

        return TrainingData(extracted=days, sound=SoundDays.of(days, []), profiles_before=profiles_before)


class _FrameDay(Day):
    """A day whose shard, contingency tables and raw sample come from a frame, and not from files."""

    _frame: LabelledFrame = PrivateAttr()
    _members: Integers = PrivateAttr()
    """The indices of the day's rows in the frame."""
    _stored: Shard = PrivateAttr()

    @classmethod
    def of(cls, frame: LabelledFrame, day: date, members: Integers) -> "_FrameDay":
        """Count, subsample and sort the frame's rows of one day."""
        calendar, rows = Calendar(frame.inputs.timezone), frame.rows.take(members)
        start, stop = calendar.start(day), calendar.end(day)
        hours, is_negative = (rows.times - start) // HOUR_LENGTH, rows.labels == 0
        hourly_rows, positives, traffic, records = (
            np.bincount(hours, amounts, HOURS)
            for amounts in (rows.counts, rows.counts * rows.labels, rows.weights * is_negative, is_negative)
        )
        stored = _subsampled(rows, negative_rates(positives, records)[hours])
        result = cls(
            date=day,
            start=start,
            stop=stop,
            labelled_at=stop,
            gaps=[],
            origins=[],
            absent=[],
            kept=stored.stored_rows,
            hourly_rows=hourly_rows.tolist(),
            hourly_positives=positives.tolist(),
            hourly_negatives=traffic.tolist(),
        )
        result._frame, result._members, result._stored = frame, members, stored
        return result

    @cached_property
    def shard(self) -> Shard:
        """Return the day's stored rows."""
        return self._stored

    @cached_property
    def tables(self) -> dict[str, ContingencyTable]:
        """Return the contingency tables of the categorical inputs, which are all that a fit reads."""
        frame, members = self._frame, self._members
        rows = frame.rows.take(members)
        counts = rows.counts * 1.0, rows.weights * rows.labels, rows.weights * (rows.labels == 0)

        def table(column: Input) -> ContingencyTable:
            # Each row's index stands in for its text, so that only one row of each level is converted.
            levels = rows.columns[column.encoded_name].to_numpy()
            summed = add_tables([ContingencyTable(levels, *counts, pa.array(members))])
            texts = text_column(frame.raw[column.name].chunk(0).take(summed.texts))
            return day_table([summed._replace(texts=texts.cast(pa.large_string()).fill_null(""))])

        return {column.name: table(column) for column in _categories(frame.inputs)}

    @property
    def raw_sample(self) -> pa.Table:
        """Return a few of the day's rows as they were given."""
        return self._frame.raw.take(self._members[:RAW_SAMPLE_ROWS])


def _categories(inputs: Inputs) -> Iterator[Input]:
    """Yield the categorical inputs."""
    return (column for column in inputs.columns if column.kind == "category")


def _subsampled(rows: Shard, rates: np.ndarray) -> Shard:
    """Return the rows with each negative kept at its rate, in the order of a shard: by time, then by sampling hash."""
    droppable = (rows.labels == 0) & (rates < 1)
    hasher = SamplingHasher(int(droppable.sum()))
    hashes = hasher(rows.times, rows.columns.values(), droppable, [rows.counts] * rows.has_counts)
    counts = sampled_counts(hashes, rows.counts, np.where(droppable, rates, 1.0))
    sampled = Shard.of(rows.times, rows.labels, rows.rates * rates, rows.columns, counts if rows.has_counts else None)
    order = np.lexsort((counts, rows.labels, hashes, rows.times))
    return sampled.take(order[counts[order] > 0])
