"""Progress bars on a terminal, and plain lines elsewhere."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

Item = TypeVar("Item")

logger = logging.getLogger(__name__)
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    TimeElapsedColumn(),
    console=console,
    transient=True,
    disable=True,
)


class _ConsoleHandler(logging.Handler):
    """A log handler that prints through the progress bars' console, so that lines and bars don't collide."""

    def emit(self, record: logging.LogRecord) -> None:
        """Print a log record's message."""
        console.print(record.getMessage())


@contextmanager
def show_progress() -> Iterator[None]:
    """Show adcore's log lines on standard error during the body, with progress bars if that is a terminal.

    This is for the command line. A program that imports adcore gets log records and nothing else.
    """
    library, handler = logging.getLogger("adcore"), _ConsoleHandler()
    library.setLevel(logging.INFO)
    library.addHandler(handler)
    library.propagate = False  # Prefect's handler on the root would print each line again
    _bars.disable = not console.is_terminal
    try:
        yield
    finally:
        library.removeHandler(handler)
        library.propagate = True


@contextmanager
def _bar(description: str, total: int | None) -> Iterator[TaskID]:
    """Show a progress bar during the body, and yield its id.

    The display runs only while there are bars, so that it can't garble a prompt.
    """
    bar = _bars.add_task(description, total=total)
    _bars.start()
    try:
        yield bar
    finally:
        _bars.remove_task(bar)
        if not _bars.tasks:
            _bars.stop()


@contextmanager
def progress_step(description: str) -> Iterator[None]:
    """Show that a step of unknown length is running: as a bar on a terminal, and otherwise as a log line."""
    if _bars.disable:
        logger.info("%s ...", description)
    with _bar(description, None):
        yield


def track(items: Collection[Item], description: str) -> Iterator[Item]:
    """Yield the items, advancing a progress bar after each."""
    with _bar(description, len(items)) as bar:
        for item in items:
            yield item
            _bars.advance(bar)
