"""The process's memory budget, and arrays that move to disk to keep it.

A mapped file's pages count against the process only until `release_pages` hands them back. So whatever grows with the
rows is mapped once memory runs short, and a pass over it streams from disk with no change to the code that reads it.
"""

import mmap
import time
import weakref
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from threading import RLock
from typing import IO, Any, TypeVar, cast

import numpy as np
import psutil

from adcore.errors import AdcoreError

Array = TypeVar("Array", bound=np.ndarray)

LIBRARY_BYTES = 500e6
"""The bytes that a process takes before it has any rows."""

# Shares of the rest. Kept arrays and the database are never at their largest together with the solver's vectors.
_KEPT_SHARE, _WORK_SHARE, _DATABASE_SHARE = 0.2, 0.65, 0.5
_RELIEF_SHARE = 0.6
_SECONDS_BETWEEN_LOOKS = 0.02
_SEGMENT_BYTES = 1 << 26


@dataclass
class _Segment:
    """A nameless file, filled from the front. It goes when its last array does."""

    file: IO[bytes]
    mapping: mmap.mmap
    filled: int = 0


@dataclass
class _Budget:
    total: float = float("inf")
    folder: Path | None = None
    kept: int = 0
    next_look: float = 0
    segment: _Segment | None = None
    mappings: "weakref.WeakSet[mmap.mmap]" = field(default_factory=weakref.WeakSet)
    lock: RLock = field(default_factory=RLock)

    def share(self, share: float) -> float:
        return share * (self.total - LIBRARY_BYTES)


_budget = _Budget()


def set_budget(total: float, folder: Path) -> None:
    """`folder` takes what doesn't fit."""
    _budget.total, _budget.folder, _budget.segment = total, folder, None


def working_bytes() -> float:
    """The bytes for what a step needs in memory all at once."""
    return _budget.share(_WORK_SHARE)


def database_bytes() -> float:
    return _budget.share(_DATABASE_SHARE)


def require(size: float, job: str, remedy: str) -> None:
    if size > working_bytes():
        needed = LIBRARY_BYTES + size / _WORK_SHARE
        raise AdcoreError(
            f"{job} needs a memory budget of {needed / 1e9 + 0.05:.1f} GB, and has {_budget.total / 1e9:.1f} GB; "
            f"raise memory.gigabytes, or {remedy}"
        )


def spill_if_needed(array: Array) -> Array:
    """An array that will last: itself while there is room, or else a copy on disk."""
    with _budget.lock:
        if array.nbytes and _budget.kept + array.nbytes > _budget.share(_KEPT_SHARE):
            try:
                return cast(Array, _on_disk(array))
            except OSError as error:
                raise AdcoreError(f"{_budget.folder}: {error.strerror}, for what doesn't fit in memory") from error
        _count(array.nbytes)
    weakref.finalize(array, _count, -array.nbytes)
    return array


def map_file(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return _tracked(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def release_pages() -> None:
    """Safe at any time: a page that is wanted again is read again."""
    if time.monotonic() < _budget.next_look:
        return
    _budget.next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
    if psutil.Process().memory_info().rss > _RELIEF_SHARE * _budget.total:
        with _budget.lock:
            mappings = list(_budget.mappings)
        for mapping in mappings:
            mapping.madvise(mmap.MADV_DONTNEED)


def _count(size: int) -> None:
    with _budget.lock:
        _budget.kept += size


def _tracked(mapping: mmap.mmap) -> mmap.mmap:
    with _budget.lock:
        _budget.mappings.add(mapping)
    return mapping


def _on_disk(array: np.ndarray) -> np.ndarray:
    segment, size = _budget.segment, -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    if not segment or segment.filled + size > len(segment.mapping):
        # Segments grow with their number, since each holds a file descriptor.
        length = max(size, _SEGMENT_BYTES << len(_budget.mappings) // 64)
        file = TemporaryFile(dir=_budget.folder)  # noqa: SIM115
        file.truncate(length)
        segment = _budget.segment = _Segment(file, _tracked(mmap.mmap(file.fileno(), length)))
    start, segment.filled = segment.filled, segment.filled + size
    # Written, not copied through the mapping, so that a full disk is an error and not a crash.
    segment.file.seek(start)
    segment.file.write(cast(Any, np.ascontiguousarray(array)))
    segment.file.flush()
    copy = np.ndarray(array.shape, array.dtype, segment.mapping, start)
    if hasattr(mmap, "MADV_REMOVE"):
        weakref.finalize(copy, _free, segment.mapping, start, size).atexit = False
    return copy


def _free(mapping: mmap.mmap, start: int, size: int) -> None:
    with suppress(OSError):  # on a file system without holes, the space comes back with the whole segment
        mapping.madvise(mmap.MADV_REMOVE, start, size)
