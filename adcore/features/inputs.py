"""A model's input columns, and their encoding: hashes for text and lists, raw numbers and times.

Shards hold encoded columns and the batch scorer makes them, both through `Inputs.encode`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from adcore.arrow import HAS_ARROW, pa, pc
from adcore.compiled import Floats, Integers
from adcore.errors import InputError
from adcore.features import values
from adcore.features.hashing import hash_key, hash_values
from adcore.features.levels import deduplicate_lists
from adcore.features.lists import PRINTED_START
from adcore.limits import MAX_VALUE_BYTES

VALUE_ERRORS = (ValueError, TypeError, ArithmeticError, *([pa.ArrowException] if HAS_ARROW else []))
"""What reading an unsupported value can raise."""


@dataclass(frozen=True)
class Input:
    """A log column that a model reads, and the kind of value that it is read as."""

    name: str
    kind: Literal["category", "number", "list", "time"]
    separator: str = ""

    @property
    def encoded_name(self) -> str:
        """The name of the input's encoded column. It has the kind, since two models may read a column differently."""
        return f"{self.kind}{self.separator}:{self.name}"


@dataclass(frozen=True)
class Inputs:
    """A model's inputs, with the settings that say how to read and encode their values."""

    columns: tuple[Input, ...]
    missing: tuple[str, ...] = ()
    """The texts that mean "no value"."""
    timezone: str = "UTC"
    time_format: str | None = None
    respell: tuple[tuple[str, values.Respell], ...] | None = None
    """A published model's respellings, by input name. None when reading logs."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(column.name for column in self.columns))

    def including(self, others: Iterable[Input]) -> Inputs:
        """Return a copy with further inputs. They are sorted, so the order in which they are listed changes nothing."""
        return replace(self, columns=tuple(sorted({*self.columns, *others}, key=lambda column: column.encoded_name)))

    def respelling(self, column: Input) -> values.Respell:
        """Return the rules by which an input's floats, decimals and printed lists are normalised before hashing."""
        if self.respell is None:
            return frozenset({"float32"}) if column.kind == "number" else values.IN_TRAINING
        return dict(self.respell)[column.name]

    def missing_in(self, column: Input) -> tuple[str, ...]:
        """Return the texts that mean "no value" in one input."""
        narrow = column.kind == "number" and "float32" in self.respelling(column)
        return values.with_float32(self.missing) if narrow else self.missing

    def reader(self, column: Input) -> Callable[[Any], Any]:
        """Return a function that converts one Python value of an input to its text, items, number or time."""
        missing, respell = self.missing_in(column), self.respelling(column)
        match column.kind:
            case "category":
                return lambda value: values.as_text(value, respell)
            case "list":
                return lambda value: values.as_items(value, column.separator, missing, respell)
            case "number":
                return lambda value: values.as_number(value, missing)
            case "time":
                return self.local_time

    def encode(self, column: Input, array: pa.Array) -> pa.Array:
        """Encode an input's raw column as hashes, lists of hashes, floats or UTC times, according to its kind."""
        with input_errors(column.name):
            if pa.types.is_dictionary(array.type):
                return _map_dictionary(array, lambda distinct: self.encode(column, distinct))
            match column.kind:
                case "category":
                    return pa.array(
                        hash_column(text_column(array, self.respelling(column)), hash_key(column.name, self.missing))
                    )
                case "list":
                    return self._hash_lists(column, array)
                case "number":
                    return pa.array(_number_column(array, self.missing_in(column)))
                case "time":
                    return self._time_column(array)

    def local_time(self, value: object) -> Any:
        """Parse a value as a datetime in the model's time zone, or return None if the value is missing."""
        return values.as_time(value, self.timezone, self.time_format, self.missing)

    def _hash_lists(self, column: Input, array: pa.Array) -> pa.Array:
        """Return each row's distinct item hashes, sorted, for a column of lists or of texts that spell lists."""
        key, respell = hash_key(column.name, self.missing), self.respelling(column)
        if not pa.types.is_nested(array.type):
            array = text_column(array, respell)
            if pc.any(pc.match_substring_regex(array, PRINTED_START)).as_py():
                array = _map_values(array, self.reader(column), pa.large_list(pa.large_string()))
            else:
                array = pc.split_pattern(array, column.separator)
        lengths = pc.list_value_length(array).fill_null(0).to_numpy()
        values.check_list_length(int(lengths.max(initial=0)))
        bounds = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        hashes, starts = deduplicate_lists(
            hash_column(text_column(pc.list_flatten(array), respell), key), bounds, key[1]
        )
        return pa.LargeListArray.from_arrays(starts, hashes)

    def _time_column(self, array: pa.Array) -> pa.Array:
        """Convert a column to UTC timestamps. A time without an offset is taken to be in the model's time zone."""
        instants = pa.timestamp("us", "UTC")
        if pa.types.is_timestamp(array.type):
            if not array.type.tz:
                array = pc.assume_timezone(array, self.timezone, ambiguous="earliest", nonexistent="latest")
            return array.cast(instants, safe=False)
        return _map_values(array, self.local_time, instants)


