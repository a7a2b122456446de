"""One process, or several MPI ranks. Every rank must make the same calls in the same order."""

import contextlib
import functools
import os
import sys
import time
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np

from her.core.data import Array
from her.core.errors import HerError
from her.system.launchers import start_mpi

T = TypeVar("T")


class OtherRankFailed(HerError):
    """Raised on the ranks that have no error of their own."""


class Parallel:
    """A single process, and the interface that `Mpi` gives to several."""

    rank = 0
    size = 1
    rank_on_host = 0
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

    @contextlib.contextmanager
    def failing_together(self, explain: Callable[[Exception], str]) -> Iterator[None]:
        """An error on one rank ends the block on all of them, and they can go on afterwards."""
        yield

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
        self.rank_on_host, self.ranks_on_host = host.rank, host.size
        self._cores = share_of_cores(usable_cores(), host.allgather(usable_cores()))
        self._crowded = min(self._world.allgather(self._cores)) < 1
        self._failing_together = False

    def cores(self) -> int:
        return max(1, int(self._cores))

    def average(self, array: Array) -> None:
        self._check_ranks()
        self._sum(array)
        np.divide(array, self.size, out=array)

    def gather(self, value: T) -> list[T]:
        self._check_ranks()
        return self._world.allgather(value)

    def gather_to_first(self, value: T) -> list[T]:
        self._check_ranks()
        return self._world.gather(value) or []

    def broadcast(self, value: T) -> T:
        self._check_ranks()
        return self._world.bcast(value)

    def scatter(self, values: list[T]) -> T:
        self._check_ranks()
        return self._world.scatter(values if self.rank == 0 else None)

    @contextlib.contextmanager
    def failing_together(self, explain: Callable[[Exception], str]) -> Iterator[None]:
        """Each collective call first asks whether a rank has failed. A failed rank says so once."""
        self._failing_together = True
        try:
            yield
            self._check_ranks()
        except OtherRankFailed:
            raise
        except Exception as error:
            self._exchange_errors(explain(error))
            raise
        finally:
            self._failing_together = False

    def _check_ranks(self) -> None:
        if self._failing_together and (errors := self._exchange_errors(None)):
            raise OtherRankFailed(errors[0])

    def _exchange_errors(self, own: str | None) -> list[str]:
        failures = np.array([int(own is not None)])
        self._sum(failures)
        errors = self._world.allgather(own) if failures[0] else []
        return [f"On rank {rank}: {text}" for rank, text in enumerate(errors) if text is not None]

    def _sum(self, array: Array) -> None:
        if self._crowded:
            # MPI waits by spinning, which would keep the core from the ranks that it waits for.
            request = self._world.Iallreduce(self._mpi.IN_PLACE, array)
            while not request.Test():
                os.sched_yield()
        else:
            self._world.Allreduce(self._mpi.IN_PLACE, array)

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


@functools.cache
def connect() -> Parallel:
    """Join the other ranks if a launcher started several. Otherwise MPI is never loaded."""
    mpi = start_mpi()
    return Mpi(mpi) if mpi else Parallel()
