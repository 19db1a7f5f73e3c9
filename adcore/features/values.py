"""Reading one Python value as text, as a number, as a list or as a time.

A respelling is a rule that gives a float, a decimal or a printed list the text that it had in training.
"""

import math
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import cache
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np

from adcore.features.lists import printed_items
from adcore.limits import MAX_LIST_ITEMS, MAX_VALUE_BYTES

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
YEARS = range(1990, 2100)
"""The plausible years. A time outside them was misread: a compact date taken for epoch seconds, say."""

Respell = frozenset[str]
"""The respellings of docs/format.md that apply to an input. A model from release 0.1.0 has none."""
IN_TRAINING: Respell = frozenset({"decimal", "brackets"})
"""The respellings with which logs are read."""

_NOT_LISTS = (str, bytes, bytearray, memoryview, Mapping)
_EXACT_BITS = {2: 11, 4: 24, 8: 53}
"""The bits of a whole number that a float holds exactly, by the float's size in bytes."""
_REAL_NUMBERS = (float, int, np.floating, np.integer, np.bool_)
_SPACED_OFFSET = re.compile(r" (?:UTC|Z|([-+]\d\d(?::?\d\d)?))$")
_DECIMAL_COMMA = re.compile(r"\s*[-+]?[\d.]*,\d+\s*")


def as_text(value: object, respell: Respell = IN_TRAINING) -> str:
    """Return the text under which a single value is hashed. Empty text is "no value"."""
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, int | np.integer) and not isinstance(value, np.timedelta64):
        return str(int(value))
    if isinstance(value, float | np.float32 | np.float16):
        return _float_text(value, respell)
    if isinstance(value, bytes):
        return value.decode()
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas, which bidders needn't have
        return ""
    if isinstance(value, Decimal):
        return _decimal_text(value) if "decimal" in respell else format(value, "f")
    if isinstance(value, date | UUID):
        return str(value)
    cause = "a single value" if isinstance(value, Collection) else "a supported type of value"
    raise ValueError(f"a {type(value).__name__} is not {cause}")


def _float_text(value: float | np.floating[Any], respell: Respell) -> str:
    """Return a float's shortest text, with no fraction if it is whole. Refuse one so large that it has lost digits."""
    if math.isnan(value):
        return ""
    bits = _EXACT_BITS[getattr(value, "itemsize", 8)]
    if abs(value) > 2**bits:
        raise ValueError(f"the float {value} is past 2^{bits} and has lost digits; send ids as text")
    if value == int(value):
        return str(int(value))
    if "float64" in respell:
        value = float(value)
    elif "float32" in respell and _round_to_float32(float(value)) == value:
        value = np.float32(value)
    return repr(float(str(value)))


def _round_to_float32(number: float) -> float:
    """Return a number rounded to float32 precision, or unchanged if it is too large for a float32."""
    return float(np.float32(number)) if abs(number) < 1e38 else number


def _decimal_text(value: Decimal) -> str:
    """Return a decimal's text as the float that looks the same would have it, but with all its significant digits."""
    if not value.is_finite() or 0 < abs(value) < Decimal("0.0001"):
        return as_text(float(value))
    text = format(value, "f")
    return text.rstrip("0").removesuffix(".") if "." in text else text


def as_number(value: Any, missing: tuple[str, ...]) -> float:
    """Convert a value to a float, or to NaN if it is missing. Raise ValueError if it isn't a number."""
    if not isinstance(value, _REAL_NUMBERS) or isinstance(value, np.timedelta64):
        value = as_text(value)
        if not value.strip() or value in missing:
            return math.nan
        value = {"true": 1, "false": 0}.get(value.lower(), value)
    try:
        number = float(value)
    except (ValueError, OverflowError):
        hint = '; for decimal commas, set logs.decimal = ","' if _DECIMAL_COMMA.fullmatch(str(value)) else ""
        raise ValueError(f"{value!r:.80} is not a number{hint}") from None
    return math.nan if number in missing_numbers(missing) else number


@cache
def missing_numbers(missing: tuple[str, ...]) -> tuple[float, ...]:
    """Return the missing-value markers that spell numbers, as floats."""
    numbers = []
    for text in missing:
        with suppress(ValueError):
            numbers.append(float(text))
    return tuple(numbers)


@cache
def with_float32(missing: tuple[str, ...]) -> tuple[str, ...]:
    """Return the missing-value markers, plus the text of each numeric marker after rounding to float32."""
    return (
        *missing,
        *(repr(_round_to_float32(n)) for n in missing_numbers(missing) if n == n and _round_to_float32(n) != n),
    )


def as_items(value: object, separator: str, missing: tuple[str, ...], respell: Respell) -> list[str]:
    """Return the texts of a list's items, given a collection, a separated text or a printed list."""
    if type(value) is list or (isinstance(value, Collection) and not isinstance(value, _NOT_LISTS)):
        items = [item if type(item) is str else as_text(item, respell) for item in value]
    else:
        text = as_text(value, respell)
        may_be_printed = "brackets" in respell and text.rstrip().endswith(("]", ")", "}")) and text not in missing
        printed = printed_items(text, separator) if may_be_printed else None
        items = text.split(separator) if printed is None else printed
    check_list_length(len(items))
    return items


def check_list_length(items: int) -> None:
    """Raise ValueError if a list has more items than adcore takes."""
    if items > MAX_LIST_ITEMS:
        raise ValueError(f"a list of {items:,} items is past the limit of {MAX_LIST_ITEMS:,}")


def check_value_length(length: int) -> None:
    """Raise ValueError if a value has more bytes than adcore takes."""
    if length > MAX_VALUE_BYTES:
        raise ValueError(f"a value of {length:,} bytes is past the limit of {MAX_VALUE_BYTES:,}")


def as_time(value: object, timezone: str, time_format: str | None, missing: tuple[str, ...]) -> datetime | None:
    """Convert a value to a datetime in a time zone, or to None if it is missing. A time without an offset is local."""
    text = as_text(value).strip()
    if not text or text in missing:
        return None
    time = value if isinstance(value, datetime) else _parse_time(text, time_format)
    if time is None or time.year not in YEARS:
        raise ValueError(f"{value!r} is not a time in {time_format or 'ISO 8601 or since the epoch'}")
    zone = ZoneInfo(timezone)
    return (time if time.tzinfo else time.replace(tzinfo=zone).astimezone(UTC)).astimezone(zone)


def _parse_time(text: str, time_format: str | None) -> datetime | None:
    """Parse a time by `time_format`, or as an epoch count if there is no format. Return None if it can't be parsed.

    ISO 8601 is understood whatever the logs' format, so a bidder needn't imitate that.
    """
    with suppress(ValueError, OverflowError):
        if time_format:
            return datetime.strptime(text, time_format.replace("%g", "%f"))
        count = float(text)
        per_second = 1 if count < 1e11 else 1e3 if count < 1e14 else 1e6 if count < 1e17 else 1e9
        return EPOCH + timedelta(seconds=count / per_second)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    with suppress(ValueError):  # further forms that the logs may have
        text = _SPACED_OFFSET.sub(lambda zone: zone[1] or "Z", text)
        return datetime.fromisoformat(text.replace("/", "-", 2))
    return None
