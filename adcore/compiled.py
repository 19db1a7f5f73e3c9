"""Compiling loops with numba, and the threads that run them. A kernel is a function compiled with `kernel`.

Kernels are serial and release the GIL. numba's own pools are avoided: one aborts when two Python threads
call it, the other kills forked children.
"""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numpy.typing import NDArray

from adcore.package import source_digest

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Result = TypeVar("Result")

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]

# Reassociation lets sums vectorise; NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "nsz", "contract"}, "no_cfunc_wrapper": True}
_max_threads = sys.maxsize
_this_thread = threading.local()


class _NamedBySource(CompileResultCacheImpl):  # type: ignore[misc]
    """numba's naming of a kernel's cache files, with the digest of the package's source in front."""

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        """Return the stem of a kernel's cache files, starting with the source digest."""
        # In the name, and not only in the index, so that old and new processes never write the same file.
        return f"{source_digest()}-{super().get_filename_base(fullname, abiflags)}"


class _PackageCache(FunctionCache):  # type: ignore[misc]
    """numba's cache, keyed on the whole package. Its own key misses code that is inlined from another file."""

    _impl_class = _NamedBySource

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Save a compiled kernel, and remove what other versions of the package left in its folder."""
        super().save_overload(signature, compiled)
        for path in Path(self.cache_path).glob("*.nb[ic]"):
            if not path.name.startswith(source_digest()):
                with suppress(OSError):  # another process got there first, or owns it
                    path.unlink()


def kernel(function: Function) -> Function:
    """Compile a function on its first call, and keep the code on disk until the package changes."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = _PackageCache(function)  # all that `cache=True` does, but with this class
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Compile a function to be inlined into kernels.

    It can't allocate, which spares it counting references to arrays.
    """
    return cast(Function, numba.njit(forceinline=True, _nrt=False, no_cpython_wrapper=True, **_OPTIONS)(function))


def thread_count() -> int:
    """Return how many threads the caller may use: 1 on a thread of the pool, and otherwise the process's limit."""
    return 1 if hasattr(_this_thread, "pooled") else min(int(numba.config.NUMBA_NUM_THREADS), _max_threads)


def limit_threads(max_threads: int) -> None:
    """Set the most threads that `thread_map` uses in this process."""
    global _max_threads
    _max_threads = max_threads


def thread_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply a function to each item on the process's thread pool, and return the results in order."""
    if len(items) < 2 or thread_count() < 2:
        return [function(item) for item in items]
    return list(_pool(os.getpid(), thread_count()).map(function, items))


@cache
def _pool(process_id: int, threads: int) -> ThreadPoolExecutor:
    """Return the shared thread pool of a process. It is keyed by id, since a forked child inherits no threads."""
    return ThreadPoolExecutor(threads, f"adcore-{process_id}", setattr, (_this_thread, "pooled", True))
