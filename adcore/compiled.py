"""Compiled loops, and the threads that run them.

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
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Result = TypeVar("Result")

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]

# Reassociation lets sums vectorise; NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "nsz", "contract"}, "no_cfunc_wrapper": True}
_most_threads = sys.maxsize
_this_thread = threading.local()


def kernel(function: Function) -> Function:
    return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A piece of a kernel. It can't allocate, which spares it counting references to its arrays."""
    return cast(Function, numba.njit(forceinline=True, _nrt=False, no_cpython_wrapper=True, **_OPTIONS)(function))


def thread_count() -> int:
    """Work that is on the pool already gets no more of it."""
    return 1 if hasattr(_this_thread, "pooled") else min(int(numba.config.NUMBA_NUM_THREADS), _most_threads)


def limit_threads(most: int) -> None:
    global _most_threads
    _most_threads = most


def in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    if len(items) < 2 or thread_count() < 2:
        return [function(item) for item in items]
    return list(_pool(os.getpid(), thread_count()).map(function, items))


@cache
def _pool(process_id: int, threads: int) -> ThreadPoolExecutor:
    """One pool a process, since a forked child inherits a pool without its threads."""
    return ThreadPoolExecutor(threads, f"adcore-{process_id}", setattr, (_this_thread, "pooled", True))
