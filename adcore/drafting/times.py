"""Finding the column that has each row's time, and its format. The night's own SQL decides what parses.

A *reading* is one way to parse a column as times. A *clock* is a column with only the time of day, or the hour.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from adcore.compiled import Floats
from adcore.drafting import names
from adcore.drafting.sample import Sample
from adcore.errors import ConfigError, LogError
from adcore.features.values import YEARS
from adcore.logs.calendar import DAY, DAY_LENGTH, HOUR_LENGTH, Calendar, instant
from adcore.logs.database import Connection, load_query, quote_name, translate_errors

_DIGIT_FORMATS = {
    6: ("%y%m%d",),
    8: ("%Y%m%d", "%y%m%d%H"),
    10: ("%Y%m%d%H",),
    12: ("%Y%m%d%H%M",),
    14: ("%Y%m%d%H%M%S",),
    17: ("%Y%m%d%H%M%S%g",),
}
"""The possible formats of a time that is all digits, by its length."""
_FIELDS = {
    r"^\d{8}(?=[ T_-]\d)": "%Y%m%d",
    r"(?<=%d[ T_-])\d{6}(?!\d)": "%H%M%S",
    r"(?<!\d)\d\d?:\d\d(?!\d)": "%H:%M",
    r"(?<=%M):\d\d": ":%S",
    r"(?<=%S[.,])\d{7,9}": "%n",
    r"(?<=%S[.,])\d+": "%f",
    r"(?i:(?<![a-z%])|(?<=%[MS]))(?i:[ap]m)\b": "%p",
    r"(?:(?<=%[MSfnp])|(?<=%[MSfnp] ))[+-]\d\d(:?\d\d)?": "%z",
    r"\b(UTC|GMT)\b(?![+%-])": "%Z",
    r"(?i)\b(mon|tues|wednes|thurs|fri|satur|sun)day\b": "%A",
    r"(?i)\b(mon|tue|wed|thu|fri|sat|sun)\b": "%a",
    r"(?i)(?<![a-z])(january|february|march|april|june|july|august|(septem|octo|novem|decem)ber)(?![a-z])": "%B",
    r"(?i)(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?![a-z])": "%b",
    r"(?<!\d)\d{4}(?!\d)": "%Y",
}
"""The strptime field that replaces each pattern in an example. They apply in order, each to the result so far."""
_CLOCK = r"(?i)^\s*\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?( ?(z|utc|[+-]\d\d(:?\d\d)?))?\s*$"
_HOUR = r"^([01]?\d|2[0-3])$"
_EXAMPLES = 20
"""How many values are looked at to guess a format. More is slower; fewer may meet only ambiguous or bad values."""
_MAX_STRAGGLER_SHARE = 0.01
"""The share of rows that may have stray times. Higher ignores real but thin days; lower is misled by late rows."""


@dataclass(frozen=True)
class TimeReading:
    """One way to read a column as times, with the result for the sample."""

    column: str
    format: str | None
    """The strptime format, or None for ISO 8601 or a number since the epoch."""
    instants: Floats
    """The instant of each row of the sample, or NaN where it doesn't parse."""
    clock: str | None = None
    """The column that adds the time of day to a date."""
    sql: str | None = None
    """The SQL expression that joins the date and the time of day."""

    @property
    def parsed(self) -> int:
        """Return the number of rows whose time parses."""
        return int(np.isfinite(self.instants).sum())


