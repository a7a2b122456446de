"""Whether an environment's steps are slow, with the same answer each time on one machine."""

import contextlib
import hashlib
import os
from pathlib import Path

SLOW = 0.01  # seconds. A model adds about 5 ms to a step, and about halves the number of steps
BAND = 2.0  # the factor by which a machine's load may change a timing


def is_slow(environment: str, seconds: float) -> bool:
    """A timing near the limit could fall on either side, and send one seed down two paths. So the
    first such answer for an `environment` is kept in the user's cache, and given again.
    """
    if not SLOW / BAND < seconds < SLOW * BAND:
        return seconds >= SLOW
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    name = hashlib.sha256(environment.encode(errors="replace")).hexdigest()
    path = Path(cache, "her", "step-times", name)
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            path.symlink_to("slow" if seconds >= SLOW else "quick")  # made whole, or not at all
        return os.readlink(path) == "slow"
    return seconds >= SLOW
