"""The process's memory budget, and arrays that spill to disk to stay within it.

A mapped file's pages count against the process only until `release_pages` hands them back. So whatever grows with the
rows is mapped once memory runs short, and a pass over it streams from disk with no change to the code that reads it.
"""

import mmap
import os
import time
import weakref
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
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

# The next three are shares of the budget less LIBRARY_BYTES. They add up to more than 1, since lasting arrays and the
# database are never at their largest together with the solver's vectors.
_IN_MEMORY_SHARE = 0.2
"""The share for long-lived arrays, beyond which they spill. Higher risks the budget; lower reads more from disk."""
_WORK_SHARE = 0.65
"""The share for a step's working arrays. Higher risks the budget; lower refuses or splits work that would fit."""
_DATABASE_SHARE = 0.5
"""The share for DuckDB. Higher risks the budget; lower makes it spill sooner."""
_RELEASE_SHARE = 0.6
"""The share of the whole budget in use at which mapped pages are released.

Higher risks the budget; lower rereads more.
"""
_SECONDS_BETWEEN_CHECKS = 0.02
"""The least time between checks of the memory in use. Longer lets it overshoot; shorter costs system calls."""
_SEGMENT_BYTES = 1 << 26
"""The least size of a spill file. Larger files give their space back later; smaller ones use more descriptors."""


@dataclass
class _Segment:
    """A nameless, memory-mapped spill file, filled from the front. It is deleted with its last array."""

    file: IO[bytes]
    mapping: mmap.mmap
    filled: int = 0


@dataclass
class _Budget:
    """The process's memory limit and spill folder, with the state of its long-lived arrays and mappings."""

    total: float = float("inf")
    folder: Path | None = None
    in_memory_bytes: int = 0
    next_check: float = 0
    segment: _Segment | None = None
    mappings: "weakref.WeakSet[mmap.mmap]" = field(default_factory=weakref.WeakSet)
    lock: RLock = field(default_factory=RLock)

    def share(self, share: float) -> float:
        """Return the bytes in a share of what the budget has beyond LIBRARY_BYTES."""
        return share * (self.total - LIBRARY_BYTES)


_budget = _Budget()


def set_budget(total: float, folder: Path) -> None:
    """Set the process's memory budget in bytes, and the folder to which arrays spill."""
    _budget.total, _budget.folder, _budget.segment = total, folder, None


def working_bytes() -> float:
    """Return the bytes that a step may have in memory at once for its own work."""
    return _budget.share(_WORK_SHARE)


def database_bytes() -> float:
    """Return the bytes that DuckDB may use."""
    return _budget.share(_DATABASE_SHARE)


def require(size: float, job: str, remedy: str) -> None:
    """Raise an error that says which budget a job needs, if its `size` in bytes exceeds the working memory."""
    if size > working_bytes():
        needed = LIBRARY_BYTES + size / _WORK_SHARE
        raise AdcoreError(
            f"{job} needs a memory budget of {needed / 1e9 + 0.05:.1f} GB, and has {_budget.total / 1e9:.1f} GB; "
            f"raise memory.gigabytes, or {remedy}"
        )


def spill_if_needed(array: Array) -> Array:
    """Return a long-lived array itself while the budget has room, and otherwise a memory-mapped copy on disk."""
    with _budget.lock:
        if array.nbytes and _budget.in_memory_bytes + array.nbytes > _budget.share(_IN_MEMORY_SHARE):
            try:
                return cast(Array, _copy_to_disk(array))
            except OSError as error:
                raise AdcoreError(f"{_budget.folder}: {error.strerror}, for what doesn't fit in memory") from error
        _count_in_memory(array.nbytes)
    weakref.finalize(array, _count_in_memory, -array.nbytes)
    return array


def map_file(path: Path) -> mmap.mmap:
    """Memory-map a file read-only, so that `release_pages` can drop its pages."""
    with path.open("rb") as file:
        return _track_mapping(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def release_pages() -> None:
    """Drop all mapped files' pages from memory, if the process is near its budget.

    It is cheap to call often, and safe at any time: a page that is wanted again is read again.
    """
    if time.monotonic() < _budget.next_check:
        return
    _budget.next_check = time.monotonic() + _SECONDS_BETWEEN_CHECKS
    if _process(os.getpid()).memory_info().rss > _RELEASE_SHARE * _budget.total:
        with _budget.lock:
            mappings = list(_budget.mappings)
        for mapping in mappings:
            mapping.madvise(mmap.MADV_DONTNEED)


@cache
def _process(process_id: int) -> psutil.Process:
    """Return the handle on a process, which is slow to make."""
    return psutil.Process(process_id)


def _count_in_memory(size: int) -> None:
    """Add bytes, which may be negative, to the total of long-lived arrays in memory."""
    with _budget.lock:
        _budget.in_memory_bytes += size


def _track_mapping(mapping: mmap.mmap) -> mmap.mmap:
    """Register a mapping for `release_pages`, and return it."""
    with _budget.lock:
        _budget.mappings.add(mapping)
    return mapping


def _copy_to_disk(array: np.ndarray) -> np.ndarray:
    """Write an array to a spill file, and return a memory-mapped view of the copy."""
    segment, size = _budget.segment, -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    if not segment or segment.filled + size > len(segment.mapping):
        # Segments grow with their number, since each holds a file descriptor.
        length = max(size, _SEGMENT_BYTES << len(_budget.mappings) // 64)
        file = TemporaryFile(dir=_budget.folder)  # noqa: SIM115
        file.truncate(length)
        segment = _budget.segment = _Segment(file, _track_mapping(mmap.mmap(file.fileno(), length)))
    start, segment.filled = segment.filled, segment.filled + size
    # Written, not copied through the mapping, so that a full disk is an error and not a crash.
    segment.file.seek(start)
    segment.file.write(cast(Any, np.ascontiguousarray(array)))
    segment.file.flush()
    copy = np.ndarray(array.shape, array.dtype, segment.mapping, start)
    if hasattr(mmap, "MADV_REMOVE"):
        weakref.finalize(copy, _free_disk_space, segment.mapping, start, size).atexit = False
    return copy


def _free_disk_space(mapping: mmap.mmap, start: int, size: int) -> None:
    """Give back a collected array's disk space, by punching a hole in its spill file."""
    with suppress(OSError):  # on a file system without holes, the space comes back with the whole segment
        mapping.madvise(mmap.MADV_REMOVE, start, size)
