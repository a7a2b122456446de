"""A point that is seen only through a camera."""

from typing import Any

import gymnasium as gym
import numpy as np

from her.core.data import Array
from her.envs.builtin.point import Point

SIDE = 24  # pixels
VIEW = np.linspace(-1.3, 1.3, SIDE)
BLUR = 0.15  # the deviation of the spot that shows a point
WALL = 80 * (np.maximum.outer(np.abs(VIEW), np.abs(VIEW)) > 1.05)


def picture(point: Array) -> Array:
    """A bright spot, within a dim frame that shows where the square lies."""
    across, down = (np.exp(-(((VIEW - x) / BLUR) ** 2) / 2) for x in (point[0], -point[1]))
    return np.maximum(255 * np.outer(down, across), WALL).astype(np.uint8)


class PixelPoint(Point):
    """It starts anywhere. The goals are points, and the policy is not shown the achieved one."""

    hides_achieved_goal = True
    radius = 0.15
    speed = 0.2

    def __init__(self, render_mode: str | None = None, blank: bool = False) -> None:
        super().__init__(render_mode)
        self._blank = blank
        self.observation_space["observation"] = gym.spaces.Box(0, 255, (SIDE, SIDE), np.uint8)  # type: ignore[index]

    def draw_start(self) -> Array:
        return self.draw_goal()

    def _observe(self) -> dict[str, Array]:
        return super()._observe() | {"observation": picture(self.position) * (not self._blank)}


class PictureGoals(PixelPoint):
    """The observation is the two goals alone, and both are pictures."""

    hides_achieved_goal = False

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(render_mode)
        image = gym.spaces.Box(0, 255, (SIDE, SIDE), np.uint8)
        self.observation_space = gym.spaces.Dict({"achieved_goal": image, "desired_goal": image})

    def step(self, action: Array) -> tuple[dict[str, Array], float, bool, bool, dict[str, Any]]:
        self.position = self.moved(self.position, action)
        seen = self._observe()
        reward = float(self.compute_reward(seen["achieved_goal"], seen["desired_goal"], {}))
        return seen, reward, False, False, {"is_success": reward == 0}

    def compute_reward(self, achieved: Array, desired: Array, info: Any) -> Array:
        return super().compute_reward(_spot(achieved), _spot(desired), info)

    def _observe(self) -> dict[str, Array]:
        return {"achieved_goal": picture(self.position), "desired_goal": picture(self.goal)}


def _spot(pictures: Array) -> Array:
    """The centre of what is brighter than the frame."""
    light = np.maximum(pictures.astype(np.float32) - WALL.max(), 0)
    moments = np.stack([light.sum(axis=-2) @ VIEW, -light.sum(axis=-1) @ VIEW], axis=-1)
    return moments / np.maximum(light.sum(axis=(-2, -1)), 1)[..., None]
