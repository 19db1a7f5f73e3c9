"""Splitting rows by time, back from the cut-off: the holdout, a reference day, and the rest to fit on."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from adcore.compiled import Integers
from adcore.days.day import Day
from adcore.days.subsampling import content_hashes
from adcore.errors import LogError
from adcore.logs.calendar import Calendar
from adcore.rows.shard import Shard, rows_of
from adcore.rows.slicing import count_rows, first_time, reduce_counts, rows_before

MIN_POSITIVES = 5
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


def split_by_time(days: Sequence[Day], shards: list[Shard], holdout_days: int, calendar: Calendar) -> Split:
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
    positives = count_rows(rows_of(before_holdout)).positives if holdout else 0
    if min(positives, holdout - positives) < MIN_POSITIVES:
        raise LogError(
            f"too little to train on: the rows from {days[0].date} up to the holdout have {positives:,} positives "
            f"and {holdout - positives:,} negatives, and a model needs {MIN_POSITIVES} of each"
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


_LEAST_TIED_ROWS = 100
"""A plain cut among fewer does no harm."""
_FURTHEST_MOVE = 0.1
"""As a share of the shard. Sharing out comes second, since it rewards a feature for knowing one hour by heart."""


def cut_in_two(shard: Shard, position: int) -> tuple[Shard, Shard]:
    """Return about this many of the earliest rows, and the others.

    Rows of one time are in order of their content. Where many share a time, as in an aggregated log, a plain cut would
    put some ads wholly on one side, and part one ad's positives from its negatives. So the cut moves to where the time
    changes or, if that is far, each run of identical rows is shared out at random.
    """
    plain = _cut_at(shard, position)
    if not 0 < position < len(shard):
        return plain
    time = first_time(plain[1])
    first, end = rows_before(shard, time), rows_before(shard, time + 1)
    if first == position or end - first < _LEAST_TIED_ROWS or (bounds := _run_bounds(shard.slice(first, end))) is None:
        return plain
    nearest = min(first, end, key=lambda edge: abs(edge - position))
    if abs(nearest - position) <= _FURTHEST_MOVE * len(shard):
        return _cut_at(shard, nearest)

    drawn = np.random.default_rng(0).binomial(np.diff(bounds), (position - first) / (end - first))
    # The rows before the tie are one more run, all of it early, and those after it one that is all late.
    starts, early = np.append(shard.start, bounds), np.concatenate([[first], drawn, [0]])
    early_before = np.cumsum(early) - early

    def early_counts(piece: Shard) -> Integers:
        positions = piece.start + np.append(0, np.cumsum(piece.counts))
        runs = np.searchsorted(starts, positions, side="right") - 1
        return np.asarray(np.diff(early_before[runs] + np.minimum(positions - starts[runs], early[runs])))

    return reduce_counts(shard, early_counts), reduce_counts(shard, lambda piece: piece.counts - early_counts(piece))


def _cut_at(shard: Shard, position: int) -> tuple[Shard, Shard]:
    return shard.slice(0, position), shard.slice(position, len(shard))


def _run_bounds(tied: Shard) -> Integers | None:
    """Return where each run of identical rows starts, and the last one ends. None unless most rows repeat another."""
    rows = rows_of([tied])
    if 2 * rows.sum(lambda piece: len(_runs(piece)[0])) > len(tied):
        return None
    pieces = sorted(rows.sum(lambda piece: [_runs(piece)]), key=lambda runs: runs[0][0])
    starts, contents = map(np.concatenate, zip(*pieces, strict=True))
    return np.append(starts[_differs(contents)], tied.stop)  # a run may go on in the next piece


def _runs(piece: Shard) -> tuple[Integers, Integers]:
    """Return the position at which each run starts, and a hash of its inputs and label."""
    contents = content_hashes(piece.times, piece.columns.values()) + piece.labels
    firsts = _differs(contents)
    return (piece.start + np.cumsum(piece.counts) - piece.counts)[firsts], contents[firsts]


def _differs(values: Integers) -> np.ndarray:
    return np.append(True, values[1:] != values[:-1])
