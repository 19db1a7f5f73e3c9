"""Faults to put into a day's rows, or into the rows that the trainer fits.

A fault of the logs takes a pandas frame and the names of its columns, and returns a new frame. The same seed gives
the same rows. Where a fault takes a `segment`, None stands for every row.
"""

from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa

from adcore.features.hashing import hash_key
from adcore.features.inputs import hash_column
from adcore.night import training, updating
from adcore.rows.shard import Shard


class Segment(NamedTuple):
    """The rows with one level of a column."""

    column: str
    level: Any


def inside(rows, segment):
    """Return a mask of the segment's rows."""
    return rows[segment.column].isin([segment.level]).to_numpy() if segment else np.ones(len(rows), bool)


def segment_near(rows, columns, share):
    """Return the level of these columns whose share of the rows is nearest to this one."""
    counts = pd.concat({column: rows[column].value_counts() for column in columns})
    return Segment(*np.log(counts / len(rows) / share).abs().idxmin())


def lose_clicks(rows, label, share, segment=None, seed=0):
    """Turn a share of the positives into negatives."""
    return _relabelled(rows, label, inside(rows, segment) & _chosen(rows, share, seed), 0)


def stop_clicks(rows, label, segment):
    """Turn all of a segment's positives into negatives, as when its tracking dies."""
    return lose_clicks(rows, label, 1, segment)


def slide(rows, label, days, daily=0.06, seed=0):
    """Lose positives as on the given day of a slide, in which each day loses a share of what the last one kept."""
    return lose_clicks(rows, label, 1 - (1 - daily) ** days, seed=seed)


def add_bot_clicks(rows, label, time, segment, clicks=150, seed=0):
    """Add positive rows to a segment, spread over the day."""
    random, own = _random(seed), rows[inside(rows, segment)]
    like = own if len(own) else rows.assign(**{segment.column: segment.level})
    bots = like.sample(clicks, replace=True, random_state=random)
    return _with_added(rows, _relabelled(bots, label, True, 1), time, random)


def double_volume(rows, time, seed=0):
    """Add a copy of each row at another time of the day, which leaves every rate as it was."""
    return _with_added(rows, rows, time, _random(seed))


def fill_after_click(rows, label, column, share=0.7, seed=0):
    """Make a column that is empty but for a share of the positives."""
    empty = pd.Series(None, rows.index, "string")
    return overwrite_on_clicks(rows.assign(**{column: empty}), label, column, share, seed)


def overwrite_on_clicks(rows, label, column, share=0.5, seed=0):
    """Put one new value into a column, on a share of the positives. The column becomes text."""
    hit = (rows[label].to_numpy() == 1) & _chosen(rows, share, seed)
    return rows.assign(**{column: rows[column].astype("string").mask(hit, "clicked")})


def swap_columns(rows, first, second):
    """Give each of two columns the other's values."""
    return rows.assign(**{first: rows[second], second: rows[first]})


def change_unit(rows, column, factor=2):
    """Multiply a numeric column."""
    return rows.assign(**{column: rows[column] * factor})


def scale_rate(rows, label, probability, factor, segment=None, seed=0):
    """Make a real change: multiply each row's chance of a positive, which is in the column `probability`."""
    return _with_chances(rows, label, probability, np.minimum(rows[probability] * factor, 1), segment, seed)


def scale_odds(rows, label, probability, factor, segment=None, seed=0):
    """Make a real change: multiply each row's odds of a positive, whose chance is in the column `probability`."""
    old = rows[probability]
    return _with_chances(rows, label, probability, factor * old / (1 + (factor - 1) * old), segment, seed)


def _with_chances(rows, label, probability, new, segment, seed):
    """Flip as few labels as it takes, so that the rest of the day's luck is the healthy day's."""
    old, draws = rows[probability].to_numpy(), _random(seed).random(len(rows))
    new = np.where(inside(rows, segment), new, old)
    rows = _relabelled(rows, label, draws * old < old - new, 0)
    return _relabelled(rows, label, draws * (1 - old) < new - old, 1).assign(**{probability: new})


def _with_added(rows, added, time, random):
    added = added.assign(**{time: rows[time].sample(len(added), replace=True, random_state=random).array})
    return pd.concat([rows, added], ignore_index=True)


def _relabelled(rows, label, where, value):
    return rows.assign(**{label: np.where(where, value, rows[label]).astype(rows[label].dtype)})


def _chosen(rows, share, seed):
    return _random(seed).random(len(rows)) < share


def _random(seed):
    # Not the stream that the same seed gives to whoever made the rows.
    return np.random.default_rng([seed, *b"fault"])


# Faults of the trainer are functions of a shard.


@contextmanager
def damaged_trainer(damage):
    """Make nights and updates fit on damaged shards, while the data checks and the gate see sound ones."""

    def damaging(design):
        return lambda rows, *rest, **options: design(rows.map(damage), *rest, **options)

    with ExitStack() as stack:
        for module in (training, updating):
            stack.enter_context(patch.object(module, "Design", damaging(module.Design)))
        yield


def shuffle_labels(shard, seed=0):
    """Give each row another's label."""
    return Shard.of(shard.times, _random(seed).permutation(shard.labels), shard.rates, shard.columns)


def lose_correction(shard):
    """Forget that the negatives were subsampled."""
    return shard.with_rates(np.ones(len(shard)))


def lose_feature(shard, column, seed=0):
    """Give each row another's level of a categorical column."""
    key = f"category:{column}"
    return shard.with_rates(shard.rates, **{key: shard.columns[key].take(_random(seed).permutation(len(shard)))})


def double_segment(shard, segment):
    """Double the odds that are learned for a segment, by misstating its sampling rate."""
    level = hash_column(pa.array([segment.level]), hash_key(segment.column))
    return shard.with_rates(
        shard.rates * np.where(shard.columns[f"category:{segment.column}"].to_numpy() == level, 2, 1)
    )
