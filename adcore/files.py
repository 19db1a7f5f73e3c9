"""Writing files so that nobody sees half of one, and naming things by their content."""

import hashlib
import json
import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`. The file or folder made there replaces `path` if the body succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid4().hex}.draft")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        remove(temporary)


def remove(path: Path) -> None:
    """Delete a file, a link or a whole folder, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def digest(*values: object) -> str:
    """Return a hash of plain JSON values, as 16 hex digits.

    Anything else is a TypeError, since its text would change with its class. `config/digests.py` has the rules
    for a digest that is stored.
    """
    _require_plain(values)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def _require_plain(value: Any) -> None:
    """Raise TypeError unless a value is made only of built-in JSON types, tuples and finite floats."""
    # Exact types, since a named tuple gains fields as a dataclass does.
    if type(value) in (list, tuple):
        for item in value:
            _require_plain(item)
    elif type(value) is dict and all(type(key) in (str, int) for key in value):
        _require_plain(list(value.values()))
    elif not (value is None or type(value) in (str, int, bool) or (type(value) is float and math.isfinite(value))):
        raise TypeError(f"digest takes plain JSON values, not {type(value).__name__}: {value!r:.80}")
