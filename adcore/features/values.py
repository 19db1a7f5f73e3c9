"""What one Python value means: as text, as a number, as a list or as a time."""

import math
import re
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import cache
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np

from adcore.limits import MAX_LIST_ITEMS, MAX_VALUE_BYTES

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
YEARS = range(1990, 2100)
"""A time outside these years was misread: a compact date taken for epoch seconds, say."""

_EXACT_BITS = {2: 11, 4: 24, 8: 53}
_SPACED_OFFSET = re.compile(r" (?:UTC|Z|([-+]\d\d(?::?\d\d)?))$")
_DECIMAL_COMMA = re.compile(r"\s*[-+]?[\d.]*,\d+\s*")


def as_text(value: object) -> str:
    """The text of a value. Empty text is "no value"."""
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, int | np.integer):
        return str(int(value))
    if isinstance(value, float | np.floating):
        return _float_text(value)
    if isinstance(value, bytes):
        return value.decode()
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas, which bidders needn't have
        return ""
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, date | UUID):
        return str(value)
    raise ValueError(f"a {type(value).__name__} is not a single value")


def _float_text(value: float | np.floating[Any]) -> str:
    if math.isnan(value):
        return ""
    bits = _EXACT_BITS[getattr(value, "itemsize", 8)]
    if abs(value) > 2**bits:
        raise ValueError(f"the float {value} is past 2^{bits} and has lost digits; send ids as text")
    return str(int(value)) if value == int(value) else repr(float(str(value)))


def as_number(value: Any, missing: tuple[str, ...]) -> float:
    """The number that a value spells. NaN is "no value"."""
    if not isinstance(value, int | float | np.number | np.bool_):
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
    numbers = []
    for text in missing:
        with suppress(ValueError):
            numbers.append(float(text))
    return tuple(numbers)


def as_items(value: object, separator: str) -> list[str]:
    if isinstance(value, Collection) and not isinstance(value, str | bytes | dict):
        items = [as_text(item) for item in value]
    else:
        items = as_text(value).split(separator)
    check_list_length(len(items))
    return items


def check_list_length(items: int) -> None:
    if items > MAX_LIST_ITEMS:
        raise ValueError(f"a list of {items:,} items is past the limit of {MAX_LIST_ITEMS:,}")


def check_value_length(length: int) -> None:
    if length > MAX_VALUE_BYTES:
        raise ValueError(f"a value of {length:,} bytes is past the limit of {MAX_VALUE_BYTES:,}")


def as_time(value: object, timezone: str, time_format: str | None, missing: tuple[str, ...]) -> datetime | None:
    """The local time that a value spells. One without an offset is local already."""
    text = as_text(value).strip()
    if not text or text in missing:
        return None
    time = value if isinstance(value, datetime) else _parse_time(text, time_format)
    if time is None or time.year not in YEARS:
        raise ValueError(f"{value!r} is not a time in {time_format or 'ISO 8601 or since the epoch'}")
    zone = ZoneInfo(timezone)
    return (time if time.tzinfo else time.replace(tzinfo=zone).astimezone(UTC)).astimezone(zone)


def _parse_time(text: str, time_format: str | None) -> datetime | None:
    """ISO 8601 is understood whatever the logs' format, so a bidder needn't imitate that."""
    with suppress(ValueError, OverflowError):
        if time_format:
            return datetime.strptime(text, time_format.replace("%g", "%f"))
        count = float(text)
        per_second = 1 if count < 1e11 else 1e3 if count < 1e14 else 1e6 if count < 1e17 else 1e9
        return EPOCH + timedelta(seconds=count / per_second)
    with suppress(ValueError):
        return datetime.fromisoformat(
            _SPACED_OFFSET.sub(lambda zone: zone[1] or "Z", text) if " " in text[-7:] else text
        )
    return None
