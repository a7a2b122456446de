"""The environments of a `VectorEnv`, as a pool that is stepped in one call."""

from collections.abc import Callable
from typing import Any

import numpy as np

from her.core.data import Array, Columns, Observation, Step
from her.core.errors import HerError
from her.core.frames import Frames
from her.core.spec import EnvSpec
from her.envs.adapter import check_finite, is_logged, read_success
from her.envs.make import Env
from her.envs.pool import Pool, PoolContext, PoolMaker
from her.envs.vector import Batched, as_numpy, each_array, info_column
from her.envs.vector_view import FirstOf


class VectorPools(PoolMaker):
    """For a `VectorEnv`, which keeps its own size."""

    def make(self, context: PoolContext) -> Pool:
        env = context.make_env()
        if not isinstance(env, FirstOf):
            raise HerError("pool=vector needs a VectorEnv. Leave it out, or add env.vector=true.")
        return VectorPool(env.batched, context.spec, env)


class VectorPool(Pool):
    """Every step moves all environments, so `send` must name all slots with a running episode.

    An episode can begin only where the environment itself begins one. So only the first seed of
    a reset is used, and only if no episode is running.
    """

    steps_together, takes_seeds = True, False

    def __init__(self, batched: Batched, spec: EnvSpec, view: FirstOf | None = None) -> None:
        self._batched, self._spec, self._view = batched, spec, view
        self._frames = Frames()
        self._restart, self._info = True, dict[str, Any]()
        self._slots, self._u = np.zeros(0, int), np.zeros((len(self), spec.actions.width), "f4")

    def __len__(self) -> int:
        return self._batched.size

    def free_slots(self, running: Array) -> Array:
        self._restart = not running.any()
        return np.flatnonzero(~running & (self._batched.fresh | self._restart))

    def reset(self, slots: Array, seeds: Array) -> Observation:
        if self._restart:
            self._batched.reset(int(seeds[0]))
        return self._read(self._batched.latest, slots)

    def send(self, slots: Array, u: Array) -> None:
        self._slots, self._u[slots] = slots, u

    def receive(self) -> Step:
        spec, slots, size = self._spec, self._slots, len(self)
        observation, r, terminated, truncated, info = self._batched.step(
            spec.actions.to_env(self._u)
        )
        seen, r = self._read(observation, slots), r[slots]
        if not np.isfinite(r).all():
            raise HerError("The environment returned NaN or infinity as a reward. Make it finite.")
        success = read_success(
            spec.success_key, lambda key: info_column(info, (key,), size, 1)[:, 0]
        )
        columns = [info_column(info, entry.path, size, entry.width) for entry in spec.info]
        rest = success, terminated, truncated, np.hstack([np.zeros((size, 0)), *columns])
        self._info = info
        return Step(*seen, r, r.copy(), *(x[slots] for x in rest))

    def numbers(self) -> Columns:
        info, size = self._info, len(self)
        return {
            key: info_column(info, (key,), size, 1)[self._slots, 0]
            for key, x in info.items()
            if is_logged(key, self._spec) and not (key.startswith("_") and key[1:] in info)
            if isinstance(x, np.ndarray) and x.shape == (size,) and x.dtype.kind in "biuf"
        }

    def _read(self, observation: Any, slots: Array) -> Observation:
        layout, self._frames = self._spec.observations, Frames()
        if len(slots) < len(self):
            observation = each_array(lambda x: np.asarray(x)[slots], observation)
        seen = layout.read(observation, (len(slots),), self._frames)
        check_finite(layout, seen, observation)
        return seen

    def render(self, slot: int, **kwargs: Any) -> Any:
        frames = self._batched.venv.render(**kwargs)
        return None if frames is None else as_numpy(frames[slot])

    def call(self, slot: int, function: Callable[[Env], Any]) -> Any:
        return function(self._view) if self._view else None

    def close(self) -> None:
        self._batched.venv.close()
