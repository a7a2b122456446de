"""Signals that ask a run to save and stop."""

import contextlib
import signal
import threading
from collections.abc import Iterator

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collect the signals in a list, so that the loop can stop between two cycles.

    A third Ctrl-C stops at once. A second does not, since launchers can deliver one twice.
    """
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        received.append(number)
        if received.count(signal.SIGINT) >= 3:
            raise KeyboardInterrupt

    allowed = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, note) for number in SIGNALS if allowed}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
