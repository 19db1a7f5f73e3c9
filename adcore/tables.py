"""Tables of figures as text, which the terminal, the pages and Prefect's artifacts each lay out in their own way."""

from collections.abc import Iterable
from typing import NamedTuple

_MAX_LISTED = 5
"""The most items that a message names. More clutter it."""

Interval = tuple[float, float]
"""A 95% confidence interval."""


class Table(NamedTuple):
    """A titled table, whose first few columns are text and whose others are figures."""

    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1


def format_number(value: float | None, form: str = ".4f") -> str:
    """Format a number, with "-" for None."""
    return "-" if value is None else format(value, form)


def format_interval(interval: Interval | None, form: str) -> str:
    """Format an interval, with "-" for None."""
    return " to ".join(format(end, form) for end in interval) if interval else "-"


def format_calibration(ratio: float | None, interval: Interval | None) -> str:
    """Format predicted over observed positives, with the interval if there is one."""
    return format_number(ratio, ".2f") + f" ({format_interval(interval, '.2f')})" * bool(interval)


def listed(items: Iterable[object]) -> str:
    """Return the first few items as text, with the number of the others."""
    texts = list(map(str, items))
    others = len(texts) - _MAX_LISTED
    return ", ".join(texts[:_MAX_LISTED]) + f" and {others:,} more" * (others > 0)
