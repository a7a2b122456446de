"""The replay buffer's size, and whether a run fits into memory."""

import math
from pathlib import Path

import psutil

from her.app.problem import Problem
from her.errors import HerError
from her.replay.buffer import EpisodeBuffer, row_type


def make_buffer(problem: Problem) -> EpisodeBuffer:
    size, horizon, dtype = (
        problem.settings.buffer_size,
        problem.spec.horizon,
        row_type(problem.spec),
    )
    if size < horizon:
        raise HerError(f"buffer_size={size} cannot hold one episode. Make it {horizon} or more.")
    capacity = size + math.ceil(size / horizon)  # each episode takes a row for its last state
    row_bytes = EpisodeBuffer.bytes_per_row(dtype) * problem.parallel.ranks_on_host
    free = _free_memory()
    if capacity * row_bytes > free or capacity > EpisodeBuffer.MAX_ROWS:
        rows = min(0.8 * free / row_bytes, EpisodeBuffer.MAX_ROWS)
        fits = rows * horizon / (horizon + 1)
        unit = 10 ** max(0, int(math.log10(max(fits, 1))) - 1)
        raise HerError(
            f"buffer_size={size} needs {capacity * row_bytes / 1e9:,.1f} GB of memory, and "
            f"{free / 1e9:,.1f} GB are free. buffer_size={int(fits // unit * unit)} would fit."
        )
    return EpisodeBuffer(dtype, capacity)


def _free_memory() -> int:
    """In bytes. A container or a batch job may be allowed less than the machine has."""
    limits = [psutil.virtual_memory().available]
    own = Path("/proc/self/cgroup")
    group = own.read_text().strip().rpartition("::/")[2] if own.is_file() else ""
    for folder in (Path(group), *Path(group).parents):
        file = Path("/sys/fs/cgroup") / folder / "memory.max"
        if "\n" not in group and file.is_file() and file.read_text().strip().isdigit():
            limits.append(int(file.read_text()))
    return min(limits)
