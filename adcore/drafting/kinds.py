"""Guessing from its values whether a column is a category, a number or a list, and which texts mean "no value"."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from adcore.drafting import names
from adcore.drafting.sample import Sample
from adcore.errors import ConfigError
from adcore.features.inputs import Input
from adcore.logs.columns import is_list, is_scalar

MISSING_ANYWHERE = ("null", "NULL", "\\N", "None", "nan", "NaN", "<NA>")
"""The texts that mean "no value" in any column."""
_MISSING_AMONG_NUMBERS = re.compile(
    r"(?i)\s*(#?n[/.]?a\.?|n\.?d\.?|nan|null|none|nil|unknown|undefined|missing|-+|[?.\u2013\u2014])\s*"
)
"""The texts that mean "no value" in a column whose other values are all numbers."""

_NUMBER = r"^\s*[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:inf(inity)?))\s*$"
_COMMA_NUMBER = r"^\s*[-+]?(\d+|[1-9]\d?\d?([.'\pZ]\d{3})+)(,\d+)?([eE][-+]?\d+)?\s*$"
_THOUSANDS = r"^\s*[-+]?[1-9]\d?\d?,\d{3}\s*$"
_BRACKETED = r"^\s*\[.*\]\s*$"
_FORMATTED_NUMBER = (
    r"^\s*[-+(−]?(\p{Sc}|[A-Z]{3} )?\pZ?[-+]?(\d{1,3}([,.'\x{2019}\pZ]\d{3})+|\d+)([.,]\d+)?"
    r"\pZ?(\p{Sc}|%|[A-Z]{3})?[-)]?\s*$"
)
"""A number that may have a currency, a percent sign, separators of thousands, or an accountant's minus."""
_YES_OR_NO = [{"0", "1"}, {"0.0", "1.0"}, {"-1", "1"}, {"false", "true"}, {"f", "t"}, {"no", "yes"}, {"n", "y"}]
_MAX_CATEGORICAL_NUMBERS = 12
"""A numeric column with at most this many values is a category. Higher loses their order; lower buckets mere codes."""
_MAJORITY_SHARE = 0.8
"""The share of a column's values that counts as most. Higher is thrown by stray values; lower, by chance matches."""


class UnusableColumnError(Exception):
    """Raised with the reason why a column can't be a feature."""


@dataclass(frozen=True)
class Column:
    """One sampled column as text, with its missing values recognised."""

    name: str
    values: pa.Array
    """Each row's text, or null for no value."""
    missing: frozenset[str]
    """The texts that stood for no value."""
    rare_words: frozenset[str]
    """The texts that aren't numbers or missing values, found by reading the whole files of a numeric column."""

    @classmethod
    def of(cls, sample: Sample, name: str, missing: Collection[str]) -> "Column":
        """Return a sample's column, with null for blanks, the `missing` texts and the usual spellings of no value."""
        values, rare = sample.values(name), sample.rare_words.get(name, set())
        distinct = pc.unique(values).drop_null()
        is_number = pc.or_(
            pc.match_substring_regex(distinct, _NUMBER), pc.match_substring_regex(distinct, _COMMA_NUMBER)
        )
        words = {*distinct.filter(pc.invert(is_number)).to_pylist(), *rare}
        absent = words & set(MISSING_ANYWHERE) | set(missing)
        if pc.any(is_number).as_py() and all(
            word in absent or _MISSING_AMONG_NUMBERS.fullmatch(word) for word in words
        ):
            absent |= words
        blank = pc.or_(pc.is_in(values, pa.array(absent, pa.string())), pc.utf8_is_space(values))
        return cls(name, pc.if_else(blank, None, values), frozenset(absent), frozenset(rare - absent))

    @cached_property
    def present(self) -> pa.Array:
        """Return the values that aren't null."""
        return self.values.drop_null()

    @cached_property
    def distinct(self) -> pa.Array:
        """Return the distinct values that aren't null."""
        return pc.unique(self.present)

    @cached_property
    def is_yes_or_no(self) -> bool:
        """Return whether the values all come from one pair such as 0/1, true/false or yes/no."""
        spellings = {text.strip().lower() for text in self.distinct[:7].to_pylist()}
        return any(spellings <= pair for pair in _YES_OR_NO)

    def share_matching(self, pattern: str) -> float:
        """Return the share of the distinct values that contain a match of a regular expression."""
        return pc.mean(pc.match_substring_regex(self.distinct, pattern)).as_py() or 0.0

    def has_decimal_comma(self) -> bool | None:
        """Return whether the column has numbers with a decimal comma, or None if that is ambiguous.

        `1,2` could also be a list, and `1,234` a thousand.
        """
        with_comma = self.present.filter(pc.match_substring(self.present, ","))
        are_numbers = pc.all(pc.match_substring_regex(with_comma, _COMMA_NUMBER)).as_py()
        if not are_numbers or self.share_matching(_COMMA_NUMBER) < _MAJORITY_SHARE or names.is_list(self.name):
            return False
        if pc.all(pc.match_substring_regex(with_comma, _THOUSANDS)).as_py():
            return None
        pairs = pc.split_pattern(with_comma, ",")
        left, right = (pc.list_element(pairs, side) for side in (0, 1))
        is_padded = [pc.any(pc.match_substring_regex(side, r"^0\d")).as_py() for side in (left, right)]
        if names.is_quantity(self.name) or is_padded == [False, True]:
            return True
        # A list's items come first as well as second, and none comes twice.
        firsts = pc.unique(pc.list_element(pc.split_pattern(self.distinct, ","), 0))
        is_like_a_set = (
            pc.mean(pc.is_in(right, firsts)).as_py() > _MAJORITY_SHARE and not pc.any(pc.equal(left, right)).as_py()
        )
        return False if is_like_a_set else None

    def numbers(self) -> np.ndarray:
        """Return the values of a column of numbers, with NaN for none."""
        texts = pc.utf8_trim_whitespace(self.values)
        return np.asarray(texts.cast(pa.float64()).to_numpy(zero_copy_only=False))


