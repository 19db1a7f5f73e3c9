"""Drafting a config from the logs."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from adcore.drafting.columns import MISSING_SPELLINGS, Guess, guess_column, guess_label, guess_time
from adcore.drafting.sample import last_time, sample_of
from adcore.drafting.times import last_full_day, time_formats
from adcore.errors import ConfigError, LogError
from adcore.locations import is_s3
from adcore.logs.columns import required_column
from adcore.logs.sources import Finder, Source, is_dated, wildcard_for_date

_SAMPLE_FILES = 3
_DATES = {r"(?<!\d)20\d\d-[01]\d-[0-3]\d(?!\d)": "{date}", r"(?<!\d)20\d\d[01]\d[0-3]\d(?!\d)": "{date:%Y%m%d}"}


@dataclass(frozen=True)
class Draft:
    text: str
    last_full_day: date
    left_out: dict[str, str]


def draft_config(logs: str, folder: Path, store: str, label: str | None = None, time: str | None = None) -> Draft:
    """`folder` is where the config will be."""
    finder = Finder(Path.cwd())
    sources = [source for source in finder.find([wildcard_for_date(logs)], [date.min]) if source.size]
    if not sources:
        raise LogError(f"{logs}: no such file")
    newest = sources[-_SAMPLE_FILES:]
    sample, lists = sample_of(finder, newest, tuple(name for name in (label, time) if name))
    if not len(sample):
        raise LogError(f"{logs}: no rows")

    formats = time_formats(sample)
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
    last = max(last_time(finder, source, time, formats[time]) for source in newest)
    left_out = {name: guess.detail for name, guess in guesses.items() if guess.kind == "left out"}
    return Draft(
        "\n".join(_lines(store, settings, label, guesses, left_out)) + "\n",
        last_full_day(last, sample, time, formats[time]),
        left_out,
    )


def _chosen(given: str | None, guessed: str | None, role: str, sample: pa.Table, logs: str) -> str:
    if given:
        return required_column(given, sample.column_names, logs)
    if guessed:
        return guessed
    listed = ", ".join(name[:30] for name in sample.column_names[:15])
    raise ConfigError(
        f"{logs}: can't tell which column is the {role}; name it with --{role} (its columns: {listed}). "
        "Logs without a header, or with their labels in a second log, need a config written by hand"
    )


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
    store: str, logs: Mapping[str, object], label: str, guesses: dict[str, Guess], left_out: dict[str, str]
) -> Iterator[str]:
    def named(kind: str) -> list[str]:
        return [f"    {_toml(name)}," for name, guess in guesses.items() if guess.kind == kind]

    yield "# Drafted by `adcore init` from a sample of the logs. Check each guess."
    yield from ('name = "ctr"', f"store = {_toml(store)}  # a folder, or s3://bucket/prefix", "", "[logs]")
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
