"""Keeping compiled kernels on disk, in place of numba's own cache.

That one misses a change to code that is inlined from another file, ignores a folder that it can't write to, raises if
it has none, and runs whatever it finds.
"""

import logging
import os
import pickle
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import AppDirs

from adcore.files import atomic_write, digest
from adcore.package import source_digest

logger = logging.getLogger(__name__)

_PACKAGE = Path(__file__).resolve().parent
_BYTECODE = _PACKAGE / "__pycache__"


class KernelCache(NullCache):  # type: ignore[misc]
    """One kernel's compiled code, in a file for each signature, processor and version of the package's source."""

    def __init__(self, function: Callable[..., Any]) -> None:
        # The digest is taken now, at import: by the first call, an upgrade may have changed the files.
        self._stem = f"{source_digest()}-{function.__module__}.{function.__qualname__}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the kernel as it was compiled for a signature, or None if no trusted file has it."""
        context.refresh()
        for folder in _folders():
            with suppress(OSError, EOFError, pickle.UnpicklingError):  # a power cut may leave a file short
                if _is_trusted(path := folder / self._file_name(signature, context.codegen())):
                    return CompileResult._rebuild(context, *pickle.loads(path.read_bytes()))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Save a compiled kernel, for all users to read, in the first trusted folder that can be written."""
        if compiled.library.has_dynamic_globals:  # it holds addresses in this process
            return
        for folder in _trusted_folders():
            with suppress(OSError):
                with atomic_write(folder / self._file_name(signature, compiled.codegen)) as temporary:
                    temporary.touch(0o600)
                    temporary.write_bytes(dumps(compiled._reduce()))
                    temporary.chmod(0o644)
                _remove_other_versions(folder)
                return
        _warn_not_saved()

    def _file_name(self, signature: Any, codegen: Any) -> str:
        """Return the name of the file for a signature on this processor."""
        target = digest(str(signature), codegen.magic_tuple(), numba.__version__, sys.implementation.cache_tag)
        return f"{self._stem}-{target}.nbc"


def claim_precompiling() -> Path | None:
    """Create and return the file that says a process has set out to compile this version's kernels.

    Return None if one already has, or if there is nowhere to keep them.
    """
    name = f"{source_digest()}-precompiled-{digest(numba.__version__, sys.implementation.cache_tag)}.nbc"
    for folder in _trusted_folders():
        with suppress(OSError):
            try:
                (claim := folder / name).touch(0o644, exist_ok=False)
            except FileExistsError:
                return None
            return claim
    return None


def _trusted_folders() -> Iterator[Path]:
    """Yield the trusted folders for kernels in order, creating each when it is reached."""
    for folder in _folders():
        with suppress(OSError):
            _make_folder(folder)
            if _is_trusted(folder):
                yield folder


@cache
def _folders() -> list[Path]:
    """Return where kernels are kept: under NUMBA_CACHE_DIR, or else beside the source and in the user's cache."""
    installation = f"adcore-{digest(str(_PACKAGE))}"
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, installation).resolve()]
    users = Path(AppDirs("numba", appauthor=False).user_cache_dir, installation)
    return [_BYTECODE / "kernels", *([users.resolve()] if users.is_absolute() else [])]  # "~" stays without a home


def _is_trusted(path: Path) -> bool:
    """Return whether only root, this user and the package's owner can change a path, or the folders above it.

    The folders that hold the package aren't looked at, since whoever can change those can change its code.
    """
    owners = {0, os.geteuid(), _PACKAGE.stat().st_uid}
    folder = path if path.is_dir() else path.parent
    for each in (path, *(parent for parent in path.parents if not _BYTECODE.is_relative_to(parent))):
        status = each.lstat()
        is_shared_safely = status.st_mode & stat.S_ISVTX and each in folder.parents  # as /tmp is
        if status.st_uid not in owners or (status.st_mode & (stat.S_IWGRP | stat.S_IWOTH) and not is_shared_safely):
            return False
    return True


def _make_folder(folder: Path) -> None:
    """Create a folder and any missing above it, for all to read and only this user to write, whatever the umask."""
    for each in reversed((folder, *folder.parents)):
        with suppress(FileExistsError):
            each.mkdir(0o755)
            each.chmod(0o755)


def _remove_other_versions(folder: Path) -> None:
    """Delete the kernels that other versions of the package left in a folder."""
    for path in folder.glob("*.nbc"):
        if not path.name.startswith(source_digest()):
            path.unlink(missing_ok=True)


@cache
def _warn_not_saved() -> None:
    """Log, once, that each process will have to compile."""
    logger.warning(
        "compiled code isn't kept, since %s can't be written or is open to other users; "
        "load a model while building the image, or set NUMBA_CACHE_DIR",
        _folders()[0],
    )
