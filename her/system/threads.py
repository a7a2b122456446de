"""Sharing the interpreter with a thread that must answer at once."""

import contextlib
import gc
import sys
from collections.abc import Iterator

# Seconds for which a thread keeps the interpreter while another waits. Python's default is 5e-3.
TURN = 2e-4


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
