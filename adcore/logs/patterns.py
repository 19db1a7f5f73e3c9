"""Matching glob patterns against files on disk or S3 keys. Paths and patterns are tuples of their segments."""

import os
import re
import stat
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from adcore.errors import LogError

WILDCARD = re.compile(r"[*?[]")

_NOT_DATA = ("_", ".", "lost+found")
"""The starts of names that wildcards skip, such as _SUCCESS."""

Segments = tuple[str, ...]


def is_match(segments: Segments, pattern: Segments) -> bool:
    """Return whether a path matches a glob pattern, where a matching folder stands for all the files under it.

    A name that starts with _ or a dot matches only where the pattern spells out that start.
    """
    if not segments:
        return _is_complete(pattern)
    return any(is_match(segments[1:], rest) for rest in _remainders(segments[0], pattern))


def walk(path: Path, pattern: Segments) -> Iterator[Path]:
    """Yield the files under a path that match a pattern, by the rules of `is_match`.

    Links are followed, and a broken link or an unreadable folder raises.
    """
    visited: set[tuple[Path, Segments]] = set()

    def visit(path: Path, pattern: Segments, listed_in: Path | None) -> Iterator[Path]:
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
                yield from visit(path / pattern[0], pattern[1:], None)
                return
            for name in sorted(os.listdir(path)):  # noqa: PTH208
                for rest in _remainders(name, pattern):
                    yield from visit(path / name, rest, real)
        except (FileNotFoundError, NotADirectoryError):
            if path.is_symlink():
                raise LogError(f"{path}: it links to {path.readlink()}, which doesn't exist") from None
        except OSError as error:
            raise LogError(f"{path}: {error.strerror}") from None

    return visit(path, pattern, None)


def _is_complete(pattern: Segments) -> bool:
    """Return whether the rest of a pattern needs no further segment: it is empty, or has only `**`."""
    return all(segment == "**" for segment in pattern)


def _remainders(name: str, pattern: Segments) -> Iterator[Segments]:
    """Yield each remainder of the pattern that can be left after matching one file or folder name."""
    visible = not name.startswith(_NOT_DATA)
    if not pattern or pattern[0] == "**":
        yield from [pattern] if visible else []
        yield from _remainders(name, pattern[1:]) if pattern[1:] else []
    elif (visible or pattern[0].startswith(_NOT_DATA)) and fnmatchcase(name, pattern[0]):
        yield pattern[1:]
