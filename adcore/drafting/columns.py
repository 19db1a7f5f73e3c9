"""Choosing a draft's features: each column's kind of input, or the reason to leave the column out."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc

from adcore.compiled import Floats
from adcore.drafting import names
from adcore.drafting.kinds import Column, UnusableColumnError, find_kind
from adcore.drafting.labels import Labels
from adcore.drafting.outcomes import describe_leak
from adcore.drafting.sample import Sample
from adcore.drafting.times import TimeFinder
from adcore.errors import InputError
from adcore.features.inputs import Input
from adcore.limits import MAX_INPUTS
from adcore.logs.calendar import HOUR_LENGTH
from adcore.logs.schema import EXACT_UP_TO

_ROW_ID_SHARE = 0.95
"""The share of distinct values above which a column is a row id. Higher lets ids in; lower drops user ids."""
_SESSION_LENGTH = 3 * HOUR_LENGTH
"""The longest that a session's id is taken to last. Longer drops short campaigns; shorter lets session ids in."""
_MIN_SESSIONS = 100
"""The fewest values for a column to count as a session id or an index. Higher lets ids in; lower drops categories."""
_LASTING_SHARE = 0.02
"""A column is a session id if fewer than this share of its repeated values outlast a session.

Higher drops the ids of users who seldom return; lower lets session ids in.
"""
_INDEX_NAME = re.compile(r"column0|unnamed_\d+|index|index_level_\d+|row_?(number|index)")
"""The names that tools such as pandas give a table's index."""


@dataclass
class Features:
    """The inputs chosen for a draft, the columns left out, and the texts that mean "no value"."""

    inputs: list[Input] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason for leaving out each column, by name."""
    review: list[str] = field(default_factory=list)
    """The yes-or-no inputs, which a person should review, since outcomes look the same."""
    missing: list[str] = field(default_factory=list)
    """The texts for logs.missing."""
    na_columns: list[str] = field(default_factory=list)
    """The columns where NA means "no value", when it can't be under `missing` since it is a value in another."""