class TimeFinder:
    """Tries to read each of a sample's columns as times, and picks the rows' own time among them."""

    def __init__(self, database: Connection, sample: Sample, timezone: str, option: str = "--time") -> None:
        self._database, self._sample, self._calendar, self._option = database, sample, Calendar(timezone), option
        self._readings = {name: self._best_readings(name, sample.values(name)) for name in sample.columns}

    def find_row_time(self, column: str | None, time_format: str | None) -> TimeReading:
        """Return the reading of the rows' own time, joining a date column to a time of day if need be.

        `column` and `time_format` are what the user has said about it. Raise if it is ambiguous or unreadable.
        """
        readings = self._readings
        if time_format:
            # The format of a date and a clock together also gives the date's.
            formats = list(dict.fromkeys([time_format, re.split(" %[HI]", time_format)[0]]))
            readings = {
                name: self._best_readings(name, self._sample.values(name), formats) for name in self._sample.columns
            }
        named = self._sample.column(column) if column else None
        clocks = [name for name in self._sample.columns if self._is_clock(name) and names.is_time_of_the_row(name)]
        name = (
            named if named and (readings[named] or named not in clocks) else self._choose_column(readings, time_format)
        )
        if not readings[name]:
            raise self._unreadable(name, time_format)
        time = self._unambiguous(readings[name])
        if name == named or self.has_clock(time):
            return time
        joined = (self._with_clock(time, clock) for clock in ([named] if named else sorted(clocks, key=self._is_hour)))
        return next(filter(None, joined), time)

    def is_time(self, name: str) -> bool:
        """Return whether a column has dates, times or times of day."""
        if self._readings[name]:
            return self._is_plausible(self._readings[name][0])
        return names.is_time(name) and self._mostly_matches(name, r"\d\d?:\d\d|\d[-/.]\d\d?[-/.]\d")

    def has_clock(self, time: TimeReading) -> bool:
        """Return whether a reading has times of day, and not just dates."""
        distinct = np.unique(time.instants[np.isfinite(time.instants)])
        return any(at != self._calendar.start(self._calendar.day_of(at)) for at in map(int, distinct[:_EXAMPLES]))

    def _choose_column(self, readings: dict[str, list[TimeReading]], time_format: str | None) -> str:
        """Return the name of the column most likely to be the rows' own time, or raise if that is unclear."""
        rows = len(self._sample.table)
        possible = [name for name, times in readings.items() if times and times[0].parsed > rows / 2]
        candidates = [name for name in possible if self._is_plausible(readings[name][0]) and not names.is_id(name)]
        if own := [name for name in candidates if names.is_time_of_the_row(name)]:
            best = max(own, key=lambda name: (self.has_clock(readings[name][0]), readings[name][0].parsed))
            if self.has_clock(readings[best][0]):
                return best
        # A mere date mustn't stand in for a time that is in an unknown format.
        for name in self._sample.columns:
            is_unread = names.is_time_of_the_row(name) and not readings[name] and not self._is_clock(name)
            if is_unread and self._mostly_matches(name, r"(\d.*){9}" if own else r"(\d.*){5}"):
                raise self._unreadable(name, time_format)
        if own:
            finer = (name for name in candidates if self._refines(readings[name][0], readings[best][0]))
            return next(finer, best)
        complete = [name for name in candidates if readings[name][0].parsed == rows] or candidates
        if len(complete) == 1:
            return complete[0]
        choices = f"it could be {' or '.join(map(repr, possible[:5]))}" if possible else self._sample.listed()
        raise ConfigError(
            f"{self._sample.location}: can't tell which column is the time; name it with {self._option} ({choices})"
        )

    def _is_plausible(self, time: TimeReading) -> bool:
        """Return whether a reading is likely to be a real time, and not a column that parses by chance.

        Any large id parses as seconds, and version 17.4.21 as a date.
        """
        if names.is_time(time.column) or "%M" in (time.format or ""):
            return True
        return not self._is_number(time.column) and "%y" not in (time.format or "")

    def _refines(self, time: TimeReading, day: TimeReading) -> bool:
        """Return whether `time` has times of day, and is within two days of the dates in `day` on every row."""
        return self.has_clock(time) and bool(np.all(np.abs(time.instants - day.instants) < 2 * DAY_LENGTH))

    def _unambiguous(self, times: list[TimeReading]) -> TimeReading:
        """Return a column's first reading, or raise if another gives other times and the files' paths don't decide."""
        times = [time for time in times if self._agrees_with_paths(time)] or times
        for other in times[1:]:
            if len(differing := np.flatnonzero(np.abs(other.instants - times[0].instants) > 0)):
                row = int(differing[0])
                choices = " or ".join(
                    f"{self._option}-format {shlex.quote(time.format or '')} for {day.day} {day:%B %Y}"
                    for time in times
                    if np.isfinite(time.instants[row]) and (day := self._calendar.day_of(int(time.instants[row])))
                )
                value = self._sample.values(other.column)[row].as_py()
                raise ConfigError(f"{self._sample.location}: {other.column}: {value!r} is ambiguous; pass {choices}")
        return times[0]

    def _agrees_with_paths(self, time: TimeReading) -> bool:
        """Return whether nearly every row's time is within two days of the date in its file's path."""
        starts = np.array([self._calendar.start(day) if day else np.nan for day in self._sample.days])
        return bool(
            np.mean(np.abs(time.instants - starts[self._sample.files]) < 2 * DAY_LENGTH) > 1 - _MAX_STRAGGLER_SHARE
        )

    def _with_clock(self, time: TimeReading, clock: str) -> TimeReading | None:
        """Return the reading of a date column joined to the time-of-day column `clock`, or None if fewer rows parse."""
        minutes = " || ':00'" if self._is_hour(clock) else ""
        sql = f"{quote_name(time.column)}::VARCHAR || ' ' || {quote_name(clock)}::VARCHAR{minutes}"
        values = self._database.from_arrow(self._sample.table).select(sql).to_arrow_table()[0].combine_chunks()
        formats = [
            candidate for candidate in _candidate_formats(values) if (candidate or "").startswith(time.format or "")
        ]
        times = self._best_readings(time.column, values, formats)
        return replace(times[0], clock=clock, sql=sql) if times and times[0].parsed >= time.parsed else None

    def _best_readings(
        self, name: str, values: pa.Array, formats: Sequence[str | None] | None = None
    ) -> list[TimeReading]:
        """Return the readings that parse the most of a column's values, if they parse over half of its non-nulls."""
        encoded = values.dictionary_encode()
        distinct, indices = encoded.dictionary, encoded.indices.fill_null(-1).to_numpy()
        times = [
            TimeReading(name, candidate, np.append(self._parse_instants(distinct, candidate), np.nan)[indices])
            for candidate in (formats or _candidate_formats(distinct))
            if np.isfinite(self._parse_instants(distinct[:_EXAMPLES], candidate)).any()
        ]
        max_parsed = max((time.parsed for time in times), default=0)
        best = [time for time in times if time.parsed == max_parsed > (len(values) - values.null_count) / 2]
        # Digits that spell a date in every row aren't seconds since the epoch; other text needs no format if it is ISO.
        without_format = [time for time in best if time.format is None] if not self._is_number(name) else []
        return without_format or [time for time in best if time.format] or best

    def _parse_instants(self, texts: pa.Array, time_format: str | None) -> Floats:
        """Parse texts to instants as a night would, with NaN where a text doesn't parse or its year is unlikely."""
        self._database.register("texts", pa.table({"text": texts}))
        parsed = "from_format(as_key(text), $format)" if time_format else "from_iso(text)"
        with translate_errors(f"{self._option}-format"):
            parameters = {"format": time_format} if time_format else None
            instants = (
                self._database.sql(load_query("instants", parsed=parsed), params=parameters)
                .to_arrow_table()[0]
                .to_numpy()
            )
        earliest, latest = datetime(YEARS.start, 1, 1, tzinfo=UTC), datetime(YEARS.stop, 1, 1, tzinfo=UTC)
        if not time_format or "%y" in time_format:  # these can turn anything into some time
            latest = datetime.now(UTC) + 365 * DAY
        return np.where((instant(earliest) <= instants) & (instants < instant(latest)), instants, np.nan)

    def _unreadable(self, name: str, time_format: str | None) -> LogError:
        """Return the error for a time column whose values can't be parsed."""
        example = next(iter(self._sample.values(name).drop_null()), pa.scalar("")).as_py()
        cause = f"are not times in {time_format}" if time_format else "are in no format that adcore knows"
        return LogError(
            f"{self._sample.location}: {name!r} has values like {example[:80]!r}, which {cause}; "
            f"pass their strptime format with {self._option}-format, or another column with {self._option}"
        )

    def _is_clock(self, name: str) -> bool:
        """Return whether a column has only a time of day, or an hour."""
        return self._mostly_matches(name, _CLOCK) or self._is_hour(name)

    def _is_hour(self, name: str) -> bool:
        """Return whether a column is the hour of the day, by its name and its values."""
        return "hour" in names.snake_case(name) and self._mostly_matches(name, _HOUR)

    def _is_number(self, name: str) -> bool:
        """Return whether most of a column's values are plain numbers."""
        return self._mostly_matches(name, r"^\s*[\d.eE+]+\s*$")

    def _mostly_matches(self, name: str, pattern: str) -> bool:
        """Return whether most of a column's values match a regular expression, judging by up to a thousand."""
        values = self._sample.values(name).drop_null()
        return (pc.mean(pc.match_substring_regex(values[:: len(values) // 1000 + 1], pattern)).as_py() or 0) > 0.5


def days_spanned(time: TimeReading, rows: np.ndarray, calendar: Calendar) -> tuple[date, date]:
    """Return the first and last day of the rows that a mask chooses, ignoring a few stragglers."""
    first, last = np.nanquantile(
        time.instants[rows], [_MAX_STRAGGLER_SHARE / 10, 1 - _MAX_STRAGGLER_SHARE / 10], method="nearest"
    )
    return calendar.day_of(int(first)), calendar.day_of(int(last))


def last_full_day(time: TimeReading, calendar: Calendar) -> date:
    """Return the sample's last complete day: its rows go on about as late as on earlier days, and aren't stragglers."""
    distinct, rows = np.unique(time.instants[np.isfinite(time.instants)].astype(np.int64), return_counts=True)
    days = sorted({calendar.day_of(int(at)) for at in np.unique(distinct - distinct % (HOUR_LENGTH // 4))})
    starts = np.array([calendar.start(day) for day in days])
    firsts = np.searchsorted(distinct, starts)
    sizes, reaches = np.add.reduceat(rows, firsts), np.maximum.reduceat(distinct, firsts) - starts
    *earlier, last = np.flatnonzero(sizes >= _MAX_STRAGGLER_SHARE * sizes.max())
    is_full = not earlier or reaches[last] >= np.median(np.sort(reaches[earlier])[-3:]) - HOUR_LENGTH
    return days[last if is_full else earlier[-1]]


def _candidate_formats(values: pa.Array) -> list[str | None]:
    """Return the time formats that some of the values seem to have. None stands for ISO 8601 or the epoch."""
    examples = values[:: len(values) // _EXAMPLES + 1].drop_null().to_pylist()
    examples = [
        text.strip().removesuffix(".0") for text in examples if sum(map(str.isdigit, text)) > 3 and len(text) < 60
    ]
    return (
        [None, *dict.fromkeys(candidate for text in examples for candidate in formats_like(text))] if examples else []
    )


def formats_like(text: str) -> Iterator[str]:
    """Yield the strptime formats that a text could have: one for each possible order of its day, month and year."""
    if text.isdigit():
        yield from _DIGIT_FORMATS.get(len(text), ())
        return
    form = text.replace("%", "%%")
    for pattern, field in _FIELDS.items():
        form = re.sub(pattern, field, form, count=1)
    form = form.replace("%H", "%I") if "%p" in form else form
    if re.search(r"\d{3}|[^\W\dT]", re.sub(r"%.|\bat\b", "", form)):  # such as a zone's name, which can't be ignored
        return
    for order in _date_field_orders(form):
        literals = re.split(r"\d+", form)
        if len(literals) - 1 in (len(order), len(order) + ("%H" not in form and "%I" not in form)):
            yield literals[0] + "".join(
                f"%{field}{literal}" for field, literal in zip(f"{order}H", literals[1:], strict=False)
            )


def _date_field_orders(form: str) -> tuple[str, ...]:
    """Return the possible orders, such as "dmy", of the date fields that are still digits in a half-built format."""
    if "%d" in form:
        return ("",)
    if "%b" in form.lower():
        return ("d",) if "%Y" in form else ("dy",)
    # Nobody writes the month first with dots, or the day straight after the year.
    dotted = bool(re.search(r"\d\. ?\d", form))
    if "%Y" not in form:
        return ("dmy", "ymd") if dotted else ("dmy", "mdy", "ymd")
    if "%Y" in "".join(takewhile(lambda character: not character.isdigit(), form)):
        return ("md",)
    return ("dm",) if dotted else ("dm", "md")
