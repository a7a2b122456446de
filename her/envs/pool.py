"""Many environments, stepped together in this process or in subprocesses."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from her.core.components import Component, Section
from her.core.data import Array, Columns, Observation, Step
from her.core.frames import Frames
from her.core.spec import EnvSpec
from her.envs.adapter import Adapter
from her.envs.make import Env, EnvFactory


class Pool:
    """Environments in numbered slots. `slots` is always an ascending array of such numbers.

    A step has two halves, so that the caller can work while subprocesses simulate. The
    frames of an observation last until the pool's next call.
    """

    steps_together = False
    """Whether every step moves all environments, so that `send` must name all running slots."""

    takes_seeds = True
    """Whether each episode follows from its own seed and actions, and so can be restored."""

    keeps_moving = False
    """Whether a bound on the change of actions also holds from one episode to the next."""

    def __len__(self) -> int:
        raise NotImplementedError

    def free_slots(self, running: Array) -> Array:
        """Those in which the next `reset` can begin an episode. `running` has a flag per slot."""
        return np.flatnonzero(~running)

    def reset(self, slots: Array, seeds: Array) -> Observation:
        raise NotImplementedError

    def send(self, slots: Array, u: Array) -> None:
        raise NotImplementedError

    def receive(self) -> Step:
        raise NotImplementedError

    def numbers(self) -> Columns:
        """The numbers in the last step's `info` that are to be logged."""
        return {}

    def taken(self) -> Array | None:
        """The actions that the last step took, if somebody else chose them."""

    def render(self, slot: int, **kwargs: Any) -> Any:
        raise NotImplementedError

    def call(self, slot: int, function: Callable[[Env], Any]) -> Any:
        """What `function` gives for that slot's environment. None if the pool cannot reach it."""

    def close(self) -> None:
        pass


@dataclass(frozen=True)
class PoolContext:
    make_env: EnvFactory
    spec: EnvSpec
    size: int  # environments
    workers: int = 0  # subprocesses that may step them
    local: int = 0  # of the environments, how many should stay in this process all the same
    needs_workers: bool = False  # whether it is an error if a subprocess cannot make them


class PoolMaker(Component):
    """Makes a run's pools: one for training, and one for tests."""

    required: ClassVar[tuple[str, ...]] = ("make",)

    def __init__(self, settings: Section) -> None:
        self.settings = settings

    def make(self, context: PoolContext) -> Pool:
        raise NotImplementedError


class LocalPool(Pool):
    """Environments in this process."""

    def __init__(self, make_env: EnvFactory, spec: EnvSpec, size: int) -> None:
        self._envs = [Adapter(make_env(), spec) for _ in range(size)]
        self._pending: list[tuple[int, Array]] = []

    def __len__(self) -> int:
        return len(self._envs)

    def reset(self, slots: Array, seeds: Array) -> Observation:
        rows = [self._envs[slot].reset(int(seed)) for slot, seed in zip(slots, seeds, strict=True)]
        return Observation(*map(np.array, zip(*rows, strict=True)))

    def send(self, slots: Array, u: Array) -> None:
        self._pending = list(zip(slots.tolist(), u, strict=True))

    def receive(self) -> Step:
        rows = [self._envs[slot].step(u) for slot, u in self._pending]
        return Step(*map(np.array, zip(*rows, strict=True)))

    def numbers(self) -> Columns:
        rows = [self._envs[slot].numbers() for slot, _ in self._pending]
        keys = dict.fromkeys(key for row in rows for key in row)
        return {key: np.array([row.get(key, np.nan) for row in rows], float) for key in keys}

    def frames(self, slots: Array) -> Frames:
        """Those of the latest observations."""
        return functools.reduce(Frames.__or__, (self._envs[slot].frames for slot in slots))

    def render(self, slot: int, **kwargs: Any) -> Any:
        env: Any = self._envs[slot].env
        return env.unwrapped.render(**kwargs) if kwargs else env.render()

    def call(self, slot: int, function: Callable[[Env], Any]) -> Any:
        return function(self._envs[slot].env)

    def close(self) -> None:
        while self._envs:
            self._envs.pop().env.close()


class JoinedPool(Pool):
    """Several pools as one. Put a local pool first, so that it works while the others do."""

    def __init__(self, pools: Sequence[Pool]) -> None:
        self._pools = pools
        self._starts = np.cumsum([0, *map(len, pools)]).tolist()
        self._busy: list[tuple[Pool, int]] = []  # each with the number of slots that it steps

    def __len__(self) -> int:
        return self._starts[-1]

    def reset(self, slots: Array, seeds: Array) -> Observation:
        parts = [pool.reset(own, seeds[rows]) for pool, own, rows in self._split(slots)]
        return Observation(*map(np.concatenate, zip(*parts, strict=True)))

    def send(self, slots: Array, u: Array) -> None:
        self._busy = []
        for pool, own, rows in self._split(slots):
            pool.send(own, u[rows])
            self._busy.append((pool, len(own)))

    def receive(self) -> Step:
        parts = [pool.receive() for pool, _ in self._busy]
        return Step(*map(np.concatenate, zip(*parts, strict=True)))

    def numbers(self) -> Columns:
        parts = [(pool.numbers(), np.full(count, np.nan)) for pool, count in self._busy]
        keys = dict.fromkeys(key for columns, _ in parts for key in columns)
        return {k: np.concatenate([columns.get(k, none) for columns, none in parts]) for k in keys}

    def render(self, slot: int, **kwargs: Any) -> Any:
        ((pool, own, _),) = self._split(np.array([slot]))
        return pool.render(int(own[0]), **kwargs)

    def call(self, slot: int, function: Callable[[Env], Any]) -> Any:
        ((pool, own, _),) = self._split(np.array([slot]))
        return pool.call(int(own[0]), function)

    def close(self) -> None:
        for pool in self._pools:
            pool.close()

    def _split(self, slots: Array) -> Iterator[tuple[Pool, Array, slice]]:
        """Each pool that owns some of `slots`, its own numbers for them, and their positions."""
        edges = np.searchsorted(slots, self._starts)
        for pool, start, low, high in zip(
            self._pools, self._starts, edges, edges[1:], strict=False
        ):
            if high > low:
                yield pool, slots[low:high] - start, slice(low, high)
