"""Sharing the interpreter and the processor with a thread that must answer at once."""

import contextlib
import gc
import os
import sys
import time
from collections.abc import Iterator

# Seconds for which a thread keeps the interpreter while another waits. Python's default is 5e-3.
TURN = 2e-4
SPAN, MAX_BUSY = 0.2, 0.5  # seconds between two looks at a thread; the share that it may compute


@contextlib.contextmanager
def taking_turns() -> Iterator[None]:
    """The garbage collector also skips older objects, since a full pass stops every thread."""
    interval, was_frozen = sys.getswitchinterval(), gc.get_freeze_count()
    sys.setswitchinterval(TURN)
    gc.freeze()
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        if not was_frozen:
            gc.unfreeze()


class RealTimePriority:
    """Lets a thread run as soon as it wakes, where Linux allows that to the user.

    Such a thread keeps others from its core, so the priority lasts only while it mostly sleeps.
    """

    def __init__(self) -> None:
        """Make it in the thread that it is for."""
        self._since, self._computed = time.perf_counter(), time.thread_time()
        self._is_raised = False
        # A priority that the user gave, as with chrt, stays as it is.
        self._may_change = sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER

    def review(self) -> None:
        """The thread calls this often."""
        now, computed = time.perf_counter(), time.thread_time()
        if now - self._since < SPAN:
            return
        sleeps = computed - self._computed < MAX_BUSY * (now - self._since)
        self._since, self._computed = now, computed
        if sleeps != self._is_raised and self._may_change:
            self._is_raised = sleeps
            policy = (os.SCHED_FIFO if sleeps else os.SCHED_OTHER) | os.SCHED_RESET_ON_FORK
            with contextlib.suppress(OSError):
                os.sched_setscheduler(0, policy, os.sched_param(int(sleeps)))
