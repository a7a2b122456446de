"""A point that moves among walls on the square [-1, 1]^2, and pictures of it."""

import colorsys
from collections.abc import Sequence
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from PIL import Image, ImageDraw

from her.core.data import Array

PIXELS = 320
CELLS = 20  # per side, for counting how much of the square was visited


class Plane(gym.Env[Any, Array]):
    """An action is a velocity. A move that would end in a wall slides along it."""

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 15}
    speed = 0.1  # less than any wall is thick
    walls: ClassVar[list[tuple[float, float, float, float]]] = []  # left, bottom, right, top

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.action_space = gym.spaces.Box(-1, 1, (2,))
        self.position = np.zeros(2)
        self._walls = np.array(self.walls).reshape(-1, 2, 2)

    def blocked(self, points: Array) -> Array:
        """Whether each of `points` [..., 2] lies inside a wall."""
        points = points[..., None, :]
        inside = (points > self._walls[:, 0]) & (points < self._walls[:, 1])
        return np.asarray(inside.all(axis=-1).any(axis=-1))

    def moved(self, position: Array, velocity: Array) -> Array:
        """For one point [2] or many [N, 2]."""
        wanted = (position + self.speed * np.clip(velocity, -1, 1).astype(float)).clip(-1, 1)
        if not self.walls:
            return wanted
        for axis in ([True, False], [False, True]):
            trial = np.where(axis, wanted, position)
            position = np.where(self.blocked(trial)[..., None], position, trial)
        return position

    def targets(self) -> Array:
        """The points [N, 2] that belong in every picture."""
        return np.zeros((0, 2))

    def visits(self, positions: Array) -> Array:
        """How many of `positions` [N, 2] lie in each cell."""
        return np.histogramdd(positions, bins=CELLS, range=[(-1, 1), (-1, 1)])[0]

    def draw_visits(self, visits: Array) -> Image.Image:
        heat = np.where(visits > 0, 0.25 + 0.75 * np.log1p(visits) / np.log(2 + visits.max()), 0)
        colours = 255 - np.flipud(heat.T)[..., None] * np.array([225, 140, 40])
        cells = Image.fromarray(colours.astype(np.uint8))
        return self.canvas(cells.resize((PIXELS, PIXELS), Image.Resampling.NEAREST))[0]

    def draw_paths(self, paths: Sequence[Array], groups: Sequence[int]) -> Image.Image:
        """Paths [T, 2], coloured by their group."""
        image, draw = self.canvas()
        for path, group in zip(paths, groups, strict=True):
            hue = colorsys.hsv_to_rgb(group / (max(groups) + 1), 0.85, 0.85)
            colour = tuple(int(255 * channel) for channel in hue)
            draw.line([pixel(point) for point in path], colour, width=2)
            draw.circle(pixel(path[-1]), 4, colour)
        return image

    def canvas(self, image: Image.Image | None = None) -> tuple[Image.Image, ImageDraw.ImageDraw]:
        image = image or Image.new("RGB", (PIXELS, PIXELS), "white")
        draw = ImageDraw.Draw(image)
        for left, bottom, right, top in self.walls:
            draw.rectangle([pixel((left, top)), pixel((right, bottom))], "dimgray")
        for target in self.targets():
            draw.circle(pixel(target), 0.05 * PIXELS, outline="seagreen", width=3)
        draw.rectangle([0, 0, PIXELS - 1, PIXELS - 1], outline="dimgray")
        return image, draw

    def decorate(self, draw: ImageDraw.ImageDraw) -> None:
        """Add what belongs to the running episode."""

    def render(self) -> Any:
        image, draw = self.canvas()
        self.decorate(draw)
        draw.circle(pixel(self.position), 6, "black")
        return np.asarray(image)


def pixel(point: Any) -> tuple[float, float]:
    return (float(point[0]) + 1) * PIXELS / 2, (1 - float(point[1])) * PIXELS / 2
