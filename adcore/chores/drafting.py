"""Drafting a config from the logs."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.compute as pc

from adcore.chores.guessing import MISSING_SPELLINGS, Guess, guess_column, guess_label, guess_time
from adcore.errors import ConfigError, LogError
from adcore.features.inputs import Inputs
from adcore.features.values import YEARS
from adcore.locations import is_s3
from adcore.logs.calendar import DAY, HOUR_LENGTH, Calendar, instant
from adcore.logs.database import Connection, connect, query, quoted
from adcore.logs.reader import Dialect, find_column, no_such_column, opened
from adcore.logs.roles import Roles, as_text
from adcore.logs.sources import Finder, Source, is_dated, wildcard_for_date

_SAMPLE_FILES, _SAMPLE_ROWS = 3, 60_000
_DATES = {r"(?<!\d)20\d\d-[01]\d-[0-3]\d(?!\d)": "{date}", r"(?<!\d)20\d\d[01]\d[0-3]\d(?!\d)": "{date:%Y%m%d}"}
_TIME_FORMATS = (None, "%Y%m%d%H%M%S%g", "%Y%m%d%H%M%S", "%y%m%d%H")
_UTC = Calendar("UTC")


@dataclass(frozen=True)
class Draft:
    text: str
    last_full_day: date
    left_out: dict[str, str]


def draft_config(logs: str, folder: Path, label: str | None = None, time: str | None = None) -> Draft:
    """`folder` is where the config will be."""
    finder = Finder(Path.cwd())
    sources = [source for source in finder.find([wildcard_for_date(logs)], [date.min]) if source.size]
    if not sources:
        raise LogError(f"{logs}: no such file")
    newest, expected = sources[-_SAMPLE_FILES:], tuple(name for name in (label, time) if name)
    samples, lists = [], set()
    for source in newest:
        with _sampling(finder, source, expected) as (database, types):
            lists |= {name for name, kind in types.items() if kind.endswith("]")}
            if columns := ", ".join(f"{_text(name, kind)} AS {quoted(name)}" for name, kind in types.items()):
                samples.append(database.sql(query("sample", columns=columns, rows=str(_SAMPLE_ROWS))).to_arrow_table())
    sample = pa.concat_tables(samples, promote_options="default").combine_chunks() if samples else pa.table({})
    if not len(sample):
        raise LogError(f"{logs}: no rows")

    formats = _time_formats(sample)
    time = _chosen(time, guess_time(formats), "time", sample, logs)
    label = _chosen(label, guess_label(sample), "label", sample, logs)
    if time not in formats:
        raise LogError(
            f"{logs}: {time!r} has values like {sample[time][0].as_py()!r}; write a config with a logs.time_format"
        )
    labels = pc.invert(pc.match_substring_regex(sample[label].fill_null("0"), r"(?i)^\s*(0|-1|false)(\.0*)?\s*$"))
    guesses = {
        name: Guess("left out", "it is another time")
        if name in formats and re.search("time|date|_at$|_ts$", name, re.IGNORECASE)
        else guess_column(name, sample[name].chunk(0), labels.to_numpy().astype(float), name in lists)
        for name in sample.column_names
        if name not in (time, label)
    }
    if all(guess.kind == "left out" for guess in guesses.values()):
        raise LogError(f"{logs}: besides the time and the label, no column can be a feature")
    missing = [
        text for text in MISSING_SPELLINGS if any(pc.index(column, text).as_py() >= 0 for column in sample.columns)
    ]
    settings = {"path": _path(logs, sources, folder), "time": time, "time_format": formats[time], "missing": missing}
    last = max(_last_time(finder, source, time, formats[time]) for source in newest)
    left_out = {name: guess.detail for name, guess in guesses.items() if guess.kind == "left out"}
    return Draft(
        "\n".join(_lines(settings, label, guesses, left_out)) + "\n",
        _last_full_day(last, sample, time, formats[time]),
        left_out,
    )


@contextmanager
def _sampling(finder: Finder, source: Source, expected: tuple[str, ...]) -> Iterator[tuple[Connection, dict[str, str]]]:
    with TemporaryDirectory() as scratch, connect("UTC") as database:
        path = Path(scratch, "copy") if is_s3(source.location) else Path(source.location)
        if is_s3(source.location):
            finder.download(source, path)
        with opened(database, "sampled", path, source.location, Dialect(expected)) as types:
            yield database, types


def _text(name: str, kind: str) -> str:
    return f"array_to_string({quoted(name)}, ',')" if kind.endswith("]") else as_text(quoted(name), kind)


def _chosen(given: str | None, guessed: str | None, role: str, sample: pa.Table, logs: str) -> str:
    if found := find_column(given, sample.column_names, logs) if given else guessed:
        return found
    if given:
        raise no_such_column(given, sample.column_names, logs)
    listed = ", ".join(name[:30] for name in sample.column_names[:15])
    raise ConfigError(f"{logs}: can't tell which column is the {role}; name it with --{role} (its columns: {listed})")


def _times(values: Sequence[str | None], time_format: str | None) -> list[int]:
    """Empty unless every value is a time."""
    try:
        times = [Inputs((), time_format=time_format).local_time(value) for value in values if value]
    except ValueError:
        return []
    latest = datetime(YEARS.stop, 1, 1, tzinfo=UTC) if time_format else datetime.now(UTC) + 365 * DAY
    return [instant(time) for time in times] if all(time <= latest for time in times) else []


def _time_formats(sample: pa.Table) -> dict[str, str | None]:
    """The columns that read as times, each with its format."""
    formats: dict[str, str | None] = {}
    for name in sample.column_names:
        values = sample[name][:200].to_pylist()
        width = {len(value) for value in values if value}
        for form in _TIME_FORMATS:
            fits = not form or width == {len(datetime(2000, 1, 1).strftime(form.replace("%g", "000")))}
            if fits and _times(values, form):
                formats.setdefault(name, form)
    return formats


def _last_time(finder: Finder, source: Source, time: str, time_format: str | None) -> int:
    roles = Roles("logs", time, time_format, None, None, 1.0, Inputs(()), Dialect())
    with _sampling(finder, source, (time,)) as (database, types):
        roles.declare(database)
        rows = roles.canonical("sampled", types, source.location) if types else "SELECT 0 AS time"
        return int(database.execute(f"SELECT coalesce(max(time), 0) FROM ({rows})").fetchall()[0][0])


def _last_full_day(last: int, sample: pa.Table, time: str, time_format: str | None) -> date:
    """The last day counts if its rows go on about as late as those of the days before."""
    day = _UTC.day_of(last)
    earlier = [at for at in _times(sample[time][:5000].to_pylist(), time_format) if at < _UTC.start(day)]
    latest = max((at - _UTC.start(_UTC.day_of(at)) for at in earlier), default=0)
    return day if last - _UTC.start(day) >= latest - HOUR_LENGTH else day - DAY


def _path(logs: str, sources: Sequence[Source], folder: Path) -> str:
    """With {date} where the files' names have one, so that a night needn't look at them all."""
    path = logs
    if not is_dated(logs) and len(sources) > 1:
        for pattern, field in _DATES.items():
            prefix = os.path.commonpath([source.location for source in sources]).replace("s3:/", "s3://")
            rests = [source.location.removeprefix(prefix).split("/")[1:] for source in sources]
            heads = {re.sub(pattern, field, rest[0]) for rest in rests}
            if len(heads) == 1 and field in (head := heads.pop()) and not re.search(r"[*?[]", logs):
                path = f"{prefix}/{head}"
    if is_s3(path):
        return path
    absolute = Path(path).expanduser().absolute()
    return str(absolute.relative_to(folder.absolute())) if absolute.is_relative_to(folder.absolute()) else str(absolute)


def _lines(
    logs: Mapping[str, object], label: str, guesses: dict[str, Guess], left_out: dict[str, str]
) -> Iterator[str]:
    def named(kind: str) -> list[str]:
        return [f"    {_toml(name)}," for name, guess in guesses.items() if guess.kind == kind]

    yield "# Drafted by `adcore init` from a sample of the logs. Check each guess."
    yield from ('name = "ctr"', 'store = "models"  # a folder, or s3://bucket/prefix', "", "[logs]")
    yield from (f"{key} = {_toml(value)}" for key, value in logs.items() if value)
    yield '# timezone = "UTC"      # where a day begins and ends'
    yield '# key = "request_id"    # keeps one row for each key'
    yield "# negative_rate = 0.01  # if the logs hold only a sample of the negatives; otherwise bids are too high"
    yield from ("", "[label]", f"column = {_toml(label)}", "", "[features]")
    yield "# Bidders must send each of these with every request, so list only what is known before the auction."
    for key, kind in (("categorical", "category"), ("numeric", "number")):
        yield from (f"{key} = [", *named(kind), "]") if named(kind) else ()
    if lists := [f"{_toml(name)} = {_toml(guess.detail)}" for name, guess in guesses.items() if guess.kind == "list"]:
        yield f"lists = {{ {', '.join(lists)} }}"
    yield '# time = ["hour_of_day", "day_of_week"]'
    yield from ("", "# Left out:") if left_out else ()
    yield from (f"#   {_toml(name)}: {reason}" for name, reason in left_out.items())


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
