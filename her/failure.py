"""What a user sees when something goes wrong."""

import contextlib
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from typing import TYPE_CHECKING

from her.errors import HerError, describe

if TYPE_CHECKING:
    from her.parallel import Parallel


def report(error: BaseException, where: str = "") -> None:
    """Print one line. The traceback of anything unforeseen goes to a file."""
    if os.environ.get("HER_DEBUG"):
        traceback.print_exception(error)
    if isinstance(error, HerError):
        text = str(error)
    elif isinstance(error, KeyboardInterrupt):
        text = "Interrupted. The last checkpoint, if there is one, is whole."
    else:
        text = f"{describe(error)}."
        with (
            contextlib.suppress(OSError),
            tempfile.NamedTemporaryFile("w", prefix="her-", suffix=".txt", delete=False) as file,
        ):
            traceback.print_exception(error, file=file)
            text += f" Details are in {file.name}"
    print(f"error{where}: {text}", file=sys.stderr, flush=True)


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