@contextmanager
def input_errors(input_name: str) -> Iterator[None]:
    """Re-raise any of `VALUE_ERRORS` from the body as an InputError that names the input."""
    try:
        yield
    except InputError:
        raise
    except VALUE_ERRORS as error:
        raise InputError(f"input {input_name!r}: {error}") from None


def first_failure(work: Callable[[pa.RecordBatch], object], batch: pa.RecordBatch) -> tuple[int, InputError]:
    """Return the index of the first row on which `work` raises InputError, and that error, by bisection.

    `work` must be known to fail on the batch.
    """
    good, bad = 0, len(batch) + 1
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            work(batch.take(np.arange(good, middle)))
            good = middle
        except InputError as error:
            bad, cause = middle, error
    return good, cause


def hash_column(array: pa.Array, key: Integers) -> Integers:
    """Return the hash of each value in a column, under a factor's `hash_key`. A null hashes as "no value"."""
    array = text_column(array)
    if not len(array):
        return np.empty(0, np.uint32)
    _, bounds, data = array.buffers()
    bounds = np.frombuffer(bounds, np.int32 if array.type == pa.string() else np.int64)
    bounds = bounds[array.offset : array.offset + len(array) + 1].astype(np.int64)
    if bounds[-1] - bounds[0] > MAX_VALUE_BYTES:
        values.check_value_length(int(np.diff(bounds).max()))
    hashes = hash_values(np.frombuffer(memoryview(data or b"").toreadonly(), np.uint8), bounds, key)
    if array.null_count:
        hashes[array.is_null().to_numpy(zero_copy_only=False)] = key[1]
    return hashes


def text_column(array: pa.Array, respell: values.Respell = values.IN_TRAINING) -> pa.Array:
    """Convert a column of single values to the strings that are hashed. A nested column raises ValueError."""
    if array.type in (pa.string(), pa.large_string()):
        return array
    if pa.types.is_nested(array.type):
        raise ValueError(f"{array.type} is not a single value; a list belongs under features.lists")
    if pa.types.is_dictionary(array.type):
        return text_column(array.dictionary_decode(), respell)
    if pa.types.is_integer(array.type) or array.type in (pa.string_view(), pa.null()):
        return array.cast(pa.large_string())
    return _map_values(array, lambda value: values.as_text(value, respell), pa.large_string())


def _number_column(array: pa.Array, missing: tuple[str, ...]) -> Floats:
    """Convert a column to floats, with NaN for a missing value."""
    try:
        # Arrow's own cast of a decimal can miss the nearest float.
        numbers = (array.cast(pa.string()) if pa.types.is_decimal(array.type) else array).cast(pa.float64(), safe=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        numbers = _map_values(array, lambda value: values.as_number(value, missing), pa.float64())
    numbers = numbers.to_numpy(zero_copy_only=False)
    return np.where(np.isin(numbers, values.missing_numbers(missing)), np.nan, numbers)


def _map_values(array: pa.Array, convert: Callable[[Any], Any], result_type: pa.DataType) -> pa.Array:
    """Apply a Python function to a column's values, calling it once for each distinct value where possible."""

    def convert_all(distinct: pa.Array) -> pa.Array:
        # NumPy keeps a float's width, which decides both its digits and where they run out.
        floating = pa.types.is_floating(distinct.type)
        scalars = distinct.to_numpy(zero_copy_only=False) if floating else distinct.to_pylist()
        return pa.array([convert(scalar) for scalar in scalars], result_type)

    if isinstance(array, pa.ExtensionArray):  # such as UUIDs, which Arrow can't encode
        return convert_all(array)
    return _map_dictionary(array.dictionary_encode(), convert_all)


def _map_dictionary(array: pa.DictionaryArray, convert: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Apply a column function to a dictionary array, by converting its dictionary and expanding that to the rows."""
    dictionary, indices = array.dictionary, array.indices
    if len(dictionary) > len(indices):  # a few rows of a large table
        return convert(array.dictionary_decode())
    if indices.null_count:
        indices = indices.cast(pa.int64()).fill_null(len(dictionary))
        dictionary = pa.concat_arrays([dictionary, pa.nulls(1, dictionary.type)])
    return convert(dictionary).take(indices)
