"""Progress bars on a terminal. Elsewhere the log's plain lines are all there is."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import track as rich_track

Item = TypeVar("Item")

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    yield from rich_track(
        items, description, total, console=console, transient=True, disable=not console.is_terminal
    )
