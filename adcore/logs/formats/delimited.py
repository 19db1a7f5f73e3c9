"""Reading delimited text, such as CSV or TSV, as a DuckDB view in which every column is text.

The *head* is a file's first lines, from which its header and separator are worked out.
"""

import csv
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from adcore.errors import LogError
from adcore.files import atomic_write
from adcore.logs.columns import distinct_names
from adcore.logs.database import Connection, load_query, quote_name, set_variables
from adcore.logs.dialect import Dialect
from adcore.logs.formats.detection import contains, read_chunks
from adcore.logs.formats.regular_text import DelimitedText

_SEPARATORS = ",\t;|\x01"
"""The separators that are tried when logs.separator isn't set."""
_HEAD_LINES = 1000
"""How many lines are read as the head. More takes longer; fewer misses long comments and quoting mistakes."""
_HEADER_LINES = 30
"""How many lines are tried as the header. More may take a row of data for it; fewer misses it under a title."""
_DIRECTIVE = re.compile(r"#(Version|Fields|Software|Start-Date|Date|Remark):")
"""A directive line of the W3C's extended log format, which CloudFront writes."""
_FIELDS_DIRECTIVE = "#Fields:"
"""The start of the W3C directive that names the columns."""


class _Header(NamedTuple):
    """A file's separator and column names, and the line that the names are on."""

    separator: str
    line: int
    """The header's line number, counted from 1. A file without a header has 0."""
    names: list[str]


@contextmanager
def open_delimited(
    database: Connection, view: str, text: Path, location: str, dialect: Dialect, skip_blank: bool
) -> Iterator[tuple[bool, DelimitedText | None]]:
    """Define a view of a delimited text file. Yield whether it has columns, and its layout if Arrow may try to read it.

    A line that didn't parse raises when the context exits. `text` must be a scratch copy or link, since it is replaced
    if there are lines above its header.
    """
    with text.open(encoding="utf-8") as file:
        blank = 0
        while (first := file.readline()).isspace():
            blank += 1
        head = ["\n"] * blank + [line[: csv.field_size_limit()] for line in (first, *islice(file, _HEAD_LINES))]
    comment = dialect.comment or ("#" if _DIRECTIVE.match(first) else None)
    if not (header := _find_header(database, view, head, dialect, comment)):
        yield False, None
        return
    header = _checked_header(header, head, location, dialect)
    _refuse_rows_above(header, head, location, dialect, comment)
    _overwrite_preamble(text, header.line - 1)
    names, separator = distinct_names(header.names), header.separator
    # A writer that puts a space after each separator may leave it out before a quote.
    strips_space = len(separator) > 1 and bool(dialect.quote) and contains(text, separator[0] + dialect.quote)
    escape = dialect.quote and (dialect.escape or dialect.quote)
    settings = {
        "separator": separator[0] if strips_space else separator,
        "skip": header.line,
        "quote": dialect.quote,
        "escape": escape,
        "comment": comment,
        "fields": next((line.strip() for line in head if line.startswith(_FIELDS_DIRECTIVE)), None),
        "padded": not header.line and len(names) > 1,
        "columns": dict.fromkeys(names, "VARCHAR"),
    }
    set_variables(database, **{f"{view}_{name}": value for name, value in settings.items()})
    columns = ", ".join(f"{_column_sql(name, dialect, strips_space)} AS {quote_name(name)}" for name in names)
    # In a file of one column, an empty field is all that a row without a value can be.
    filled = " OR ".join(f"{quote_name(name)} <> ''" for name in names) if skip_blank and len(names) > 1 else "true"
    first, last_but_one, second = (quote_name(name) for name in (names[0], names[-2:][0], names[:2][-1]))
    database.execute(
        load_query(
            "read_csv", view=view, columns=columns, filled=filled, first=first, second=second, last_but_one=last_but_one
        )
    )
    if dialect.quote and len(names) > 2 and _has_unpaired_quotes(text, dialect.quote):
        _refuse_swallowed_rows(database, view, names, separator[0], location)
    is_as_parsed = not (comment or skip_blank) and dialect.decimal == "."
    layout = DelimitedText(text, header.line, names, separator, dialect.quote, escape)
    yield True, layout if is_as_parsed else None
    tables = database.execute("SELECT table_name FROM duckdb_tables() WHERE temporary").fetchall()
    if (f"{view}_rejects",) in tables:
        for line, cause, content in database.execute(load_query("first_reject", view=view)).fetchall():
            advice = _advice(cause, content, header, head, dialect)
            raise LogError(f"{location}, line {line}: {cause.rstrip('.')}: {content[:80]!r}{advice}")


