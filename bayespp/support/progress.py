"""Long work announces itself here; the command line listens and draws the bars."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

type Advance = Callable[[float], None]

_display: ContextVar[Any] = ContextVar("display", default=None)


@contextmanager
def task(description: str, total: float | None = None) -> Iterator[Advance]:
    """Yield a function, safe to call from any thread, that counts finished work."""
    display = _display.get()
    if display is None:
        yield lambda done: None
        return
    bar = display.add_task(description, total=total)
    try:
        yield lambda done: display.advance(bar, done)
    finally:
        display.remove_task(bar)


@contextmanager
def shown() -> Iterator[None]:
    """Draw the tasks begun inside this block on standard error, if that is a terminal."""
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    console = Console(stderr=True)
    quiet = not console.is_terminal
    columns = (*Progress.get_default_columns()[:3], TimeElapsedColumn())
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=quiet
    ) as display:
        token = _display.set(display)
        try:
            yield
        finally:
            _display.reset(token)