def find_decimal(columns: Collection[Column], location: str) -> str | None:
    """Return "," if these columns' numbers have a decimal comma, and otherwise None. Raise if that is ambiguous."""
    verdicts = {column.name: column.has_decimal_comma() for column in columns}
    if any(verdicts.values()):
        return ","
    has_points = any(column.share_matching(_NUMBER) == 1 and column.share_matching(r"\.\d*[1-9]") for column in columns)
    for column in columns:
        if verdicts[column.name] is None and not has_points:
            example = pc.min(column.distinct.filter(pc.match_substring(column.distinct, ","))).as_py()
            raise ConfigError(
                f"{location}: {column.name}: {example!r} is ambiguous; pass --decimal , if it is "
                f"{example.replace(',', '.')}, or --decimal . if the comma separates items or thousands"
            )
    return None


def comma_lists(columns: Collection[Column]) -> dict[str, str]:
    """Return the separator "," by name for each column whose commas separate items and aren't decimal marks."""
    lists = [
        c
        for c in columns
        if c.has_decimal_comma() is False and _list_separator(c.present, names.is_list(c.name)) == ","
    ]
    return {column.name: "," for column in lists}


def find_kind(column: Column, sql_type: str) -> Input:
    """Return the input (category, number or list) that a column should be, or raise `UnusableColumnError`."""
    name = column.name
    if is_list(sql_type):
        return Input(name, "list", ",")
    if not is_scalar(sql_type) or column.share_matching(r'^\s*(\[\s*)?\{\s*["\'].*[]}]\s*$|^\s*\[\s*\[') > 0.5:
        raise UnusableColumnError(
            "it holds maps, objects or lists of lists; take single values out of it with logs.sql"
        )
    if column.share_matching(_BRACKETED) > _MAJORITY_SHARE:
        is_plain = not column.share_matching(r"[,'\"]")
        return Input(name, "list", next((s for s in "|;" if is_plain and column.share_matching(re.escape(s))), ","))
    is_many = len(column.distinct) > _MAX_CATEGORICAL_NUMBERS and not names.is_id(name)
    is_measurement = is_many and (names.is_quantity(name) or column.share_matching(r"^[^.]*\.\d*[1-9][^.]*$") > 0.1)
    if column.share_matching(_NUMBER) == 1:
        return _numeric_input(column) if is_measurement else Input(name, "category")
    is_formatted = column.share_matching(_FORMATTED_NUMBER) > _MAJORITY_SHARE and not names.is_list(name)
    is_amount = is_many and is_formatted and (is_measurement or column.share_matching(r"[\p{Sc}%]") > 0.5)
    if is_amount or column.has_decimal_comma():  # the reader has respelt the decimal commas that it can
        odd = column.distinct.filter(pc.invert(pc.match_substring_regex(column.distinct, _NUMBER)))
        raise _not_all_numbers(pc.min(odd).as_py())
    separator = _list_separator(column.present, names.is_list(name))
    return Input(name, "list", separator) if separator else Input(name, "category")


def _numeric_input(column: Column) -> Input:
    """Return a column as a numeric input, or raise `UnusableColumnError` if its files have a word among the numbers."""
    if column.rare_words:
        raise _not_all_numbers(min(column.rare_words))
    return Input(column.name, "number")


def _not_all_numbers(example: str) -> UnusableColumnError:
    """Return the error for a column that looks numeric but has this value, which isn't a number."""
    return UnusableColumnError(f"it looks numeric, but {example[:40]!r} is not a number; see logs.sql and logs.missing")


def _list_separator(values: pa.Array, named_like_list: bool) -> str | None:
    """Return the separator between a list's items, or None if the values don't look like lists.

    A list's items are short and recur more than its whole values do, unlike the fragments of a user agent. A column
    that is named like a list needn't show that.
    """
    for separator in (", ", ",", "|", ";"):
        items = pc.list_flatten(pc.split_pattern(values, separator))
        distinct = pc.unique(items)
        if len(items) == len(values) or pc.any(pc.match_substring_regex(distinct, r"[][()]|^ ")).as_py():
            continue
        is_plain = not pc.any(pc.match_substring(distinct, " ")).as_py()
        if named_like_list or (is_plain and len(items) > 1.1 * len(values) and len(distinct) < len(pc.unique(values))):
            return separator
    return None
