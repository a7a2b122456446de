"""One process, or several MPI ranks. Every rank must make the same calls in the same order."""

import functools
import os
import sys
import time
import warnings
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np

from her.core import Array
from her.errors import HerError, install_hint

T = TypeVar("T")

# Where launchers put the number of ranks and the rank: MPICH and Intel MPI, Open MPI, SLURM.
LAUNCHERS = {
    "PMI_SIZE": "PMI_RANK",
    "OMPI_COMM_WORLD_SIZE": "OMPI_COMM_WORLD_RANK",
    "SLURM_STEP_NUM_TASKS": "SLURM_PROCID",
}


class Parallel:
    """A single process, and the interface that `Mpi` gives to several."""

    rank = 0
    size = 1
    ranks_on_host = 1

    def average(self, array: Array) -> None:
        """Replace `array` with its mean over ranks."""

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        return [value]

    def gather_to_first(self, value: T) -> list[T]:
        """Every rank's value on rank 0, and nothing on the others."""
        return [value]

    def broadcast(self, value: T) -> T:
        """Rank 0's value."""
        return value

    def scatter(self, values: list[T]) -> T:
        """This rank's entry of rank 0's list."""
        return values[0]

    def abort(self) -> None:
        """End the other ranks, which would otherwise wait for this one for ever."""

    def total(self, count: int) -> int:
        return sum(self.gather(count))

    def share(self, count: int) -> int:
        """This rank's part when `count` things are dealt out."""
        return len(range(self.rank, count, self.size))

    def cores(self) -> int:
        """How many cores this rank may keep busy."""
        return len(usable_cores())


class Mpi(Parallel):
    def __init__(self, mpi: Any) -> None:
        self._mpi = mpi
        self._world = mpi.COMM_WORLD
        self.rank, self.size = self._world.rank, self._world.size
        host = self._world.Split_type(mpi.COMM_TYPE_SHARED)
        self.ranks_on_host = host.size
        self._cores = share_of_cores(usable_cores(), host.allgather(usable_cores()))
        self._crowded = min(self._world.allgather(self._cores)) < 1

    def cores(self) -> int:
        return max(1, int(self._cores))

    def average(self, array: Array) -> None:
        if self._crowded:
            # MPI waits by spinning, which would keep the core from the ranks that it waits for.
            request = self._world.Iallreduce(self._mpi.IN_PLACE, array)
            while not request.Test():
                os.sched_yield()
        else:
            self._world.Allreduce(self._mpi.IN_PLACE, array)
        np.divide(array, self.size, out=array)

    def gather(self, value: T) -> list[T]:
        return self._world.allgather(value)

    def gather_to_first(self, value: T) -> list[T]:
        return self._world.gather(value) or []

    def broadcast(self, value: T) -> T:
        return self._world.bcast(value)

    def scatter(self, values: list[T]) -> T:
        return self._world.scatter(values if self.rank == 0 else None)

    def abort(self) -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        time.sleep(0.3)  # the launcher drops output that it has not forwarded yet
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # MPI's own notice would bury the cause
        self._world.Abort(1)


def usable_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def share_of_cores(own: set[int], on_host: list[set[int]]) -> Fraction:
    """Each of this rank's cores is split evenly among the ranks that may run on it."""
    shares = (Fraction(1, sum(core in cores for cores in on_host)) for core in own)
    return sum(shares, Fraction())


def launched() -> tuple[int, int]:
    """(rank, size) according to the launcher's environment variables."""
    for size, rank in LAUNCHERS.items():
        if size in os.environ:
            return int(os.environ.get(rank, 0)), int(os.environ[size])
    return 0, 1


@functools.cache
def connect() -> Parallel:
    """Join the other ranks if a launcher started several. Otherwise MPI is never loaded."""
    _, size = launched()
    if size == 1:
        return Parallel()
    try:
        import mpi4py

        mpi4py.rc.thread_level = "funneled"
        with warnings.catch_warnings(action="ignore"):  # of a foreign launcher, refused below
            from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise HerError(
            f"{size} ranks were started, but no MPI library could be loaded. Load your "
            f"cluster's MPI module, or install one. {install_hint('mpi')}"
        ) from error
    if MPI.COMM_WORLD.size != size:
        raise HerError(
            f"The launcher started {size} ranks that cannot see each other: it belongs to another "
            f"MPI than the one that Python loads ({MPI.get_vendor()[0]}). Use that MPI's own "
            f"launcher, such as {os.path.join(sys.prefix, 'bin', 'mpirun')}."
        )
    return Mpi(MPI)
