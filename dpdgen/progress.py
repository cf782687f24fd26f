"""Long steps announce themselves here. Nothing is shown unless a display is installed."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

type Update = Callable[[float], None]
type Display = Callable[[str], AbstractContextManager[Update]]

_displays: list[Display] = []


@contextmanager
def step(title: str) -> Iterator[Update]:
    """Announce a step. Call the value with the fraction done, where that is known."""
    if _displays:
        with _displays[-1](title) as update:
            yield update
    else:
        yield lambda fraction: None


@contextmanager
def shown_by(display: Display) -> Iterator[None]:
    """Send the steps inside this block to `display`."""
    _displays.append(display)
    try:
        yield
    finally:
        _displays.pop()
