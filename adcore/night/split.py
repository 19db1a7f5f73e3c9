"""Splitting rows by time, back from the cut-off: the holdout, a reference day, and the rest to fit on."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from adcore.days.day import Day
from adcore.errors import LogError
from adcore.logs.calendar import Calendar
from adcore.night.ties import cut_in_two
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
    before_holdout, held_out = _cut(shards, holdout)
    result = Split(*_cut(before_holdout, reference), held_out, before_holdout, shards)

    holdout = sum(map(len, before_holdout))
    positives = count(rows_of(before_holdout)).positives if holdout else 0
    if min(positives, holdout - positives) < FEWEST_POSITIVES:
        raise LogError(
            f"too little to train on: the rows from {days[0].date} up to the holdout have {positives:,} positives "
            f"and {holdout - positives:,} negatives, and a model needs {FEWEST_POSITIVES} of each"
        )
    return result


def split_new_rows(shards: list[Shard]) -> Split:
    """For an update, which has no use for reference rows."""
    early, holdout = _cut(shards, int(sum(map(len, shards)) * (1 - _SHORT_LOG_HOLDOUT)))
    return Split(early, [], holdout, early, shards)


def _cut(shards: list[Shard], position: int) -> tuple[list[Shard], list[Shard]]:
    """Return the rows before this number of them, and the rest."""
    starts = accumulate(map(len, shards), initial=0)
    halves = [
        cut_in_two(shard, min(max(position - start, 0), len(shard)))
        for shard, start in zip(shards, starts, strict=False)
    ]
    return [early for early, _ in halves if len(early)], [late for _, late in halves if len(late)]
