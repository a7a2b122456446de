"""What a user sees when something goes wrong."""

import contextlib
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from typing import TYPE_CHECKING

from her.core.errors import HerError, describe

if TYPE_CHECKING:
    from her.system.parallel import Parallel


def report(error: BaseException, where: str = "") -> None:
    """Print one line."""
    if os.environ.get("HER_DEBUG"):
        traceback.print_exception(error)
    print(f"error{where}: {explain(error)}", file=sys.stderr, flush=True)


def explain(error: BaseException) -> str:
    """One line for the user. The traceback of anything unforeseen goes to a file."""
    if isinstance(error, HerError):
        return str(error)
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted. The last checkpoint, if there is one, is whole."
    if isinstance(error, SystemExit):
        caller = traceback.extract_tb(error.__traceback__)[-1]
        return (
            f"{caller.name} called sys.exit({error.code!r}) ({caller.filename}, line "
            f"{caller.lineno}), so the work is unfinished. Remove that call; to stop training "
            "early, return True from on_test."
        )
    text = f"{describe(error)}."
    with (
        contextlib.suppress(OSError),
        tempfile.NamedTemporaryFile("w", prefix="her-", suffix=".txt", delete=False) as file,
    ):
        traceback.print_exception(error, file=file)
        text += f" Details are in {file.name}"
    return text


def wait_for_lower_ranks(rank: int) -> None:
    """If several ranks fail alike, the lowest reports and ends the others before they do."""
    time.sleep(min(rank, 1) * 2 + min(rank, 8) * 0.7)


@contextlib.contextmanager
def ending_all_ranks(parallel: "Parallel") -> Iterator[None]:
    """Under MPI, an exception ends the whole job with this rank's error."""
    try:
        yield
    except BaseException as error:
        if parallel.size > 1 and not isinstance(error, SystemExit):
            wait_for_lower_ranks(parallel.rank)
            report(error, f" on rank {parallel.rank}" if parallel.rank else "")
            parallel.abort()
        raise
