"""A digest of the package's own source, which tells one version of the code from another."""

import hashlib
import os
from functools import cache
from pathlib import Path


@cache
def source_digest() -> str:
    """Return a digest of the names and contents of the Python and SQL files, wherever they are installed."""
    package, sha256 = str(Path(__file__).parent), hashlib.sha256()
    # In a checkout, flows/, tasks/ and sql/ are symlinks.
    for folder, subfolders, names in os.walk(package, followlinks=True):
        subfolders[:] = sorted(name for name in subfolders if name.isidentifier() and name != "__pycache__")
        for name in sorted(names):
            if name.endswith((".py", ".sql")) and not name.startswith("."):
                content = Path(folder, name).read_bytes()
                sha256.update(f"{folder.removeprefix(package)}/{name} {len(content)}\n".encode() + content)
    return sha256.hexdigest()[:16]
