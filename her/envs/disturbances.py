"""Wrappers with which to try a policy under noise and latency, or from other starts."""

from collections import deque
from typing import Any

import gymnasium as gym
import numpy as np

from her.envs.make import Env
from her.envs.spaces import Keys, describe_actions


class ObservationNoise(gym.ObservationWrapper[Any, Any, Any]):
    """Adds Gaussian noise of deviation `std` to all arrays of floats but the desired goal."""

    def __init__(self, env: Env, std: float) -> None:
        if not (isinstance(std, int | float) and 0 <= std < np.inf):
            raise ValueError("std must be a number from 0 up")
        super().__init__(env)
        self._std, self._rng = std, np.random.default_rng()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._rng = np.random.default_rng([seed, 2])  # not the environment's own numbers
        return super().reset(seed=seed, options=options)

    def observation(self, observation: Any) -> Any:
        if isinstance(observation, dict):
            return {k: x if k == Keys.goal else self.observation(x) for k, x in observation.items()}
        if not (isinstance(observation, np.ndarray) and observation.dtype.kind == "f"):
            return observation
        noise = self._rng.normal(0, self._std, observation.shape)
        return (observation + noise).astype(observation.dtype)


class Latency(gym.Wrapper[Any, Any, Any, Any]):
    """Each action takes effect `steps` steps later. An episode begins with idle ones."""

    def __init__(self, env: Env, steps: int = 1) -> None:
        if not (isinstance(steps, int) and steps >= 0):
            raise ValueError("steps must be a whole number from 0 up")
        super().__init__(env)
        actions = describe_actions(env.action_space)
        self._idle, self._pending = [actions.to_env(actions.idle_u)] * steps, deque[Any]()

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        self._pending = deque(self._idle)
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self._pending.append(action)
        return self.env.step(self._pending.popleft())


class ResetOptions(gym.Wrapper[Any, Any, Any, Any]):
    """Gives every `reset` these `options`."""

    def __init__(self, env: Env, options: dict[str, Any]) -> None:
        super().__init__(env)
        self._options = options

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return self.env.reset(seed=seed, options=self._options | (options or {}))
