"""A table with several pucks, each of which is to be pushed to a goal of its own."""

import colorsys
import itertools
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image, ImageDraw

from her.core.data import Array

# Metres. Starts and goals lie within `SCATTER` of the centre, and the pusher stays within `TABLE`.
PUSHER_RADIUS, PUCK_RADIUS, TOLERANCE, STRIDE, SCATTER, TABLE = 0.02, 0.04, 0.05, 0.04, 0.15, 0.3
MAX_PUCKS, STEPS_PER_PUCK, PIXELS = 6, 50, 320
REWARDS = ("all", "count", "dense")


class Pucks(gym.Env[Any, Array]):
    """An action is the pusher's velocity. Pucks give way to it and to each other, and do not slide.

    The observation is the pusher's place, each puck's, and each puck's offset from the pusher.
    The `reward` is -1 until "all" pucks are placed, or minus their misplaced share with "count",
    or minus their mean distance with "dense". Success always needs all.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 15}

    def __init__(self, pucks: int = 2, reward: str = "all", render_mode: str | None = None) -> None:
        if pucks not in range(1, MAX_PUCKS + 1) or reward not in REWARDS:
            raise ValueError(f"pucks must be 1 to {MAX_PUCKS}, and reward one of {REWARDS}")
        self.pucks, self.reward, self.render_mode = int(pucks), reward, render_mode
        self._max_episode_steps = STEPS_PER_PUCK * self.pucks
        goal, whole = (gym.spaces.Box(-np.inf, np.inf, (n,), np.float64) for n in self._widths)
        self.observation_space = gym.spaces.Dict(
            observation=whole, achieved_goal=goal, desired_goal=goal
        )
        self.action_space = gym.spaces.Box(-1, 1, (2,))

    @property
    def _widths(self) -> tuple[int, int]:
        return 2 * self.pucks, 2 + 4 * self.pucks

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Array], dict[str, Any]]:
        """`options` may hold a `goal`."""
        super().reset(seed=seed)
        self.bodies, self.goal = self._apart(1 + self.pucks), self._apart(self.pucks)
        self.goal = np.array((options or {}).get("goal", self.goal), float).reshape(-1, 2)
        self._steps = 0
        return self._observe(), {}

    def _apart(self, count: int) -> Array:
        """Random places, between any two of which there is room."""
        while True:
            places = self.np_random.uniform(-SCATTER, SCATTER, (count, 2))
            pairs = itertools.combinations(places, 2)
            if all(np.hypot(*(a - b)) > 2.2 * PUCK_RADIUS for a, b in pairs):
                return places

    def step(self, action: Array) -> tuple[dict[str, Array], float, bool, bool, dict[str, Any]]:
        pusher, pucks = self.bodies[0], self.bodies[1:]
        for half in [STRIDE / 2 * np.clip(action, -1, 1)] * 2:  # so that it cannot pass a centre
            pusher[:] = (pusher + half).clip(-TABLE, TABLE)
            for puck in pucks:
                puck += _way_out(puck - pusher, PUSHER_RADIUS + PUCK_RADIUS)
            for a, b in itertools.combinations(pucks, 2):
                way = _way_out(a - b, 2 * PUCK_RADIUS) / 2
                a += way
                b -= way
        self._steps += 1
        seen = self._observe()
        goals = seen["achieved_goal"], seen["desired_goal"]
        reward, distances = float(self.compute_reward(*goals, {})), _distances(*goals)
        info = {"is_success": bool(distances.max() < TOLERANCE), "farthest": float(distances.max())}
        return seen, reward, False, self._steps >= self._max_episode_steps, info

    def compute_reward(self, achieved: Array, desired: Array, info: Any) -> Array:
        distances = _distances(achieved, desired)
        if self.reward == "dense":
            return -distances.mean(axis=-1)
        placed = distances < TOLERANCE
        return (
            np.asarray(placed.all(axis=-1) if self.reward == "all" else placed.mean(axis=-1)) - 1.0
        )

    def render(self) -> Any:
        image = Image.new("RGB", (PIXELS, PIXELS), "white")
        draw, scale = ImageDraw.Draw(image), PIXELS / 2 / (TABLE + PUCK_RADIUS)

        def disc(place: Array, radius: float, **style: Any) -> None:
            draw.circle(tuple(PIXELS / 2 + scale * place * [1, -1]), scale * radius, **style)

        for k, (goal, puck) in enumerate(zip(self.goal, self.bodies[1:], strict=True)):
            colour = tuple(int(255 * c) for c in colorsys.hsv_to_rgb(k / self.pucks, 0.7, 0.85))
            disc(goal, TOLERANCE, outline=colour, width=2)
            disc(puck, PUCK_RADIUS, fill=colour)
        disc(self.bodies[0], PUSHER_RADIUS, fill="black")
        return np.asarray(image)

    def _observe(self) -> dict[str, Array]:
        offsets = self.bodies[1:] - self.bodies[0]
        return {
            "observation": np.append(self.bodies, offsets),
            "achieved_goal": self.bodies[1:].flatten(),
            "desired_goal": self.goal.flatten(),
        }


def _way_out(offset: Array, least: float) -> Array:
    """The shortest move that makes an `offset` at least so long."""
    length = np.hypot(*offset)
    return offset * (least / length - 1) if 0 < length < least else np.zeros(2)


def _distances(achieved: Array, desired: Array) -> Array:
    errors = np.asarray(achieved) - desired
    return np.linalg.norm(errors.reshape(*errors.shape[:-1], -1, 2), axis=-1)
