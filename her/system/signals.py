"""Signals that ask a run to save and stop."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from types import FrameType

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)


class _Recorder:
    """A signal handler that lists the signals, and leaves acting on them to others."""

    def __init__(self, patient: bool) -> None:
        self.received: list[int] = []
        self._patient = patient

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.received.append(number)
        # Not at the second Ctrl-C, since launchers can deliver one twice.
        if not self._patient and self.received.count(signal.SIGINT) >= 3:
            raise KeyboardInterrupt


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collect the signals in a list, so that the loop can stop between two cycles.

    A third Ctrl-C stops at once.
    """
    recorder = _Recorder(patient=False)
    allowed = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, recorder) for number in SIGNALS if allowed}
    try:
        yield recorder.received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def stop_is_requested() -> bool:
    """Inside `deferred_signals`, for any thread that should not wait for the cycle's end."""
    recorder = signal.getsignal(signal.SIGINT)
    return isinstance(recorder, _Recorder) and any(map(stops_training, recorder.received))


@contextlib.contextmanager
def interrupting_signals() -> Iterator[None]:
    """Signals that would end the process at once act as Ctrl-C does, so that it can clean up."""
    fatal = (*SIGNALS, signal.SIGHUP, signal.SIGQUIT)
    allowed = threading.current_thread() is threading.main_thread()
    changed = [n for n in fatal if allowed and signal.getsignal(n) == signal.SIG_DFL]
    for number in changed:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in changed:
            signal.signal(number, signal.SIG_DFL)


def survive_signals() -> None:
    """Ignore the signals in this process alone. Its children would inherit SIG_IGN."""
    for number in SIGNALS:
        signal.signal(number, _Recorder(patient=True))


def is_deferred(number: int) -> bool:
    return isinstance(signal.getsignal(number), _Recorder)


def stops_training(number: int) -> bool:
    """Under submitit, SIGTERM only saves.

    SLURM sends it as a pre-emption's grace time begins, and does not requeue a job that then ends
    by itself. submitit asks a job to stop with SIGUSR2.
    """
    return number != signal.SIGTERM or "SUBMITIT_EXECUTOR" not in os.environ


def pass_on(number: int | None) -> None:
    """After the save, give SIGUSR2 to the handler that was there before: submitit's requeues."""
    if number == signal.SIGUSR2 and callable(signal.getsignal(number)):
        signal.raise_signal(number)


def _restore_defaults() -> None:
    """A simulator that an environment forks must end when it is told to."""
    for number in filter(is_deferred, SIGNALS):
        signal.signal(number, signal.SIG_DFL)


os.register_at_fork(after_in_child=_restore_defaults)
