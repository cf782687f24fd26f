"""Progress on standard error: bars on a terminal, and plain lines in a log."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from dpdgen.progress import Update, shown_by

_HEARTBEAT_S = 1.2  # so that no command is silent for two seconds


@contextmanager
def _bars() -> Iterator[None]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    progress = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)

    @contextmanager
    def show(title: str) -> Iterator[Update]:
        task = progress.add_task(title, total=None)
        try:
            yield lambda done: progress.update(task, total=1.0, completed=done)
        finally:
            progress.remove_task(task)

    with progress, shown_by(show), show("dpdgen"):
        yield


@contextmanager
def _lines() -> Iterator[None]:
    """Quick work prints nothing, so that an error about the input stands alone."""
    active: dict[object, str] = {}
    finished, start = threading.Event(), time.monotonic()

    @contextmanager
    def show(title: str) -> Iterator[Update]:
        key = object()
        active[key] = title
        try:
            yield lambda done: active.update({key: f"{title}: {done:.0%}"})
        finally:
            del active[key]

    def beat() -> None:
        while not finished.wait(_HEARTBEAT_S):
            print(
                f"[{time.monotonic() - start:4.0f} s] {['Working', *active.values()][-1]}", file=sys.stderr, flush=True
            )

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        with shown_by(show):
            yield
    finally:
        finished.set()
        heart.join()


@contextmanager
def progress_shown() -> Iterator[None]:
    with _bars() if sys.stderr.isatty() else _lines():
        yield
