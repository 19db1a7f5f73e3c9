"""Reading the dates in files' paths, to choose which files to sample and how a config should name them all."""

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
_RECENT_DAYS = 7
"""How many of the latest days are sampled. More takes in outdated columns; fewer misses part of the week."""
_MIN_FILES = 3
"""How many files are sampled however large they are. More takes longer; fewer sees too few days or hours."""
_MAX_BYTES = 100e6
"""The total size beyond which no further file is sampled. Higher takes longer; lower sees fewer files."""


class _DatedPath(NamedTuple):
    """The date in a file's path, and the pattern that would find the file's like on any day."""

    day: date
    pattern: str
    """The path up to the file or folder whose name completes the date, with {date} in it."""


def find_files(finder: FileFinder, pattern: str) -> list[LogFile]:
    """Return the non-empty files that a pattern matches on any date, or raise if there are none."""
    found = finder.find([wildcard_for_date(pattern)], [date.min])
    if log_files := [log_file for log_file in found if log_file.size]:
        return log_files
    raise LogError(f"{pattern}: {'no rows' if found else 'no such file'}")


def day_of(log_file: LogFile) -> date | None:
    """Return the date in a file's path, or None if it has none."""
    return dated.day if (dated := _parse_date(log_file.location)) else None


def files_to_sample(log_files: Sequence[LogFile], max_files: int) -> list[LogFile]:
    """Return up to `max_files` recent files: the last of each of the two newest days, and then others at random.

    The last file of the day before the newest shows how late a whole day goes.
    """
    ordered = sorted(
        set(log_files), key=lambda log_file: (day_of(log_file) or date.min, log_file.location), reverse=True
    )
    days = list(dict.fromkeys(map(day_of, ordered)))[:_RECENT_DAYS]
    recent = [log_file for log_file in ordered if day_of(log_file) in days]
    lasts = [next(log_file for log_file in recent if day_of(log_file) == day) for day in days[:2]]
    # At random, since even steps could meet the same hour or partition every time.
    others = [log_file for log_file in random.Random(0).sample(recent, len(recent)) if log_file not in lasts]
    chosen: list[LogFile] = []
    for log_file in (lasts + others)[:max_files]:
        if len(chosen) < _MIN_FILES or sum(other.size for other in chosen) + log_file.size <= _MAX_BYTES:
            chosen.append(log_file)
    return chosen


def dated_paths(finder: FileFinder, paths: Sequence[str], spans: Mapping[LogFile, tuple[date, date]]) -> list[str]:
    """Return the paths with {date} where it finds the same files, so that a night needn't look at them all.

    `spans` has the first and last day of each sampled file's rows. A date in a path may be only that of an export.
    """
    if any(
        (day := day_of(log_file)) and not day - DAY <= first <= last <= day + DAY
        for log_file, (first, last) in spans.items()
    ):
        return list(paths)
    found = {path: find_files(finder, path) for path in paths}
    patterns = {path: _shared_date_pattern(path, log_files) for path, log_files in found.items()}
    replacements: dict[str, str] = {}
    for pattern in filter(None, set(patterns.values())):
        alike = [path for path in paths if patterns[path] == pattern]
        log_files = [log_file for path in alike for log_file in found[path]]
        names_one_day = len(set(map(day_of, log_files))) == 1 and _DATE.search(finder.resolved(alike[0]))
        if not names_one_day and {log_file.location for log_file in find_files(finder, pattern)} == {
            log_file.location for log_file in log_files
        }:
            replacements |= dict.fromkeys(alike, pattern)
    return list(dict.fromkeys(replacements.get(path, path) for path in paths))


def path_for_config(path: str, folder: Path) -> str:
    """Rewrite a path given from the working folder for a config in `folder`: relative if inside it, else absolute."""
    if is_s3(path):
        return path
    absolute = Path(path).expanduser().absolute()
    return str(absolute.relative_to(folder.absolute()) if absolute.is_relative_to(folder.absolute()) else absolute)


def _shared_date_pattern(path: str, log_files: Sequence[LogFile]) -> str | None:
    """Return the one {date} pattern that all of a path's files share, or None if none can safely replace the path."""
    patterns = {dated.pattern if (dated := _parse_date(log_file.location)) else None for log_file in log_files}
    if is_dated(path) or len(patterns) > 1 or not (pattern := patterns.pop()) or WILDCARD.search(pattern):
        return None
    # A dated folder stands for all its files, which may be more than a glob asked for.
    return None if WILDCARD.search(path) and not _DATE.search(PurePath(log_files[0].location).name) else pattern


def _parse_date(location: str) -> _DatedPath | None:
    """Return the last date in a path with its {date} pattern, or None if the path has no valid date."""
    for match in [*_DATE.finditer(location)][-1:]:
        year, first, month, second, day = match.groups()
        field = "{date}" if first == second == "-" else f"{{date:%Y{first}%m{second}%d}}"
        with suppress(ValueError):
            pattern = location[: match.start()] + field + location[match.end() :].partition("/")[0]
            return _DatedPath(date(int(year), int(month), int(day)), pattern)
    return None
