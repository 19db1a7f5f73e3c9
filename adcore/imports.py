"""Importing large libraries in less of a user's time."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from threading import Thread


@contextmanager
def importing() -> Iterator[None]:
    """Pause garbage collection for a body that imports, and exempt all that exists at its end from later collections.

    What an import makes lasts, so scanning it only costs time. This is for adcore's own processes, not for its library.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


def import_in_background(module: str) -> None:
    """Start to import a module on another thread. Any error is left for the import that needs the module."""

    def try_import() -> None:
        with suppress(Exception):
            import_module(module)

    if module not in sys.modules:
        Thread(target=try_import, name="adcore-import").start()