def _column_sql(name: str, dialect: Dialect, strips_space: bool) -> str:
    """Return the SQL that reads a column, with empty text as null and any decimal comma turned into a point."""
    value = f"ltrim({quote_name(name)}, ' ')" if strips_space else quote_name(name)
    value = f"nullif({value}, '')"
    if dialect.decimal == "." or name.casefold() in map(str.casefold, dialect.lists):
        return value
    if name.casefold() in map(str.casefold, dialect.numbers):
        return f"number_with_point({value})"
    return f"{'category' if name.casefold() in map(str.casefold, dialect.categories) else 'text'}_with_point({value})"


def _find_header(
    database: Connection, view: str, head: list[str], dialect: Dialect, comment: str | None
) -> _Header | None:
    """Work out a file's separator, header line and column names, or return None if it has neither header nor rows.

    Left to itself DuckDB's sniffer may skip rows of data, so it decides only when no expected name shows.
    """
    expected = {name.casefold() for name in dialect.expected}
    separators = dialect.separator or sorted(_SEPARATORS, key=lambda candidate: candidate == dialect.decimal)
    filled = [number for number, line in enumerate(head, 1) if line.strip()]
    comments = [number for number in filled if comment and head[number - 1].startswith(comment)]
    lines = sorted({*filled} - {*comments})[:_HEADER_LINES]
    comments = [number for number in comments if not lines or number < lines[0]]

    def split(separator: str, line: int) -> _Header:
        text = head[line - 1]
        names = _split_record([text], separator, dialect)
        padded = text.count(f"{separator} ") == text.count(separator) == len(names) - 1 > 0
        if comment and line in comments and names[0].casefold() not in expected:  # as NumPy writes a header
            names[0] = names[0].removeprefix(comment).strip()
        return _Header(f"{separator} " if padded else separator, line, names)

    def count_expected(header: _Header) -> int:
        return len(expected.intersection(name.casefold() for name in header.names))

    def with_names(names: list[str], line: int, splits: list[_Header]) -> _Header:
        nearest = min(splits, key=lambda header: abs(len(header.names) - len(names)))
        return _Header(nearest.separator, line, names)

    for line in comments:
        if head[line - 1].startswith(_FIELDS_DIRECTIVE):
            names = list(dialect.columns) or head[line - 1].removeprefix(_FIELDS_DIRECTIVE).split()
            rows = [split(candidate, row) for row in lines or [line] for candidate in (*separators, " ")]
            return with_names(names, 0 if dialect.columns else line, rows) if lines else None
    splits = [split(candidate, line) for line in (*lines, *comments) for candidate in separators]
    best = max(splits, key=count_expected, default=None)
    if best and count_expected(best) > (len(expected) / 2 if dialect.columns or best.line in comments else 0):
        return best
    if dialect.columns and splits:
        return with_names(list(dialect.columns), 0, splits)
    if not lines:
        return None
    if comments:
        return max((split(candidate, lines[0]) for candidate in separators), key=lambda header: len(header.names))
    [(separator, skipped)] = database.execute(load_query("sniff_csv", view=view)).fetchall()
    return split(dialect.separator or separator, next((line for line in lines if line > skipped), lines[0]))


def _split_record(lines: list[str], separator: str, dialect: Dialect, strict: bool = False) -> list[str]:
    """Parse the first record of these lines, and return its fields."""
    quote = dialect.quote or '"'
    escape = dialect.escape if dialect.escape != quote else None
    reader = csv.reader(
        lines, delimiter=separator[0], quotechar=quote, escapechar=escape, skipinitialspace=True, strict=strict
    )
    return [field.strip() for field in next(reader, [])]


