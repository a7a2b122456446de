"""The bit-flipping problem of Andrychowicz et al. 2017, "Hindsight Experience Replay"."""

from typing import Any

import gymnasium as gym
import numpy as np

from her.core.data import Array


class BitFlip(gym.Env[Any, Any]):
    """Flip one bit per step until all equal the goal's, within as many steps as there are bits."""

    def __init__(self, bits: int = 20) -> None:
        keys = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = gym.spaces.Dict({k: gym.spaces.MultiBinary(bits) for k in keys})
        self.action_space = gym.spaces.Discrete(bits)
        self._bits = bits

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Array], dict[str, Any]]:
        super().reset(seed=seed)
        self._state, self._goal = self.np_random.integers(2, size=(2, self._bits), dtype=np.int8)
        if np.array_equal(self._state, self._goal):
            self._state[0] ^= 1
        self._steps = 0
        return self._observe(), {}

    def step(self, action: int) -> tuple[dict[str, Array], float, bool, bool, dict[str, Any]]:
        self._state[action] ^= 1
        self._steps += 1
        reward = float(self.compute_reward(self._state, self._goal, {}))
        solved = reward == 0
        return self._observe(), reward, solved, self._steps >= self._bits, {"is_success": solved}

    def compute_reward(self, achieved: Array, desired: Array, info: Any) -> Array:
        return np.all(achieved == desired, axis=-1) - 1.0

    def _observe(self) -> dict[str, Array]:
        state, goal = self._state.copy(), self._goal.copy()
        return {"observation": state, "achieved_goal": state, "desired_goal": goal}
