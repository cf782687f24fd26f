"""Signals that would end or suspend the process become exceptions, so that RF goes off and nothing is left behind."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

ENDING = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")
ENDING_OR_SUSPENDING = (*ENDING, "SIGTSTP")  # a suspended bench would leave RF on


def _stop(number: int) -> BaseException:
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)


@contextmanager
def ending_with(last_step: Callable[[], None], names: tuple[str, ...] = ENDING_OR_SUSPENDING) -> Iterator[None]:
    """Run `last_step` however the block ends. No signal can cut it short: only the first one ever raises."""
    may_raise, postponed = True, []

    def handle(number: int, frame: object) -> None:
        nonlocal may_raise
        if may_raise:
            may_raise = False
            raise _stop(number)
        postponed.append(number)

    # Python gives signals only to the main thread. One that is ignored, as under nohup, stays so.
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in names if is_main and hasattr(signal, name)]
    before = {n: handler for n in numbers if (handler := signal.getsignal(n)) not in (signal.SIG_IGN, None)}
    try:
        try:
            for number in before:
                signal.signal(number, handle)
            yield
        finally:
            may_raise = False
    finally:
        try:
            last_step()
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
    if postponed:
        raise _stop(postponed[0])
