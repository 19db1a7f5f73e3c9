"""Splitting rows by time, back from the cut-off: the holdout, a reference day, and the rest to fit on."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from adcore.days.day import Day
from adcore.errors import LogError
from adcore.logs.calendar import Calendar
from adcore.rows.cuts import count, rows_before
from adcore.rows.shard import Shard
from adcore.rows.sums import rows_of

FEWEST_POSITIVES = 5
_SHORT_LOG_HOLDOUT = 0.2
_SHORT_LOG_REFERENCE = 0.25
_LEAST_EARLIER = 0.3


@dataclass(frozen=True)
class Split:
    fit: list[Shard]
    reference: list[Shard]
    holdout: list[Shard]
    before_holdout: list[Shard]
    """The first two together. Like them, it has a shard for each day."""
    everything: list[Shard]


def split(days: Sequence[Day], shards: list[Shard], holdout_days: int, calendar: Calendar) -> Split:
    """Split the days' sound rows. With too few days, shares of the rows stand in for them."""
    if not days:
        raise LogError("no day of the logs is fit to train on")
    starts = [0, *accumulate(map(len, shards))]
    partial = days[-1].stop < calendar.end(days[-1].date)

    def days_back(back: int) -> int:
        """The number of rows before the time that lies this many days before the cut-off."""
        index = len(days) - back - partial
        if index < 0 or not partial:
            return starts[max(index, 0)]
        time_of_day = days[-1].stop - days[-1].start
        return starts[index] + rows_before(shards[index], days[index].start + time_of_day)

    rows, holdout, reference = starts[-1], days_back(holdout_days), days_back(holdout_days + 1)
    if not _LEAST_EARLIER * rows <= holdout < rows:
        holdout, reference = int(rows * (1 - _SHORT_LOG_HOLDOUT)), 0
    if not _LEAST_EARLIER * holdout <= reference < holdout:
        reference = int(holdout * (1 - _SHORT_LOG_REFERENCE))
    result = _cut(shards, reference, holdout)

    positives = count(rows_of(result.before_holdout)).positives if holdout else 0
    if min(positives, holdout - positives) < FEWEST_POSITIVES:
        raise LogError(
            f"too little to train on: the rows from {days[0].date} up to the holdout have {positives:,} positives "
            f"and {holdout - positives:,} negatives, and a model needs {FEWEST_POSITIVES} of each"
        )
    return result


def split_new_rows(shards: list[Shard]) -> Split:
    """For an update, which has no use for reference rows."""
    holdout = int(sum(map(len, shards)) * (1 - _SHORT_LOG_HOLDOUT))
    return _cut(shards, holdout, holdout)


def _cut(shards: list[Shard], reference: int, holdout: int) -> Split:
    """At these numbers of rows from the start."""

    def between(first: int, end: int) -> list[Shard]:
        cuts = (
            (shard, max(first - start, 0), min(end - start, len(shard)))
            for shard, start in zip(shards, starts, strict=False)
        )
        return [shard.slice(low, high) for shard, low, high in cuts if low < high]

    starts = [0, *accumulate(map(len, shards))]
    return Split(
        between(0, reference), between(reference, holdout), between(holdout, starts[-1]), between(0, holdout), shards
    )
