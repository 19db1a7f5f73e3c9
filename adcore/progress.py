"""Progress bars on a terminal, and plain lines elsewhere."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

Item = TypeVar("Item")

logger = logging.getLogger(__name__)
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

_bars = Progress(TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn(), console=console, transient=True)


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        console.print(record.getMessage())


@contextmanager
def showing_progress() -> Iterator[None]:
    """For the command line. A program that imports adcore gets log records and nothing else."""
    library, handler = logging.getLogger("adcore"), _ConsoleHandler()
    library.setLevel(logging.INFO)
    library.addHandler(handler)
    _bars.disable = not console.is_terminal
    try:
        with _bars:
            yield
    finally:
        library.removeHandler(handler)


@contextmanager
def working_on(description: str) -> Iterator[None]:
    logger.info("%s ...", description)
    bar = _bars.add_task(description, total=None)
    try:
        yield
    finally:
        _bars.remove_task(bar)


def track(items: Collection[Item], description: str) -> Iterator[Item]:
    bar = _bars.add_task(description, total=len(items))
    try:
        for item in items:
            yield item
            _bars.advance(bar)
    finally:
        _bars.remove_task(bar)
