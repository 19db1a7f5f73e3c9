"""How a log's files are written."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Dialect:
    expected: tuple[str, ...] = ()
    """The columns that are wanted, by which the header is known."""
    columns: tuple[str, ...] = ()
    """All the names, for files without a header."""
    lists: Mapping[str, str] = field(default_factory=dict)
    separator: str | None = None
    quote: str = '"'
    encoding: str = "utf-8-sig"
    format: str | None = None
    escape: str | None = None
    comment: str | None = None
    decimal: str = "."
    numbers: tuple[str, ...] = ()
    """With a decimal comma, the columns in which 1.234 is ambiguous."""
    categories: tuple[str, ...] = ()
    """With a decimal comma, the columns in which 300,250 is no number."""
