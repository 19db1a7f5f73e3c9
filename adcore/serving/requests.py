"""Turning requests from Python values into hashes, with one call to compiled code.

A request becomes one string of fields, one for each factor. A number or a time is already its level there, and a list
is its length and then its items.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import zip_longest
from operator import itemgetter
from typing import Any, cast

import numpy as np
from numpy import uint64

from adcore.compiled import Integers, inlined
from adcore.errors import InputError, did_you_mean
from adcore.features import values
from adcore.features.factors import Factor
from adcore.features.hashing import hash_key, hash_value
from adcore.features.inputs import VALUE_ERRORS, Input, Inputs, input_errors
from adcore.features.levels import sort_and_deduplicate
from adcore.limits import MAX_VALUE_BYTES
from adcore.serving.nested_fields import flatten_request

Request = Mapping[str, Any]

_NEVER_IN_UTF8 = 0xFF
_ZERO = ord("0")


class RequestReader:
    """Turns requests into the joined fields that `hash_request` takes, for some of a model's factors."""

    def __init__(self, inputs: Inputs, factors: Iterable[Factor], required: Sequence[str]) -> None:
        """Prepare to read these factors. `required` has their inputs, and any others that a request must have."""
        self.factors = sorted(factors, key=lambda factor: (factor.input.kind != "category", factor.input.encoded_name))
        self._required, self._dotted = required, [name for name in required if "." in name]
        self._inputs = inputs
        self.names = tuple(factor.name for factor in self.factors)
        self._rules = {f.input.name: (inputs.missing_in(f.input), inputs.respelling(f.input)) for f in self.factors}
        self._categories = [factor.input.name for factor in self.factors if factor.input.kind == "category"]
        self._other_factors: dict[Input, list[Factor]] = {}
        for factor in self.factors[len(self._categories) :]:
            self._other_factors.setdefault(factor.input, []).append(factor)
        self._respell = [inputs.respelling(factor.input) for factor in self.factors[: len(self._categories)]]
        self._get_categories = _tuple_getter(self._categories)
        self._get_rest = _tuple_getter([name for name in required if name not in self._categories])

        keys = [hash_key(f.name, inputs.missing if f.input.kind in ("category", "list") else ()) for f in self.factors]
        self.keys = np.zeros((len(keys), 2 + max(map(len, keys), default=0)), np.uint32)
        """For each factor: whether it is a list, the length of its hash key, and the key."""
        for row, factor, key in zip(self.keys, self.factors, keys, strict=True):
            row[: 2 + len(key)] = factor.input.kind == "list", len(key), *key
        self.has_lists = any(column.kind == "list" for column in inputs.columns) or None
        """True or None, for the whole model. numba compiles no code for lists when it is given None."""

    def fields(self, request: Request) -> Sequence[Any]:
        """Return a request's fields, in the order of `factors`. Raise InputError if a required input is absent."""
        try:
            self._get_rest(request)
            fields = self._get_categories(request)
        except (LookupError, TypeError):
            request = flatten_request(checked_request(request), self._dotted)
            if not all(name in request for name in self._required):
                raise absent_input(self._required, request) from None
            fields = self._get_categories(request)
        if not self._other_factors:
            return fields
        fields = list(fields)
        for column, factors in self._other_factors.items():
            try:
                fields += self._level_fields(column, factors, request[column.name])
            except VALUE_ERRORS:
                with input_errors(column.name):
                    raise
        return fields

    def join_fields(self, fields: Sequence[Any], rows: Sequence[Sequence[Any]]) -> tuple[bytes, int]:
        """Join fields into UTF-8 bytes the quick way, and return those with the separator byte, which is NUL.

        The separator is -1 if the fields need `encode_checked` instead. `rows` has the same fields, request by request.
        """
        try:
            try:
                data = "\0".join(fields).encode()
            except TypeError:
                data = "\0".join(self._texts(rows)).encode()
        except VALUE_ERRORS:
            return b"", -1
        return (data, 0) if data.count(0) == len(fields) - 1 and len(data) <= MAX_VALUE_BYTES else (b"", -1)

    def encoded(self, requests: Sequence[Request]) -> tuple[bytes, int]:
        """Return the requests' fields joined as UTF-8, and the byte that separates them."""
        rows = [self.fields(request) for request in requests]
        data, separator = self.join_fields([field for row in rows for field in row], rows)
        return (data, separator) if separator >= 0 else self.encode_checked(requests, rows)

    def encode_checked(self, requests: Sequence[Request], rows: Sequence[Sequence[Any]]) -> tuple[bytes, int]:
        """Join fields the slow way, checking each, and return the bytes with their separator.

        This is for fields that are long, contain a NUL or are faulty. A faulty field raises an InputError that names
        its input.
        """
        try:
            return bytes([_NEVER_IN_UTF8]).join(map(_checked_utf8, self._texts(rows))), _NEVER_IN_UTF8
        except VALUE_ERRORS:
            for request in (flatten_request(request, self._dotted) for request in requests):
                for factor in self.factors:
                    value, column = request[factor.input.name], factor.input
                    with input_errors(column.name):
                        for text in (
                            [value] if column.kind == "category" else self._level_fields(column, [factor], value)
                        ):
                            _checked_utf8(text)
            raise

    def _texts(self, rows: Sequence[Sequence[Any]]) -> list[str]:
        """Return all the rows' fields as one list of texts. Only categories, which come first, can need converting."""
        as_text, respell = values.as_text, self._respell
        return [
            value if type(value) is str else as_text(value, rules)
            for row in rows
            for value, rules in zip_longest(row, respell, fillvalue=values.IN_TRAINING)
        ]

    def _level_fields(self, column: Input, factors: list[Factor], value: object) -> list[str]:
        """Return the fields for one value: a list's length and items, or a number's or time's level in each factor."""
        missing, respell = self._rules[column.name]
        if column.kind == "list":
            items = values.as_items(value, column.separator, missing, respell)
            return [str(len(items)), *items]
        if column.kind == "number":
            number = values.as_number(value, missing)
            return [str(bisect_right(factor.edges, number)) if number == number else "" for factor in factors]
        time = self._inputs.local_time(value)
        return [str(time.hour if f.part == "hour_of_day" else time.weekday()) if time else "" for f in factors]


