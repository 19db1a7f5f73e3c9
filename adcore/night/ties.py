"""Cutting rows in two where many have the same time, as those of an aggregated log do.

Rows of one time are in order of their content, so identical ones lie together. A plain cut among them would put some
ads wholly on one side, and part one ad's positives from its negatives. So the cut moves to where the time changes or,
if that is far, each run of identical rows is shared out at random. Runs are counted in expanded rows, so it makes no
difference how they are stored.
"""

import numpy as np

from adcore.compiled import Integers
from adcore.days.sampling import content_hashes
from adcore.rows.cuts import first_time, reduced, rows_before
from adcore.rows.shard import Shard
from adcore.rows.sums import rows_of

_LEAST_TIED_ROWS = 100
"""A plain cut among fewer does no harm."""
_FURTHEST_MOVE = 0.1
"""As a share of the shard. Sharing out comes second, since it rewards a feature for knowing one hour by heart."""


def cut_in_two(shard: Shard, position: int) -> tuple[Shard, Shard]:
    """Return about this many of the earliest rows, and the others."""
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

    return reduced(shard, early_counts), reduced(shard, lambda piece: piece.counts - early_counts(piece))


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
