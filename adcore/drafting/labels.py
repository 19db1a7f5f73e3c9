"""Finding the label, the count that an aggregated row stands for, and the rate at which negatives were kept."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from adcore.compiled import Floats
from adcore.drafting import names
from adcore.drafting.options import Settings
from adcore.drafting.sample import Sample
from adcore.errors import ConfigError
from adcore.logs.database import Connection

_VAGUE_NAMES = ("label", "target", "y")
"""The names that mean a label only if the column's values are binary."""
_MIN_FITTING_SHARE = 0.95
"""The share of rows that must fit for a column to pass as a label or a count.

Higher is thrown by a few bad rows; lower takes other columns for them.
"""
_AGGREGATED_SHARE = 0.1
"""The share of positive rows with a label above 1, beyond which the log seems aggregated.

Higher misses sparse aggregated logs; lower takes double clicks for aggregation.
"""


class Labels(NamedTuple):
    """The numbers of impressions, positives and negatives that each row of a sample stands for."""

    rows: Floats
    positives: Floats
    negatives: Floats
    """The negatives in traffic: corrected for subsampling upstream."""


class Numbers:
    """A sample's columns by name, as the numbers that a night would read for a label, with NaN for any other value."""

    def __init__(self, database: Connection, sample: Sample) -> None:
        self.sample, self._database = sample, database

    def __getitem__(self, name: str) -> Floats:
        texts = self._database.from_arrow(pa.table({"text": self.sample.values(name)}))
        return np.asarray(texts.select("as_number(text)").to_arrow_table()[0].to_numpy())


def find_label(numbers: Numbers, given: str | None) -> str:
    """Return the label column: as given, or named like a label, or the only binary column named like an outcome."""
    sample = numbers.sample
    if given:
        return sample.column(given)

    def is_binary(name: str) -> bool:
        return bool(np.isin(numbers[name], (-1, 0, 1)).mean() > _MIN_FITTING_SHARE)

    # `clicked` comes before `click_count`, which may be the user's past.
    for spelling, wanted in product((names.without_flag_prefix, names.stem), names.LABELS):
        for name in sample.columns:
            if spelling(name) == wanted and (wanted not in _VAGUE_NAMES or is_binary(name)):
                return name
    binary = [name for name in sample.columns if is_binary(name) and 0 < np.mean(numbers[name] > 0) < 1]
    outcomes = [name for name in binary if names.is_outcome(name, yes_or_no=True)]
    if len(outcomes) == 1 and (names.is_outcome(outcomes[0]) or len(binary) == 1):
        return outcomes[0]
    choices = f"it could be {' or '.join(map(repr, (outcomes or binary)[:5]))}" if binary else sample.listed()
    raise ConfigError(
        f"{sample.location}: can't tell which column is the label; name it with --label ({choices}), "
        "or name a second log that has the labels with --events"
    )


def find_count(numbers: Numbers, label: str, given: str | None) -> str | None:
    """Return the column that says how many impressions each row stands for, or None if rows aren't aggregated.

    Raise if that is unclear. An empty `given` says that there is no such column.
    """
    sample, labels = numbers.sample, numbers[label]
    if given is not None:
        return sample.column(given) if given else None

    def could_count(name: str) -> bool:
        counts = numbers[name]
        return bool(
            np.mean((counts >= labels) & (counts == np.floor(counts))) > _MIN_FITTING_SHARE and np.any(counts > 1)
        )

    tallies = [name for name in sample.columns if name != label and names.is_tally(name) and could_count(name)]
    impressions = [name for name in tallies if names.stem(name) in names.COUNTS]
    is_summed = np.sum(labels > 1) > _AGGREGATED_SHARE * np.sum(labels > 0)
    is_plural = names.stem(label).endswith("s")
    if len(impressions) == 1 and (is_summed or is_plural):
        return impressions[0]
    if len(tallies) == 1 and is_summed:
        return tallies[0]
    possible_counts = impressions or [
        name for name in tallies if is_plural or names.stem(name) in ("n", "count", "cnt")
    ]
    if is_summed or possible_counts:
        cause = f"{label!r} is often above 1" if is_summed else f"{possible_counts[0]!r} may be a number of rows"
        raise ConfigError(
            f"{sample.location}: {cause}; if each row stands for several, pass --count with the column that says how "
            f"many{''.join(f', such as {name!r}' for name in (possible_counts or tallies)[:1])}, "
            "and otherwise --count ''"
        )
    return None


def find_negative_rate(numbers: Numbers, given: float | str | None) -> float | str | None:
    """Return the rate at which negatives were kept upstream, or its column: as given, found by name, or None."""
    sample = numbers.sample
    if given is not None:
        return sample.column(given) if isinstance(given, str) else given
    named = [name for name in sample.columns if names.is_negative_rate(name)]
    rate = next((name for name in named if np.all((numbers[name] > 0) & (numbers[name] <= 1))), None)
    if named and not rate:
        raise ConfigError(
            f"{sample.location}: {named[0]!r} is named like the rate at which negatives were kept, but isn't above 0 "
            "and up to 1 on every row; pass --negative-rate with the rate, a column that has it on positives too, or 1"
        )
    return rate


def weighted_labels(numbers: Numbers, labels: Floats, settings: Settings) -> Labels:
    """Return the impressions, positives and negatives that each sampled row stands for, by its count and rate.

    A bad value, which a later step reports, counts as nothing.
    """
    count, rate = settings.logs.get("count"), settings.logs.get("negative_rate") or 1.0
    rows = np.nan_to_num(numbers[count]).clip(0) if count else np.ones(len(labels))
    positives = np.nan_to_num(labels).clip(0, rows)
    rates = numbers[rate] if isinstance(rate, str) else np.full(len(rows), rate)
    return Labels(rows, positives, (rows - positives) / np.where(rates > 0, rates, np.inf))
