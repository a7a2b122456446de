"""A point that is to reach goals, in the open or in a maze."""

from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from PIL import ImageDraw

from her.core.data import Array
from her.envs.builtin.plane import PIXELS, Plane, pixel


class Point(Plane):
    """Starts near the centre. The reward is 0 within `radius` of the goal, and -1 elsewhere."""

    start = (0.0, 0.0)
    radius = 0.1

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(render_mode)
        keys = ("observation", "achieved_goal", "desired_goal")
        square = gym.spaces.Box(-1, 1, (2,), np.float64)
        self.observation_space = gym.spaces.Dict(dict.fromkeys(keys, square))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Array], dict[str, Any]]:
        super().reset(seed=seed)
        self.position = self.draw_start()
        self.goal = self.draw_goal()
        return self._observe(), {}

    def draw_start(self) -> Array:
        return self.start + self.np_random.uniform(-0.05, 0.05, 2)

    def draw_goal(self) -> Array:
        goal = self.np_random.uniform(-0.9, 0.9, 2)
        return self.draw_goal() if self.blocked(goal) else goal

    def step(self, action: Array) -> tuple[dict[str, Array], float, bool, bool, dict[str, Any]]:
        self.position = self.moved(self.position, action)
        reward = float(self.compute_reward(self.position, self.goal, {}))
        return self._observe(), reward, False, False, {"is_success": reward == 0}

    def compute_reward(self, achieved: Array, desired: Array, info: Any) -> Array:
        return (np.square(achieved - desired).sum(axis=-1) <= self.radius**2) - 1.0

    def decorate(self, draw: ImageDraw.ImageDraw) -> None:
        draw.circle(pixel(self.goal), self.radius * PIXELS / 2, "palegreen")

    def _observe(self) -> dict[str, Array]:
        here, goal = self.position.copy(), self.goal.copy()
        return {"observation": here, "achieved_goal": here, "desired_goal": goal}


class PointMaze(Point):
    """Starts at one end of an S-shaped corridor, where random actions seldom get far."""

    start = (-0.8, -0.75)
    walls: ClassVar = [(-1.1, -0.41, 0.45, -0.29), (-0.45, 0.29, 1.1, 0.41)]
