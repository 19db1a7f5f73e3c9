"""Checksums of the cache's files. Each lies beside its file, as `<name>.crc32`.

They guard against a failing disk, a crash or an interrupted copy, so CRC-32 is enough. Every night reads its whole
window for this, and zlib-ng has the processor compute it, where Python's zlib uses tables.
"""

import re
from pathlib import Path

from zlib_ng import zlib_ng

from adcore.files import atomic_write

_CHUNK_BYTES = 1 << 22
"""How much of a file is read at a time. More falls out of the processor's cache; less waits more for the GIL."""
_RECORD = re.compile(rb"\d+ [0-9a-f]{8}\n")
"""The content of a checksum file: the size in bytes, and the CRC-32 in hex."""


def checksum_path(path: Path) -> Path:
    """Return the path of a file's checksum file."""
    return path.with_name(f"{path.name}.crc32")


def write_checksum(path: Path) -> None:
    """Record a file's size and CRC-32 in a checksum file beside it."""
    with atomic_write(checksum_path(path)) as temporary:
        temporary.write_bytes(_size_and_crc(path))


def matches_checksum(path: Path) -> bool | None:
    """Return whether the file is as it was written, or None if its checksum is itself missing or damaged."""
    try:
        recorded = checksum_path(path).read_bytes()
    except OSError:
        return None
    if not _RECORD.fullmatch(recorded):
        return None
    try:
        return recorded == _size_and_crc(path)
    except OSError:
        return False


def _size_and_crc(path: Path) -> bytes:
    """Read a file, and return its size and CRC-32 as the line that a checksum file stores."""
    size, crc, chunk = 0, 0, memoryview(bytearray(min(path.stat().st_size + 1, _CHUNK_BYTES)))
    with path.open("rb", buffering=0) as file:
        while count := file.readinto(chunk):
            size, crc = size + count, zlib_ng.crc32(chunk[:count], crc)
    return b"%d %08x\n" % (size, crc)
