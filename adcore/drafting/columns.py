"""Guessing, from a sample of the logs as text, what each column is."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from adcore.checks.association import LEAKS_FROM, share_explained
from adcore.days.tables import Table
from adcore.features.hashing import hash_key
from adcore.features.inputs import Input, hash_column

MISSING_SPELLINGS = ("null", "NULL", "\\N", "None", "nan", "NaN")

_LABEL_NAMES = ("label", "target", "y", "click", "clicked", "clicks", "clk", "conversion", "converted", "conversions")
_AFTER_THE_AUCTION = re.compile(
    r"(^|_)(pay(ing|ed)?_?price|paid|(win(ning)?|clear(ing)?|second)_?price|cost|spend|revenue|won|dwell|viewed"
    r"|log_?type|click(s|ed)?(_(time|ts|at|id))?$|conv(ersions?|erted)?(_(time|ts|at|id|value))?$)(_|$)"
)
_MODEL_OUTPUT = re.compile(r"(^|_)(propensity|probability|predicted|prediction|pctr|pcvr)(_|$)")
_QUANTITY = re.compile(r"price|floor|count|frequency|recency|seconds|minutes|days|(^|_)(age|num|n)(_|$)")
_LABEL_SPELLINGS = pa.array(["0", "1", "-1", "0.0", "1.0", "-1.0", "true", "false"])
_ROW_ID_SHARE = 0.95
_FEW_NUMBERS = 12


class Guess(NamedTuple):
    kind: Literal["category", "number", "list", "left out"]
    detail: str = ""
    """A list's separator, or why the column is left out."""


def guess_label(sample: pa.Table) -> str | None:
    """By its name, or else the only column of nothing but zeros and ones."""
    by_name: dict[str, str] = {_words(name).removeprefix("is_"): name for name in sample.column_names}
    if named := [by_name[name] for name in _LABEL_NAMES if name in by_name]:
        return named[0]
    binary = [
        name
        for name, values in zip(sample.column_names, sample.columns, strict=True)
        if pc.all(pc.is_in(pc.utf8_lower(values), _LABEL_SPELLINGS)).as_py() and len(pc.unique(values)) == 2
    ]
    return binary[0] if len(binary) == 1 else None


def guess_time(parseable: Iterable[str]) -> str | None:
    """Of the columns that read as times, the first with a name to match: ids can pass for epoch seconds."""
    ranked = sorted(
        parseable, key=lambda name: (not re.search(r"time|(^|_)(ts|at)$", _words(name)), "date" not in _words(name))
    )
    return next(iter(ranked), None)


def guess_column(name: str, values: pa.Array, labels: np.ndarray, is_list: bool) -> Guess:
    values = pc.if_else(pc.is_in(values, pa.array(["", *MISSING_SPELLINGS])), None, values)
    present, words = values.drop_null(), _words(name)
    distinct, numbers = len(pc.unique(present)), _numbers(present)
    fractions = numbers is not None and bool(np.any(numbers != np.floor(numbers)))
    quantity = numbers is not None and distinct > _FEW_NUMBERS and (fractions or bool(_QUANTITY.search(words)))
    separator = "," if is_list else None if quantity else _separator(present)

    if len(pc.unique(values)) == 1:
        return Guess("left out", "it has one value throughout")
    table, positives = Table.of_rows(hash_column(values, hash_key(name)), labels), int(labels.sum())
    if (share := share_explained(Input(name, "category"), table, positives, len(labels) - positives)) >= LEAKS_FROM:
        return Guess("left out", f"it gives the label away: it explains {share:.0%} of it")
    if _AFTER_THE_AUCTION.search(words):
        return Guess("left out", "by its name, it is known only after the auction")
    if _MODEL_OUTPUT.search(words):
        return Guess("left out", "by its name, it is another model's output")
    if separator:
        return Guess("list", separator)
    if distinct > _ROW_ID_SHARE * len(present) and not (quantity and fractions):
        return Guess("left out", "it is a row id: nearly every value is different")
    return Guess("number" if quantity else "category")


def _words(name: str) -> str:
    return re.sub(r"\W+|(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _numbers(values: pa.Array) -> np.ndarray | None:
    try:
        return np.asarray(values.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def _separator(values: pa.Array) -> str | None:
    """A list's items are short and recur more than its whole values do, unlike the pieces of a user agent."""
    for separator in ",|;":
        items = pc.list_flatten(pc.split_pattern(values, separator))
        plain = len(items) and not pc.any(pc.match_substring(items, " ")).as_py()
        if plain and len(items) > 1.1 * len(values) and len(pc.unique(items)) < len(pc.unique(values)):
            return separator
    return None
