"""Progress bars, on standard error, if a person is watching. Nested work shares one display."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

_Item = TypeVar("_Item")
_shown: list["Progress"] = []


def with_progress(items: Iterable[_Item], total: int, description: str) -> Iterator[_Item]:
    """Pass `items` through, with a bar."""
    with progress_bar(description, total) as advance:
        for item in items:
            yield item
            advance()


@contextmanager
def progress_bar(description: str, total: int | None = None) -> Iterator[Any]:
    """Yield a function that counts one step. Without a `total`, the bar only shows the time."""
    from rich.console import Console

    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        yield lambda: None
        return
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = "{task.description}", BarColumn(), TimeElapsedColumn()
    outer = next(iter(_shown), None)
    display = outer or Progress(*columns, console=console, transient=True)
    with nullcontext() if outer else display:
        task = display.add_task(description, total=total)
        _shown.append(display)
        try:
            yield lambda: display.advance(task)
        finally:
            _shown.remove(display)
            display.remove_task(task)