def checked_request(given: Any) -> Request:
    """Return a request as it is, or raise InputError if it has no values by name."""
    if not hasattr(given, "keys"):
        raise InputError(f"expected a dict of inputs, not a {type(given).__name__}")
    return cast(Request, given)


def absent_input(required: Iterable[str], given: Iterable[object]) -> InputError:
    """Return the error for a request that lacks required inputs, with a hint if one looks misspelt."""
    given = [str(name) for name in given]
    absent = [name for name in required if name not in given]
    hint = did_you_mean(absent[0], set(given) - set(required)).replace("did you mean", "misspelt as")
    return InputError(f"absent input {', '.join(map(repr, absent))}{hint}; send None for a missing value")


def _tuple_getter(names: Sequence[str]) -> Callable[[Request], Sequence[Any]]:
    """Return a function that gives a request's values for these names, always as a sequence."""
    # With one name, itemgetter returns the value itself.
    return itemgetter(*names) if len(names) > 1 else lambda request: [request[name] for name in names]


def _checked_utf8(value: object) -> bytes:
    """Return a value's text as UTF-8, or raise ValueError if it is too long."""
    encoded = values.as_text(value).encode()
    values.check_value_length(len(encoded))
    return encoded


@inlined
def hash_request(
    data: bytes,
    position: int,
    separator: int,
    keys: Integers,
    has_lists: bool | None,
    hashes: Integers,
    starts: Integers,
    cell: int,
) -> int:
    """Hash the request whose fields begin at data[position], and return where the next one's begin.

    Factor f gets hashes[starts[cell + f]:starts[cell + f + 1]]. The caller has set starts[cell].
    """
    for factor in range(len(keys)):
        key, first = keys[factor, 2 : 2 + keys[factor, 1]], starts[cell + factor]
        last = first + 1
        if has_lists is not None and keys[factor, 0]:
            items = 0
            while position < len(data) and data[uint64(position)] != separator:
                items = 10 * items + data[uint64(position)] - _ZERO
                position += 1
            last, position = first + items, position + 1
        for at in range(first, last):
            end = position
            while end < len(data) and data[uint64(end)] != separator:
                end += 1
            hashes[uint64(at)] = hash_value(data, position, end, key)
            position = end + 1
        if has_lists is not None and keys[factor, 0]:
            last = sort_and_deduplicate(hashes, first, last, first, key[1])
        starts[cell + factor + 1] = last
    return position
