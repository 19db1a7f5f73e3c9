"""The dates in files' paths: which files to sample, and how a config should name them all."""

import random
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path, PurePath
from typing import NamedTuple

from adcore.errors import LogError
from adcore.locations import is_s3
from adcore.logs.calendar import DAY
from adcore.logs.finding import FileFinder, LogFile, is_dated, wildcard_for_date
from adcore.logs.patterns import WILDCARD

_DATE = re.compile(r"(?<!\d)(20\d\d)(-|_|/|/month=|)([01]\d)(\2|/day=)([0-3]\d)(?!\d)")
_RECENT_DAYS, _FEWEST_FILES, _MOST_BYTES = 7, 3, 100e6


class _Dated(NamedTuple):
    day: date
    pattern: str
    """The path up to the file or folder whose name completes the date, with {date} in it."""


def find_files(finder: FileFinder, pattern: str) -> list[LogFile]:
    found = finder.find([wildcard_for_date(pattern)], [date.min])
    if sources := [source for source in found if source.size]:
        return sources
    raise LogError(f"{pattern}: {'no rows' if found else 'no such file'}")


def day_of(source: LogFile) -> date | None:
    return dated.day if (dated := _dated(source.location)) else None


def files_to_sample(sources: Sequence[LogFile], most: int) -> list[LogFile]:
    """Return a few recent files, the newest first. The last of the day before shows how late a whole day goes."""
    ordered = sorted(set(sources), key=lambda source: (day_of(source) or date.min, source.location), reverse=True)
    days = list(dict.fromkeys(map(day_of, ordered)))[:_RECENT_DAYS]
    recent = [source for source in ordered if day_of(source) in days]
    lasts = [next(source for source in recent if day_of(source) == day) for day in days[:2]]
    # At random, since even steps could meet the same hour or partition every time.
    others = [source for source in random.Random(0).sample(recent, len(recent)) if source not in lasts]
    chosen: list[LogFile] = []
    for source in (lasts + others)[:most]:
        if len(chosen) < _FEWEST_FILES or sum(each.size for each in chosen) + source.size <= _MOST_BYTES:
            chosen.append(source)
    return chosen


def dated_paths(finder: FileFinder, paths: Sequence[str], spans: Mapping[LogFile, tuple[date, date]]) -> list[str]:
    """Return the paths with {date} where it finds the same files, so that a night needn't look at them all.

    `spans` has the first and last day of each sampled file's rows. A date in a path may be only that of an export.
    """
    if any(
        (day := day_of(each)) and not day - DAY <= first <= last <= day + DAY for each, (first, last) in spans.items()
    ):
        return list(paths)
    found = {path: find_files(finder, path) for path in paths}
    patterns = {path: _pattern(path, sources) for path, sources in found.items()}
    replacements: dict[str, str] = {}
    for pattern in filter(None, set(patterns.values())):
        alike = [path for path in paths if patterns[path] == pattern]
        sources = [source for path in alike for source in found[path]]
        names_one_day = len(set(map(day_of, sources))) == 1 and _DATE.search(finder.shown(alike[0]))
        if not names_one_day and {s.location for s in find_files(finder, pattern)} == {s.location for s in sources}:
            replacements |= dict.fromkeys(alike, pattern)
    return list(dict.fromkeys(replacements.get(path, path) for path in paths))


def from_folder(path: str, folder: Path) -> str:
    """Return a path that starts at the working folder as a config in `folder` should have it."""
    if is_s3(path):
        return path
    absolute = Path(path).expanduser().absolute()
    return str(absolute.relative_to(folder.absolute()) if absolute.is_relative_to(folder.absolute()) else absolute)


def _pattern(path: str, sources: Sequence[LogFile]) -> str | None:
    patterns = {dated.pattern if (dated := _dated(source.location)) else None for source in sources}
    if is_dated(path) or len(patterns) > 1 or not (pattern := patterns.pop()) or WILDCARD.search(pattern):
        return None
    # A dated folder stands for all its files, which may be more than a glob asked for.
    return None if WILDCARD.search(path) and not _DATE.search(PurePath(sources[0].location).name) else pattern


def _dated(location: str) -> _Dated | None:
    for match in [*_DATE.finditer(location)][-1:]:
        year, first, month, second, day = match.groups()
        field = "{date}" if first == second == "-" else f"{{date:%Y{first}%m{second}%d}}"
        with suppress(ValueError):
            pattern = location[: match.start()] + field + location[match.end() :].partition("/")[0]
            return _Dated(date(int(year), int(month), int(day)), pattern)
    return None
