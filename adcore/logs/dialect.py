"""How a log's files are written."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Dialect:
    """The settings for parsing a log's files. Most come from the keys of the same name under [logs]."""

    expected: tuple[str, ...] = ()
    """The names of the columns to be read, by which the header line is recognised."""
    columns: tuple[str, ...] = ()
    """The names of all the columns, for files without a header."""
    lists: Mapping[str, str] = field(default_factory=dict)
    """The separator between the items of each list input, by column name."""
    separator: str | None = None
    quote: str = '"'
    encoding: str = "utf-8-sig"
    format: str | None = None
    escape: str | None = None
    comment: str | None = None
    decimal: str = "."
    numbers: tuple[str, ...] = ()
    """With a decimal comma, the numeric columns, in which 1.234 is ambiguous and so an error."""
    categories: tuple[str, ...] = ()
    """With a decimal comma, the categorical columns, in which a value like 300,250 stays as it is."""
