"""The files that a pattern matches, on disk or among an S3 listing's keys."""

import os
import re
import stat
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from adcore.errors import LogError

WILDCARD = re.compile(r"[*?[]")

_NOT_DATA = ("_", ".", "lost+found")

Parts = tuple[str, ...]


def is_match(parts: Parts, pattern: Parts) -> bool:
    """As a glob, but a folder stands for its files, and only a name spelt out may start with _ or a dot."""
    if not parts:
        return _is_complete(pattern)
    return any(is_match(parts[1:], rest) for rest in _after(parts[0], pattern))


def walk(path: Path, pattern: Parts) -> Iterator[Path]:
    """The files under a path that `is_match` takes. Links are followed, and what can't be read is an error."""
    visited: set[tuple[Path, Parts]] = set()

    def under(path: Path, pattern: Parts, listed_in: Path | None) -> Iterator[Path]:
        try:
            mode = path.stat().st_mode
            if not stat.S_ISDIR(mode):
                yield from [path] if stat.S_ISREG(mode) and _is_complete(pattern) else []
                return
            real = path.resolve()
            if (real, pattern) in visited or (listed_in and listed_in.is_relative_to(real)):  # a link that leads back
                return
            visited.add((real, pattern))
            if pattern and not WILDCARD.search(pattern[0]):
                yield from under(path / pattern[0], pattern[1:], None)
                return
            for name in sorted(os.listdir(path)):  # noqa: PTH208
                for rest in _after(name, pattern):
                    yield from under(path / name, rest, real)
        except (FileNotFoundError, NotADirectoryError):
            if path.is_symlink():
                raise LogError(f"{path}: it links to {path.readlink()}, which doesn't exist") from None
        except OSError as error:
            raise LogError(f"{path}: {error.strerror}") from None

    return under(path, pattern, None)


def _is_complete(pattern: Parts) -> bool:
    return all(part == "**" for part in pattern)


def _after(name: str, pattern: Parts) -> Iterator[Parts]:
    """Each rest of the pattern that can follow a name."""
    visible = not name.startswith(_NOT_DATA)
    if not pattern or pattern[0] == "**":
        yield from [pattern] if visible else []
        yield from _after(name, pattern[1:]) if pattern[1:] else []
    elif (visible or pattern[0].startswith(_NOT_DATA)) and fnmatchcase(name, pattern[0]):
        yield pattern[1:]
