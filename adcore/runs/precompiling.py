"""Compiling kernels in a second process, ahead of the first run after installing.

numba compiles on one thread, while the run's other threads wait. The second process runs `rehearsal.py` on a core that
would be idle, and the run finds its kernels in their cache. What isn't there in time, the run compiles itself.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from adcore.compiled import thread_count
from adcore.config.schema import Config
from adcore.kernel_cache import claim_precompiling
from adcore.resources import available_resources

_MIN_BYTES = 3e9
"""The least memory budget beside which a second process is started. Lower risks the limit; higher helps fewer hosts."""


@contextmanager
def precompiling(config: Config) -> Iterator[None]:
    """Compile kernels in another process during the body, unless that has been done or there is no room for it."""
    with ExitStack() as stack:
        if (claim := claim_precompiling()) and _has_room(config):
            with suppress(OSError):  # the run needs nothing from it
                _start_rehearsal(stack)
        try:
            yield
        except BaseException:
            if claim:  # a first run often fails early, on a mistake in its config
                claim.unlink(missing_ok=True)
            raise


def _has_room(config: Config) -> bool:
    """Return whether there is a second core, and memory for a second process."""
    memory, cores = available_resources()
    return min(cores, thread_count()) > 1 and min(memory, config.memory.bytes or memory) >= _MIN_BYTES


def _start_rehearsal(stack: ExitStack) -> None:
    """Start the rehearsal on one thread, and have the stack end it and delete its files."""
    folder = Path(stack.enter_context(TemporaryDirectory(prefix="adcore-rehearsal-", ignore_cleanup_errors=True)))
    command = [sys.executable, "-P", "-m", "adcore.runs.rehearsal", str(folder)]
    environment = {
        "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
        "NUMBA_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }
    nothing = subprocess.DEVNULL
    process = subprocess.Popen(command, env=os.environ | environment, stdin=nothing, stdout=nothing, stderr=nothing)
    stack.enter_context(process)
    stack.callback(process.kill)
