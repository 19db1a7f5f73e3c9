"""Choosing the features: each column's kind, or the reason to leave it out."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc

from adcore.compiled import Floats
from adcore.drafting import names
from adcore.drafting.kinds import Column, Unusable, find_kind
from adcore.drafting.labels import Labels
from adcore.drafting.outcomes import leak
from adcore.drafting.sample import Sample
from adcore.drafting.times import Times
from adcore.errors import InputError
from adcore.features.inputs import Input
from adcore.limits import MAX_INPUTS
from adcore.logs.calendar import HOUR_LENGTH
from adcore.logs.schema import EXACT_UP_TO

_ROW_ID_SHARE = 0.95
_SESSION_LENGTH, _LEAST_SESSIONS, _LASTING_SHARE = 3 * HOUR_LENGTH, 100, 0.02
_UNNAMED = re.compile(r"column0|unnamed_\d+|index|index_level_\d+|row_?(number|index)")


@dataclass
class Features:
    inputs: list[Input] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """With the reasons."""
    review: list[str] = field(default_factory=list)
    """The inputs that are yes or no, as outcomes are."""
    missing: list[str] = field(default_factory=list)
    na_columns: list[str] = field(default_factory=list)
    """Those where NA means "no value", when it can't be under `missing` since it is a value in another."""


@dataclass(frozen=True)
class Chooser:
    sample: Sample
    times: Times
    instants: Floats
    labels: Labels

    def features(self, taken: Collection[object], key: str | None, missing: Collection[str]) -> Features:
        """Judge every column that isn't the key or `taken` for another role. `missing` is the user's setting."""
        columns = [Column.of(self.sample, name, missing) for name in self.sample.columns if name not in (*taken, key)]
        features, kept = Features(), list[Column]()
        for column in columns:
            try:
                if reason := self._reason_by_name(column):
                    raise Unusable(reason)
                if len(kept) == MAX_INPUTS:
                    raise Unusable(f"it is past the limit of {MAX_INPUTS} columns")
                features.inputs.append(self._input(column))
                kept.append(column)
            except (Unusable, InputError) as reason:
                features.left_out[column.name] = str(reason)
        features.review = [column.name for column in kept if column.is_yes_or_no]
        # Rows whose key is "null" would otherwise be repeats of each other.
        keys = [Column.of(self.sample, key, missing)] if key else []
        features.missing, features.na_columns = _missing([*kept, *keys], missing)
        return features

    def _reason_by_name(self, column: Column) -> str | None:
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
        if self.times.is_time(name) or (words in ("year", "month", "day") and column.share(r"^\d+$") == 1):
            return "it is another time"
        return None

    def _input(self, column: Column) -> Input:
        name = column.name
        if len(pc.unique(column.values)) == 1:
            raise Unusable(f"it has {'one' if len(column.present) else 'no'} value throughout")
        kind = find_kind(column, self.sample.types[name])
        if reason := leak(column, kind, self.labels):
            raise Unusable(reason)
        if self._is_summed(column):
            raise Unusable("it is a sum over the rows that each stands for")
        if kind.kind == "category":
            self._refuse_ids(column)
        if kind.kind == "number" and not column.share(r"[.,]\d*[1-9]") and _UNNAMED.fullmatch(names.snake_case(name)):
            raise Unusable("it is a row id")
        if name not in self.sample.newest and column.values.null_count < len(column.values) / 2:
            raise Unusable("the newest file no longer has it")
        return kind

    def _refuse_ids(self, column: Column) -> None:
        distinct = len(column.distinct)
        if distinct > _ROW_ID_SHARE * len(column.present) and distinct > 2:
            raise Unusable("it is a row id: nearly every value is different")
        if distinct >= _LEAST_SESSIONS and _UNNAMED.fullmatch(names.snake_case(column.name)):
            raise Unusable("it is a row id: a table's index")
        if distinct >= _LEAST_SESSIONS and (names.is_short_lived_id(column.name) or self._is_short_lived(column)):
            raise Unusable("it is an id of a session or request: its values don't come back")
        if (exact := EXACT_UP_TO.get(self.sample.types[column.name])) and np.any(abs(column.numbers()) > exact):
            raise Unusable("it is a float too large to be exact, so it has lost digits; log ids as text")

    def _is_short_lived(self, column: Column) -> bool:
        """Return whether hardly any value is seen again after a few hours, in logs that go on for longer."""
        levels = column.values.dictionary_encode().indices.fill_null(-1).to_numpy()
        known = (levels >= 0) & np.isfinite(self.instants)
        levels, instants = levels[known], self.instants[known]
        if not len(levels) or np.ptp(instants) < 4 * _SESSION_LENGTH:
            return False
        firsts, lasts = np.full(levels.max() + 1, np.inf), np.full(levels.max() + 1, -np.inf)
        np.minimum.at(firsts, levels, instants)
        np.maximum.at(lasts, levels, instants)
        # By values and not by rows, since a placeholder may fill many of those.
        repeated = np.bincount(levels) > 1
        return bool(repeated.any() and np.mean((lasts - firsts)[repeated] > _SESSION_LENGTH) < _LASTING_SHARE)

    def _is_summed(self, column: Column) -> bool:
        """Return whether a column of aggregated logs is a total, such as the viewable impressions."""
        counts = self.labels.rows
        if np.all(counts == 1) or column.share(r"^\d+([.,]\d+)?$") < 1 or len(column.distinct) <= 2:
            return False
        is_varied = np.ptp(counts) and len(column.distinct) > 12
        return names.is_tally(column.name) or bool(
            is_varied and np.corrcoef(np.nan_to_num(column.numbers()), counts)[0, 1] > 0.95
        )


def _missing(columns: Collection[Column], given: Collection[str]) -> tuple[list[str], list[str]]:
    """Return the texts that mean "no value" everywhere, and the columns where NA alone does."""
    found = {text for column in columns for text in column.missing}
    # Among country or region codes, NA is Namibia or North America.
    codes = [column for column in columns if "NA" not in column.missing and column.share(r"^[A-Z]{2,5}$") > 0.8]
    is_code = "NA" not in given and any(column.share("^NA$") or names.is_place(column.name) for column in codes)
    own = [column.name for column in columns if is_code and "NA" in column.missing]
    return [*given, *sorted(found - {*given, *(["NA"] if own else [])})], own
