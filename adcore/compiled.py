"""Compiling loops with numba, and the threads that run them. A kernel is a function compiled with `kernel`.

Kernels are serial and release the GIL. numba's own pools are avoided: one aborts when two Python threads
call it, the other kills forked children.
"""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numpy.typing import NDArray

from adcore.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Result = TypeVar("Result")

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]

# Reassociation lets sums vectorise; NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "nsz", "contract"}, "no_cfunc_wrapper": True}
_max_threads = sys.maxsize
_this_thread = threading.local()

# A fork waits for any compiling to end, or the child would wait for ever for a thread that it doesn't have.
os.register_at_fork(
    before=global_compiler_lock.acquire,
    after_in_parent=global_compiler_lock.release,
    after_in_child=global_compiler_lock.release,
)


def kernel(function: Function, **options: bool) -> Function:
    """Compile a function on its first call, and keep the code on disk until the package changes."""
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    dispatcher._cache = KernelCache(function)  # all that `cache=True` does, but with this class
    return cast(Function, dispatcher)


def in_place_kernel(function: Function) -> Function:
    """Compile a kernel that neither allocates nor returns arrays, which makes it quicker to compile and to call."""
    return kernel(function, _nrt=False)


def inlined(function: Function) -> Function:
    """Compile a function to be inlined into kernels. Python can't call it.

    It can't allocate, which spares it counting references to arrays.
    """
    options = {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True}
    return cast(Function, numba.njit(**_OPTIONS, **options)(function))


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
