"""Saying so when an environment hangs, or when it or a callback crashes or exits.

A thread looks at the caller's stack once a second, so a step pays nothing for being watched.
"""

import contextlib
import faulthandler
import logging
import os
import select
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, TypeVar

from her.core.errors import HerError
from her.system.failure import explain, report
from her.system.signals import is_deferred, stops_training

log = logging.getLogger(__name__)

T = TypeVar("T")

PATIENCE = 30  # seconds after which a call to the environment counts as hung
TICK = 1.0  # seconds between two looks at the stack
CALLERS = ("her.envs.", "her.probe.")
STDERR = 2  # `sys.stderr` may have no descriptor, as in a notebook


@contextlib.contextmanager
def watched() -> Iterator[None]:
    """Report hangs and crashes inside the block, and turn `sys.exit` into an error."""
    with contextlib.ExitStack() as cleanup:
        if not faulthandler.is_enabled():
            faulthandler.enable(STDERR, all_threads=False)
            cleanup.callback(faulthandler.disable)
        inbox, outbox = socket.socketpair()
        cleanup.enter_context(inbox)
        cleanup.enter_context(outbox)
        if threading.current_thread() is threading.main_thread():
            # Python's handlers wait while the main thread is in C. This socket is written at once.
            outbox.setblocking(False)
            cleanup.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(outbox.fileno()))
        thread = threading.Thread(target=_watch, args=(threading.get_ident(), inbox), daemon=True)
        thread.start()
        cleanup.callback(thread.join)
        cleanup.callback(inbox.shutdown, socket.SHUT_RD)
        try:
            yield
        except SystemExit as error:
            raise HerError(explain(error)) from error


def patiently(function: Callable[..., T], *arguments: Any, **keywords: Any) -> T:
    """Call what may rightly take any time, such as a reset that waits for a person."""
    return function(*arguments, **keywords)


def _watch(thread: int, signals: socket.socket) -> None:
    """Runs until `signals`, which carries the number of each signal, is shut down."""
    call, waited, patience, told_to_end = None, 0.0, PATIENCE, False
    while True:
        # C code that hangs with the interpreter's lock stops this thread too, but not this timer.
        faulthandler.dump_traceback_later(2 * patience, file=STDERR)
        if select.select([signals], [], [], TICK)[0]:
            if not (received := signals.recv(1)):
                faulthandler.cancel_dump_traceback_later()
                return
            if is_deferred(number := received[0]):
                _announce(signal.Signals(number))
                told_to_end |= number != signal.SIGINT
            continue
        # Only frames inside the environment are kept. Others could hold objects of Ray's, which
        # must not be freed by this thread while Ray shuts down.
        earlier, call = call, _environment_call(sys._current_frames()[thread])
        if call is None or call is not earlier:
            patience *= 2 if waited >= patience else 1  # that call was slow, and not hung
            waited = 0.0
            continue
        waited += TICK
        if waited >= patience and told_to_end:
            cause = f"The environment hangs {_place(thread)}, so the run cannot save again."
            report(HerError(f"{cause} The last checkpoint is whole."))
            os._exit(1)
        if waited - TICK < patience <= waited:
            log.warning(
                f"The environment has not answered for {waited:.0f} s, {_place(thread)}. If it "
                "hangs, end the run with SIGTERM, and resume it."
            )


def _announce(number: signal.Signals) -> None:
    hurry = " The third Ctrl-C stops at once." if number == signal.SIGINT else ""
    action = "save and stop" if stops_training(number) else "save"
    log.warning("Got %s. The run will %s after this cycle.%s", number.name, action, hurry)


def _environment_call(stack: FrameType) -> FrameType | None:
    """The innermost frame of the code that calls environments. Each call has its own frame."""
    frames = [frame for frame, _ in traceback.walk_stack(stack)]
    if any(frame.f_code is patiently.__code__ for frame in frames):
        return None
    call = next((frame for frame in frames if _module(frame).startswith(CALLERS)), None)
    return None if call and _module(call) == "her.envs.rendering" else call  # it encodes videos


def _place(thread: int) -> str:
    stack = sys._current_frames()[thread]
    call = _environment_call(stack)
    if call and _module(call) == "her.envs.remote":
        return "in a subprocess (env.workers=0 shows where)"
    return f"in {stack.f_code.co_name} ({stack.f_code.co_filename}, line {stack.f_lineno})"


def _module(frame: FrameType) -> str:
    return frame.f_globals.get("__name__") or ""
