"""Many of `Point`, stepped as one array."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from her.core.data import Array
from her.envs.builtin.point import Point


class Points(VectorEnv[Any, Any, Any]):
    """All episodes are equally long, so they end together."""

    def __init__(self, num_envs: int, max_episode_steps: int) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.num_envs, self.max_episode_steps, self._one = num_envs, max_episode_steps, Point()
        self.single_observation_space = self._one.observation_space
        self.single_action_space = self._one.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.compute_reward = self._one.compute_reward

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._positions = self.np_random.uniform(-0.05, 0.05, (self.num_envs, 2))
        self._goals, self._t = self.np_random.uniform(-0.9, 0.9, (self.num_envs, 2)), 0
        return self._observe(), {}

    def step(self, actions: Array) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        no = np.zeros(self.num_envs, bool)
        if self._t == self.max_episode_steps:
            return self.reset()[0], np.zeros(self.num_envs), no, no, {}
        self._positions, self._t = self._one.moved(self._positions, actions), self._t + 1
        rewards = self.compute_reward(self._positions, self._goals, {})
        truncated = no | (self._t == self.max_episode_steps)
        return self._observe(), rewards, no, truncated, {"is_success": rewards == 0}

    def _observe(self) -> dict[str, Array]:
        here = self._positions
        return {"observation": here, "achieved_goal": here, "desired_goal": self._goals}
