"""Detecting a file's format, and unpacking it to what DuckDB can parse: Parquet, or UTF-8 with plain line ends."""

import codecs
import io
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePath

import pyarrow as pa

from adcore.errors import LogError
from adcore.logs.dialect import Dialect

_CHUNK_BYTES = 1 << 18
"""How much of a file is checked at a time. More falls out of the processor's cache; less takes more calls."""
_MAX_LINE_BYTES = 1 << 22
"""A longer line is cut between chunks, to bound their memory. DuckDB refuses one half as long in delimited text."""
_PARQUET_MAGIC = b"PAR1"
_COMPRESSIONS = {
    rb"\x1f\x8b": "gzip",
    rb"\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18": "zstd",
    rb"BZh[1-9](1AY&SY|\x17rE8P)": "bz2",
    rb"\x04\x22\x4d\x18": "lz4",
}
_BYTE_ORDER_MARKS = {
    rb"\xef\xbb\xbf": "utf-8-sig",
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "utf-32",
    rb"\xff\xfe|\xfe\xff": "utf-16",
}
_UNREADABLE = {
    rb"PK\x03\x04": "a zip archive or a workbook",
    rb"\xfd7zXZ": "compressed with xz",
    rb"\xff\x06\0\0sNaPpY|\x82SNAPPY": "compressed with Snappy",
    rb"Obj\x01.{1,2}avro": "Avro",
    rb"ORC[\0-\x08\x0e-\x1f]": "ORC",
    rb"ARROW1\0": "Arrow",
} | dict.fromkeys(_COMPRESSIONS, "compressed twice")
"""The first bytes of formats that adcore doesn't read, each with its description for the error."""
_FORMATS_BY_SUFFIX = {".parquet": "parquet", ".csv": "csv", ".tsv": "csv"} | dict.fromkeys(
    (".json", ".jsonl", ".ndjson"), "json"
)
_COMPRESSION_SUFFIX = re.compile(r"\.(gz|gzip|zst|zstd|bz2|lz4)$")
_STARTS_AS_JSON = re.compile(r'\s*(\[\s*)?\{\s*["}]|\s*\[\s*\]\s*$')


def is_parquet(path: Path) -> bool:
    """Return whether a file starts with Parquet's magic bytes."""
    with path.open("rb") as file:
        return file.read(len(_PARQUET_MAGIC)) == _PARQUET_MAGIC


def unpack(path: Path, location: str, dialect: Dialect, copy: Path) -> tuple[str, Path]:
    """Return a file's format and the path to parse: `path` for plain Parquet, or else `copy`, which this writes.

    The copy is decompressed and, if it is text, decoded to UTF-8. DuckDB could decompress, but it silently accepts a
    truncated zstd file or a wrong gzip checksum. For text that needs no change, `copy` is only a link to `path`.
    """
    try:
        if is_parquet(path):
            return "parquet", path
        with path.open("rb") as file:
            compression = _match_magic(file.read(16), _COMPRESSIONS)
        with pa.input_stream(str(path), compression) as stream:
            start = stream.read(16)
        if other := _match_magic(start, _UNREADABLE):
            raise LogError(f"{location}: it is {other}, which adcore doesn't read; use Parquet, JSON or delimited text")
        with pa.input_stream(str(path), compression) as stream:
            if start.startswith(_PARQUET_MAGIC):
                with copy.open("wb") as out:
                    shutil.copyfileobj(stream, out, 1 << 20)
                return "parquet", copy
            stated = (
                _FORMATS_BY_SUFFIX.get(PurePath(_COMPRESSION_SUFFIX.sub("", location.lower())).suffix) or dialect.format
            )
            if stated == "parquet" and start:
                raise LogError(f"{location}: not Parquet, since it lacks the magic bytes at its start")
            marked = _match_magic(start, _BYTE_ORDER_MARKS)
            if compression or marked or not _link_if_plain(path, dialect.encoding, copy):
                _decode(stream, marked or dialect.encoding, location, copy)
    except OSError as error:
        raise LogError(f"{location}: {error.strerror or error}") from None
    with copy.open(encoding="utf-8") as text:
        head = text.read(4096)
    if "\0" in head[:2]:
        hint = 'if it is UTF-16 without a byte-order mark, set logs.encoding = "utf-16-le" or "utf-16-be"'
        raise LogError(f"{location}: not text, since it starts with {start!r}; {hint}")
    return (head and stated) or ("json" if _STARTS_AS_JSON.match(head) else "csv"), copy


def read_chunks(text: Path, size: int = _CHUNK_BYTES, start: int = 0) -> Iterator[bytes]:
    """Yield a file's bytes from `start` on, in chunks of whole lines and of about this size."""
    with text.open("rb") as file:
        while True:
            file.seek(start + size)  # to find the line's end first, since adding to a chunk would copy it
            rest = len(file.readline(_MAX_LINE_BYTES))
            file.seek(start)
            if not (chunk := file.read(size + rest)):
                return
            start += len(chunk)
            yield chunk


def contains(text: Path, wanted: str) -> bool:
    """Return whether a file has this text anywhere."""
    return any(wanted.encode() in chunk for chunk in read_chunks(text))


def _match_magic(start: bytes, meanings: dict[bytes, str]) -> str | None:
    """Return the meaning of the first pattern that matches a file's first bytes, or None."""
    return next((meaning for pattern, meaning in meanings.items() if re.match(pattern, start, re.DOTALL)), None)


def _link_if_plain(path: Path, encoding: str, link: Path) -> bool:
    """Make a link to a file if it is in UTF-8 with plain line ends, and return whether that was done."""
    if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
        return False
    with suppress(UnicodeError, OSError):  # `_decode` says what is wrong, and needs no link
        if all(b"\r" not in chunk and (chunk.isascii() or chunk.decode()) for chunk in read_chunks(path)):
            link.symlink_to(path.absolute())
            return True
    return False


def _decode(stream: pa.NativeFile, encoding: str, location: str, copy: Path) -> None:
    """Write a stream of text to `copy` as UTF-8 with plain line ends, or raise if it isn't in this encoding."""
    try:
        with copy.open("w", encoding="utf-8") as out:
            shutil.copyfileobj(io.TextIOWrapper(stream, encoding), out, 1 << 20)
    except UnicodeError as error:
        near = getattr(error, "object", b"")[max(0, getattr(error, "start", 0) - 20) :][:40]
        example = ', such as "cp1252" for Windows-1252' if encoding.startswith("utf-8") else ""
        raise LogError(f"{location}: not {encoding} text near {near!r}; set logs.encoding{example}") from None
