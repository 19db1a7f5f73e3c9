"""Splitting rows by time, back from the cut-off, into the holdout, the reference rows and the fit rows.

Those are the test set for the gate, the validation set for selection, and the training set. Positions count expanded
rows. A group is a stretch of consecutive rows with the same time, inputs and label.
"""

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
from adcore.rows.slicing import count_rows, count_rows_before, first_time, reduce_counts

MIN_POSITIVES = 5
"""The fewest positives, and negatives, that a model is trained on. Fewer fit noise; more refuse small logs."""
_SHORT_LOG_HOLDOUT = 0.2
"""The share of the rows in the holdout of a short log or an update. More starves the fit; less blunts the gate."""
_SHORT_LOG_REFERENCE = 0.25
"""The share of a short log's rows before the holdout that are reference rows.

More starves the fit; less makes selection noisy.
"""
_MIN_EARLIER_SHARE = 0.3
"""The share of the rows that a cut by days must leave before it, or else the cut goes by shares.

Lower fits on too few rows; higher gives up whole days sooner.
"""
_MIN_TIED_ROWS = 100
"""The fewest rows of one time that a cut takes care over.

A plain cut among fewer does no harm; among more it puts whole ads on one side.
"""
_MAX_MOVE_SHARE = 0.1
"""The share of a shard by which a cut may move to where the time changes.

Higher distorts the sizes of the two sides; lower shares rows out more often, which rewards a feature for knowing one
hour by heart.
"""


@dataclass(frozen=True)
class Split:
    """A run's rows split by time into fit rows, reference rows and the holdout, each with a shard for each day."""

    fit: list[Shard]
    reference: list[Shard]
    holdout: list[Shard]
    before_holdout: list[Shard]
    """The fit rows and the reference rows together."""
    everything: list[Shard]


def split_by_time(days: Sequence[Day], shards: list[Shard], holdout_days: int, calendar: Calendar) -> Split:
    """Split the days' sound rows into the last `holdout_days`, a reference day before those, and the fit rows.

    With too few days, shares of the rows stand in for days. Too few positives or negatives raise `LogError`.
    """
    if not days:
        raise LogError("no day of the logs is fit to train on")
    starts = [0, *accumulate(map(len, shards))]
    partial = days[-1].stop < calendar.end(days[-1].date)

    def days_back(back: int) -> int:
        """Return the number of rows before the time that lies this many days before the cut-off."""
        index = len(days) - back - partial
        if index < 0 or not partial:
            return starts[max(index, 0)]
        time_of_day = days[-1].stop - days[-1].start
        return starts[index] + count_rows_before(shards[index], days[index].start + time_of_day)

    rows, holdout, reference = starts[-1], days_back(holdout_days), days_back(holdout_days + 1)
    if not _MIN_EARLIER_SHARE * rows <= holdout < rows:
        holdout, reference = int(rows * (1 - _SHORT_LOG_HOLDOUT)), 0
    if not _MIN_EARLIER_SHARE * holdout <= reference < holdout:
        reference = int(holdout * (1 - _SHORT_LOG_REFERENCE))
    before_holdout, held_out = _cut_shards(shards, holdout)
    result = Split(*_cut_shards(before_holdout, reference), held_out, before_holdout, shards)

    holdout = sum(map(len, before_holdout))
    positives = count_rows(rows_of(before_holdout)).positives if holdout else 0
    if min(positives, holdout - positives) < MIN_POSITIVES:
        raise LogError(
            f"too little to train on: the rows from {days[0].date} up to the holdout have {positives:,} positives "
            f"and {holdout - positives:,} negatives, and a model needs {MIN_POSITIVES} of each"
        )
    return result


def split_new_rows(shards: list[Shard]) -> Split:
    """Split an update's new rows into fit rows and a holdout of the last fifth, with no reference rows."""
    early, holdout = _cut_shards(shards, int(sum(map(len, shards)) * (1 - _SHORT_LOG_HOLDOUT)))
    return Split(early, [], holdout, early, shards)


def _cut_shards(shards: list[Shard], position: int) -> tuple[list[Shard], list[Shard]]:
    """Cut a list of shards into about the first `position` rows and the rest, dropping empty shards."""
    starts = accumulate(map(len, shards), initial=0)
    halves = [
        cut_in_two(shard, min(max(position - start, 0), len(shard)))
        for shard, start in zip(shards, starts, strict=False)
    ]
    return [early for early, _ in halves if len(early)], [late for _, late in halves if len(late)]


def cut_in_two(shard: Shard, position: int) -> tuple[Shard, Shard]:
    """Cut a shard into about its `position` earliest rows and the rest.

    Rows of one time are in order of their content. Where many share a time, as in an aggregated log, a plain cut would
    put some ads wholly on one side, and part one ad's positives from its negatives. So the cut moves to where the time
    changes or, if that is far, each group of identical rows is shared out at random.
    """
    plain = _cut_at(shard, position)
    if not 0 < position < len(shard):
        return plain
    time = first_time(plain[1])
    first, end = count_rows_before(shard, time), count_rows_before(shard, time + 1)
    if first == position or end - first < _MIN_TIED_ROWS or (bounds := _group_bounds(shard.slice(first, end))) is None:
        return plain
    nearest = min(first, end, key=lambda edge: abs(edge - position))
    if abs(nearest - position) <= _MAX_MOVE_SHARE * len(shard):
        return _cut_at(shard, nearest)

    drawn = np.random.default_rng(0).binomial(np.diff(bounds), (position - first) / (end - first))
    # The rows before the tie are one more group, all of it early, and those after it one that is all late.
    starts, early = np.append(shard.start, bounds), np.concatenate([[first], drawn, [0]])
    early_before = np.cumsum(early) - early

    def early_counts(piece: Shard) -> Integers:
        positions = piece.start + np.append(0, np.cumsum(piece.counts))
        groups = np.searchsorted(starts, positions, side="right") - 1
        return np.asarray(np.diff(early_before[groups] + np.minimum(positions - starts[groups], early[groups])))

    return reduce_counts(shard, early_counts), reduce_counts(shard, lambda piece: piece.counts - early_counts(piece))


def _cut_at(shard: Shard, position: int) -> tuple[Shard, Shard]:
    """Cut a shard into exactly its first `position` rows and the rest."""
    return shard.slice(0, position), shard.slice(position, len(shard))


def _group_bounds(tied: Shard) -> Integers | None:
    """Return the positions at which each group of identical rows starts, and the last ends.

    Return None unless at least half of the rows repeat another.
    """
    rows = rows_of([tied])
    if 2 * rows.sum(lambda piece: len(_group_starts(piece)[0])) > len(tied):
        return None
    pieces = sorted(rows.sum(lambda piece: [_group_starts(piece)]), key=lambda groups: groups[0][0])
    starts, contents = map(np.concatenate, zip(*pieces, strict=True))
    return np.append(starts[_differs_from_previous(contents)], tied.stop)  # a group may go on in the next piece


def _group_starts(piece: Shard) -> tuple[Integers, Integers]:
    """Return the position at which each group of identical rows starts in a piece, and a hash of its content."""
    contents = content_hashes(piece.times, piece.columns.values()) + piece.labels
    firsts = _differs_from_previous(contents)
    return (piece.start + np.cumsum(piece.counts) - piece.counts)[firsts], contents[firsts]


def _differs_from_previous(values: Integers) -> np.ndarray:
    """Return a mask of the values that differ from the value before. The first always does."""
    return np.append(True, values[1:] != values[:-1])
