"""A point that is told in words which of several objects to touch."""

import itertools
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import ImageDraw

from her.core.data import Array
from her.envs.builtin.plane import PIXELS, Plane, pixel

COLOURS = ("red", "green", "blue")
SHAPES = ("cube", "ball", "cone")
KINDS = tuple(itertools.product(COLOURS, SHAPES))
HELD_OUT = (("red", "cone"), ("blue", "ball"))


class LanguageReach(Plane):
    """Touching any object ends the episode, with reward 0 for the one named and -1 otherwise.

    The observation is the point's position, then each object's offset from it, colour and shape.
    Held-out kinds lie about in training too, but no instruction or hindsight instruction names
    them. With `held_out=True`, every instruction does.
    """

    vocabulary = ("", "reach", "the", *COLOURS, *SHAPES)
    speed = 0.25
    radius = 0.2

    def __init__(
        self, objects: int = 3, held_out: bool = False, render_mode: str | None = None
    ) -> None:
        if not 2 <= objects <= 6:
            raise ValueError("objects must be from 2 to 6")
        super().__init__(render_mode)
        self._count = objects
        self._askable = [i for i, kind in enumerate(KINDS) if (kind in HELD_OUT) == held_out]
        self.observation_space = gym.spaces.Dict(
            observation=gym.spaces.Box(-2, 2, (2 + 8 * objects,)),
            instruction=gym.spaces.Text(32, charset="abcdefghijklmnopqrstuvwxyz "),
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        super().reset(seed=seed)
        rng, count = self.np_random, self._count
        self._asked = int(rng.choice(self._askable))
        others = [i for i in rng.permutation(len(KINDS)) if i != self._asked][: count - 1]
        self._kinds = rng.permutation([self._asked, *others])
        # Each object lies somewhere in a sector of its own, so that none hides another.
        angles = (np.arange(count) + rng.uniform(0.2, 0.8, count)) * 2 * np.pi / count
        directions = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        self._places = directions * rng.uniform(0.55, 0.85, (count, 1))
        self._looks = np.hstack([np.eye(3)[self._kinds // 3], np.eye(3)[self._kinds % 3]])
        self.position = rng.uniform(-0.1, 0.1, 2)
        return self._observe(), {}

    def step(self, action: Array) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        self.position = self.moved(self.position, action)
        distances = np.linalg.norm(self._places - self.position, axis=1)
        touched = self._kinds[distances.argmin()] if distances.min() < self.radius else None
        info: dict[str, Any] = {"is_success": bool(touched == self._asked)}
        if touched is not None and touched != self._asked and KINDS[touched] not in HELD_OUT:
            info["hindsight_instruction"] = _sentence(touched)
        return self._observe(), info["is_success"] - 1.0, touched is not None, False, info

    def decorate(self, draw: ImageDraw.ImageDraw) -> None:
        size = self.radius * PIXELS / 2
        for kind, place in zip(self._kinds, self._places, strict=True):
            colour, shape = KINDS[kind]
            sides = {"cube": 4, "ball": 32, "cone": 3}[shape]
            draw.regular_polygon((*pixel(place), size), sides, fill=colour)

    def _observe(self) -> dict[str, Any]:
        objects = np.hstack([self._places - self.position, self._looks])
        observation = np.concatenate([self.position, objects.ravel()], dtype=np.float32)
        return {"observation": observation, "instruction": _sentence(self._asked)}


def _sentence(kind: int) -> str:
    return "reach the {} {}".format(*KINDS[kind])