def _checked_header(header: _Header, head: list[str], location: str, dialect: Dialect) -> _Header:
    """Return the header, completed if a name has a line break, or raise if DuckDB would silently misread the file."""
    line = head[header.line - 1] if header.line else "\n"
    if dialect.quote and line.count(dialect.quote) % 2:
        try:
            header = header._replace(
                names=_split_record(head[header.line - 1 :], header.separator, dialect, strict=True)
            )
        except csv.Error:
            raise LogError(f"{location}, line {header.line}: the header has a quote that is never closed") from None
    if not line.endswith("\n") and any(re.fullmatch(r"[\d.:T /-]+", name) for name in header.names):
        raise LogError(f"{location}: no rows, since the header and the values after it have no line ends")
    if not dialect.quote:
        wanted = {name.casefold() for name in dialect.expected}
        for number, row in enumerate(head[header.line :], header.line + 1):
            for name, value in zip(header.names, row.rstrip("\n").split(header.separator), strict=False):
                if '\\"' in value and name.casefold() in wanted and re.fullmatch(r'"([^"\\]|\\.)*"', value):
                    advice = "replace logs.quote = \"\" by logs.escape = '\\'"
                    raise LogError(f"{location}, line {number}: {value[:80]} is quoted as Spark does it; {advice}")
    return header


def _refuse_rows_above(header: _Header, head: list[str], location: str, dialect: Dialect, comment: str | None) -> None:
    """Raise if a line above the header is a row of data. A title fills few of its fields, or has no digit."""
    for number, line in enumerate(head[: max(header.line - 1, 0)], 1):
        fields = [] if comment and line.startswith(comment) else _split_record([line], header.separator, dialect)
        is_full = len(fields) == len(header.names) > 1 and sum(map(bool, fields)) > len(fields) / 2
        if is_full and any(re.fullmatch(r"[-+]?[\d.,]+|(?i:true|false)", field) for field in fields):
            raise LogError(f"{location}, line {number}: a row stands above the header, which is on line {header.line}")


def _has_unpaired_quotes(text: Path, quote: str) -> bool:
    """Return whether any line has an odd number of quotes, as the first line of a value with a line break does."""
    mark = quote.encode()[-1:]
    others = bytes(set(range(256)) - {*mark, *b"\n"})
    chunks = read_chunks(text)
    return any(mark in chunk and mark in chunk.translate(None, others).replace(mark * 2, b"") for chunk in chunks)


def _refuse_swallowed_rows(database: Connection, view: str, names: list[str], separator: str, location: str) -> None:
    """Raise if a value is really a run of rows, which two stray quotes in an unquoted file have joined."""
    sql = load_query("swallowed_rows", view=view, columns=", ".join(map(quote_name, names)))
    for value, lines in database.execute(sql, {"separator": separator, "columns": len(names)}).fetchall():
        raise LogError(
            f"{location}: the quote before {value[:60]!r} is closed {lines:,} lines later, and the lines between look "
            'like rows; if the file has no quoting, set logs.quote = ""'
        )


def _overwrite_preamble(text: Path, lines: int) -> None:
    """Overwrite the lines above the header. DuckDB heeds quotes while it skips, so an odd one would swallow rows."""
    if lines > 0:
        # As a new file, since `text` may be a link to the user's own.
        with text.open("rb") as file, atomic_write(text) as temporary, temporary.open("wb") as out:
            out.write(re.sub(rb"[^\n]", b"-", b"".join(islice(file, lines))))
            shutil.copyfileobj(file, out)


def _advice(cause: str, content: str, header: _Header, head: list[str], dialect: Dialect) -> str:
    """Return advice to append to a rejected line's error, such as the setting that would make it parse, or ""."""
    quote, separator, line = dialect.quote, re.escape(header.separator), content.split("\n")[0]
    if line.startswith(_FIELDS_DIRECTIVE):
        return "; the fields change within the file"
    if line.startswith("#") and not dialect.comment:
        return '; if such lines are comments, set logs.comment = "#"'
    if quote and not dialect.escape and f"\\{quote}" in content:
        return "; if a backslash escapes quotes, as Spark writes them, set logs.escape = '\\'"
    if quote and dialect.escape and quote * 2 in content.replace(dialect.escape + quote, ""):
        return "; if quotes are escaped by doubling them, remove logs.escape"
    if "quote" in cause and line.count(header.separator) == len(header.names) - 1:
        mark = re.escape(quote)
        if not re.search(f"(^|{separator}){mark}[^{mark}\n]*{mark}({separator}|$)", "".join(head), re.MULTILINE):
            return '; if the file has no quoting, set logs.quote = ""'
    return ""
