"""Requests, from Python values to hashes, in one call to compiled code.

A request becomes one string of fields, one for each factor. A number or a time is already its level there,
and a list is its length and then its items.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import zip_longest
from operator import itemgetter
from typing import Any

import numpy as np
from numpy import uint64

from adcore.compiled import Integers, inlined, kernel
from adcore.errors import InputError, did_you_mean
from adcore.features import values
from adcore.features.factors import Factor
from adcore.features.hashing import hash_key, hash_value
from adcore.features.inputs import Input, Inputs, input_errors
from adcore.features.levels import sort_and_deduplicate
from adcore.limits import MAX_VALUE_BYTES
from adcore.serving.nested_fields import flatten_request

Request = Mapping[str, Any]

_NEVER_IN_UTF8 = 0xFF


class RequestReader:
    def __init__(self, inputs: Inputs, factors: Iterable[Factor], required: Sequence[str]) -> None:
        """`required` has the factors' inputs, and any others that a request must hold."""
        self.factors = sorted(factors, key=lambda factor: (factor.input.kind != "category", factor.input.encoded_name))
        self._required, self._dotted = required, [name for name in required if "." in name]
        self._inputs = inputs
        self._rules = {f.input.name: (inputs.missing_in(f.input), inputs.respelling(f.input)) for f in self.factors}
        self._categories = [factor.input.name for factor in self.factors if factor.input.kind == "category"]
        self._others: dict[Input, list[Factor]] = {}
        for factor in self.factors[len(self._categories) :]:
            self._others.setdefault(factor.input, []).append(factor)
        self._respell = [inputs.respelling(factor.input) for factor in self.factors[: len(self._categories)]]
        self._get_categories = _getter(self._categories)
        self._get_rest = _getter([name for name in required if name not in self._categories])

        keys = [hash_key(f.name, inputs.missing if f.input.kind in ("category", "list") else ()) for f in self.factors]
        self.keys = np.zeros((len(keys), 2 + max(map(len, keys), default=0)), np.uint32)
        """For each factor: whether it is a list, the length of its hash key, and the key."""
        for row, factor, key in zip(self.keys, self.factors, keys, strict=True):
            row[: 2 + len(key)] = factor.input.kind == "list", len(key), *key

    def fields(self, request: Request) -> Sequence[Any]:
        try:
            self._get_rest(request)
            fields = self._get_categories(request)
        except KeyError:
            request = flatten_request(request, self._dotted)
            if not all(name in request for name in self._required):
                raise absent_input(self._required, request) from None
            fields = self._get_categories(request)
        if not self._others:
            return fields
        fields = list(fields)
        for column, factors in self._others.items():
            try:
                fields += self._levels(column, factors, request[column.name])
            except ValueError:
                with input_errors(column.name):
                    raise
        return fields

    def join_fields(self, fields: Sequence[Any], rows: Sequence[Sequence[Any]]) -> tuple[bytes, int]:
        """The fields of one or more requests as UTF-8, and the byte that ends each but the last.

        `rows` has the same fields, request by request.
        """
        try:
            try:
                data = "\0".join(fields).encode()
            except TypeError:
                data = "\0".join(self._texts(rows)).encode()
        except ValueError:
            return b"", -1
        return (data, 0) if data.count(0) == len(fields) - 1 and len(data) <= MAX_VALUE_BYTES else (b"", -1)

    def encoded(self, requests: Sequence[Request]) -> tuple[bytes, int]:
        rows = [self.fields(request) for request in requests]
        data, separator = self.join_fields([field for row in rows for field in row], rows)
        return (data, separator) if separator >= 0 else self.encode_checked(requests, rows)

    def encode_checked(self, requests: Sequence[Request], rows: Sequence[Sequence[Any]]) -> tuple[bytes, int]:
        """For fields that are long, hold a NUL, or are faulty."""
        try:
            return bytes([_NEVER_IN_UTF8]).join(map(_checked, self._texts(rows))), _NEVER_IN_UTF8
        except ValueError:
            for request in (flatten_request(request, self._dotted) for request in requests):
                for factor in self.factors:
                    value, column = request[factor.input.name], factor.input
                    with input_errors(column.name):
                        for text in [value] if column.kind == "category" else self._levels(column, [factor], value):
                            _checked(text)
            raise

    def _texts(self, rows: Sequence[Sequence[Any]]) -> list[str]:
        """Only categories, which come first, can be other than text."""
        as_text, respell = values.as_text, self._respell
        return [
            v if type(v) is str else as_text(v, how)
            for row in rows
            for v, how in zip_longest(row, respell, fillvalue=values.IN_TRAINING)
        ]

    def _levels(self, column: Input, factors: list[Factor], value: object) -> list[str]:
        missing, respell = self._rules[column.name]
        if column.kind == "list":
            items = values.as_items(value, column.separator, missing, respell)
            return [str(len(items)), *items]
        if column.kind == "number":
            number = values.as_number(value, missing)
            return [str(bisect_right(factor.edges, number)) if number == number else "" for factor in factors]
        time = self._inputs.local_time(value)
        return [str(time.hour if f.part == "hour_of_day" else time.weekday()) if time else "" for f in factors]


def absent_input(required: Iterable[str], given: Iterable[object]) -> InputError:
    given = [str(name) for name in given]
    absent = [name for name in required if name not in given]
    hint = did_you_mean(absent[0], set(given) - set(required)).replace("did you mean", "misspelt as")
    return InputError(f"absent input {', '.join(map(repr, absent))}{hint}; send None for a missing value")


def _getter(names: Sequence[str]) -> Callable[[Request], Sequence[Any]]:
    # With one name, itemgetter returns the value itself.
    return itemgetter(*names) if len(names) > 1 else lambda request: [request[name] for name in names]


def _checked(value: object) -> bytes:
    encoded = values.as_text(value).encode()
    values.check_value_length(len(encoded))
    return encoded


@inlined
def _field_end(data: bytes, start: int, separator: int) -> int:
    while start < len(data) and data[uint64(start)] != separator:
        start += 1
    return start


@kernel
def hash_requests(data: bytes, separator: int, count: int, keys: Integers) -> tuple[Integers, Integers]:
    """Request r has hashes[starts[i]:starts[i + 1]] for factor f, where i = r · factors + f."""
    starts = np.zeros(count * len(keys) + 1, np.int64)
    hashes = np.empty(len(starts) + len(data), np.uint32)
    position = cell = 0
    for _ in range(count):
        for factor in range(len(keys)):
            key, items = keys[factor, 2 : 2 + keys[factor, 1]], 1
            if keys[factor, 0]:
                items, end = 0, _field_end(data, position, separator)
                for digit in range(position, end):
                    items = 10 * items + data[digit] - ord("0")
                position = end + 1
            first = starts[cell]
            for item in range(items):
                end = _field_end(data, position, separator)
                hashes[first + item] = hash_value(data, position, end, key)
                position = end + 1
            cell += 1
            starts[cell] = (
                sort_and_deduplicate(hashes, first, first + items, first, key[1]) if keys[factor, 0] else first + 1
            )
    return hashes[: starts[cell]], starts