@dataclass(frozen=True)
class FeatureChooser:
    """Decides which of a sample's columns become inputs, and of what kind."""

    sample: Sample
    times: TimeFinder
    instants: Floats
    """Each sampled row's time."""
    labels: Labels

    def features(self, taken: Collection[object], key: str | None, missing: Collection[str]) -> Features:
        """Choose each column's kind of input, or give the reason to leave the column out.

        The key and the columns `taken` for the time, label, count or rate are skipped. `missing` is the user's setting.
        """
        columns = [Column.of(self.sample, name, missing) for name in self.sample.columns if name not in (*taken, key)]
        features, chosen = Features(), list[Column]()
        for column in columns:
            try:
                if reason := self._reason_by_name(column):
                    raise UnusableColumnError(reason)
                if len(chosen) == MAX_INPUTS:
                    raise UnusableColumnError(f"it is past the limit of {MAX_INPUTS} columns")
                features.inputs.append(self._choose_input(column))
                chosen.append(column)
            except (UnusableColumnError, InputError) as reason:
                features.left_out[column.name] = str(reason)
        features.review = [column.name for column in chosen if column.is_yes_or_no]
        # Rows whose key is "null" would otherwise be repeats of each other.
        keys = [Column.of(self.sample, key, missing)] if key else []
        features.missing, features.na_columns = _missing_values([*chosen, *keys], missing)
        return features

    def _reason_by_name(self, column: Column) -> str | None:
        """Return the reason that a column's name gives to leave it out, such as being an outcome or a time, or None."""
        name, words = column.name, names.snake_case(column.name)
        if name.endswith(" (again)") or f"{name} (again)".casefold() in map(str.casefold, self.sample.columns):
            return "two columns have this name"
        if names.is_outcome(name, column.is_yes_or_no):
            return "by its name, it is another outcome"
        if names.is_after_the_auction(name):
            return "by its name, it is known only after the auction"
        if names.is_model_output(name):
            return "by its name, it is another model's output"
        if names.is_sampling(name):
            return "by its name, it says how rows were sampled; if only negatives were, set logs.negative_rate"
        if self.times.is_time(name) or (words in ("year", "month", "day") and column.share_matching(r"^\d+$") == 1):
            return "it is another time"
        return None

    def _choose_input(self, column: Column) -> Input:
        """Return the input that a column should be, or raise if it is unusable: constant, a leak, an id or the like."""
        name = column.name
        if len(pc.unique(column.values)) == 1:
            raise UnusableColumnError(f"it has {'one' if len(column.present) else 'no'} value throughout")
        kind = find_kind(column, self.sample.types[name])
        if reason := describe_leak(column, kind, self.labels):
            raise UnusableColumnError(reason)
        if self._is_summed(column):
            raise UnusableColumnError("it is a sum over the rows that each stands for")
        if kind.kind == "category":
            self._refuse_ids(column)
        if (
            kind.kind == "number"
            and not column.share_matching(r"[.,]\d*[1-9]")
            and _INDEX_NAME.fullmatch(names.snake_case(name))
        ):
            raise UnusableColumnError("it is a row id")
        if name not in self.sample.newest and column.values.null_count < len(column.values) / 2:
            raise UnusableColumnError("the newest file no longer has it")
        return kind

    def _refuse_ids(self, column: Column) -> None:
        """Raise if a categorical column is a row id, a session id, or a float that has lost digits."""
        distinct = len(column.distinct)
        if distinct > _ROW_ID_SHARE * len(column.present) and distinct > 2:
            raise UnusableColumnError("it is a row id: nearly every value is different")
        if distinct >= _MIN_SESSIONS and _INDEX_NAME.fullmatch(names.snake_case(column.name)):
            raise UnusableColumnError("it is a row id: a table's index")
        if distinct >= _MIN_SESSIONS and (names.is_short_lived_id(column.name) or self._is_short_lived(column)):
            raise UnusableColumnError("it is an id of a session or request: its values don't come back")
        if (exact := EXACT_UP_TO.get(self.sample.types[column.name])) and np.any(abs(column.numbers()) > exact):
            raise UnusableColumnError("it is a float too large to be exact, so it has lost digits; log ids as text")

    def _is_short_lived(self, column: Column) -> bool:
        """Return whether hardly any of a column's values recurs after a few hours, in logs that go on for longer."""
        levels = column.values.dictionary_encode().indices.fill_null(-1).to_numpy()
        known = (levels >= 0) & np.isfinite(self.instants)
        levels, instants = levels[known], self.instants[known]
        if not len(levels) or np.ptp(instants) < 4 * _SESSION_LENGTH:
            return False
        firsts, lasts = np.full(levels.max() + 1, np.inf), np.full(levels.max() + 1, -np.inf)
        np.minimum.at(firsts, levels, instants)
        np.maximum.at(lasts, levels, instants)
        # By values and not by rows, since a placeholder may fill many rows.
        repeated = np.bincount(levels) > 1
        return bool(repeated.any() and np.mean((lasts - firsts)[repeated] > _SESSION_LENGTH) < _LASTING_SHARE)

    def _is_summed(self, column: Column) -> bool:
        """Return whether a column of aggregated logs is a total, such as the viewable impressions."""
        counts = self.labels.rows
        if np.all(counts == 1) or column.share_matching(r"^\d+([.,]\d+)?$") < 1 or len(column.distinct) <= 2:
            return False
        is_varied = np.ptp(counts) and len(column.distinct) > 12
        return names.is_tally(column.name) or bool(
            is_varied and np.corrcoef(np.nan_to_num(column.numbers()), counts)[0, 1] > 0.95
        )


def _missing_values(columns: Collection[Column], given: Collection[str]) -> tuple[list[str], list[str]]:
    """Return the texts for logs.missing, and the columns that need NA nulled because it is a real value in others."""
    found = {text for column in columns for text in column.missing}
    # Among country or region codes, NA is Namibia or North America.
    code_columns = [
        column for column in columns if "NA" not in column.missing and column.share_matching(r"^[A-Z]{2,5}$") > 0.8
    ]
    is_code = "NA" not in given and any(
        column.share_matching("^NA$") or names.is_place(column.name) for column in code_columns
    )
    na_columns = [column.name for column in columns if is_code and "NA" in column.missing]
    return [*given, *sorted(found - {*given, *(["NA"] if na_columns else [])})], na_columns
