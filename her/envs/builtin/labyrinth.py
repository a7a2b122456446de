"""A maze with one start, far goals, and walls of no thickness."""

from typing import ClassVar

import numpy as np
from PIL import Image, ImageDraw

from her.core.data import Array
from her.envs.builtin.plane import pixel
from her.envs.builtin.point import Point

DRAWN = """
+-+-+-+-+-+-+-+
|     |     |G|
+ +-+ + +-+ + +
| |   |   |   |
+ + +-+-+ +-+-+
| |     |     |
+ +-+-+ +-+-+ +
|   |   |     |
+-+ + +-+ +-+ +
|   |     |   |
+ +-+-+-+-+ +-+
|   |     |   |
+-+ + +-+ +-+ +
|S    |       |
+-+-+-+-+-+-+-+
"""
LAYOUT = DRAWN.strip().splitlines()[::-1]  # from the bottom up
CELLS = len(LAYOUT) // 2
SIDE = 2 / CELLS
CLEARANCE = 0.002  # how far before a wall a move ends


def _centre(mark: str) -> tuple[float, float]:
    row = next(i for i, line in enumerate(LAYOUT) if mark in line)
    return LAYOUT[row].index(mark) * SIDE / 2 - 1, row * SIDE / 2 - 1


class Labyrinth(Point):
    """Starts in one corner, with its goals in the opposite one. The way there has many turns."""

    start, radius = _centre("S"), 0.06
    goals: ClassVar = np.array(_centre("G")) + np.array([[-0.1], [0.1]])

    def draw_goal(self) -> Array:
        return self.np_random.uniform(*self.goals)

    def moved(self, position: Array, velocity: Array) -> Array:
        """One axis after the other. A step is shorter than a cell, so it meets one wall at most."""
        position = position.copy()
        for axis, move in enumerate(self.speed * np.clip(velocity, -1, 1).astype(float)):
            cell, side = (position + 1) // SIDE, np.sign(move)
            column, row = (2 * cell + 1 + side * np.eye(2)[axis]).astype(int)
            centre, free = (cell[axis] + 0.5) * SIDE - 1, SIDE / 2 - CLEARANCE
            position[axis] += move
            if LAYOUT[row][column] in "|-":
                position[axis] = centre + side * min(side * (position[axis] - centre), free)
        return position

    def canvas(self, image: Image.Image | None = None) -> tuple[Image.Image, ImageDraw.ImageDraw]:
        image, draw = super().canvas(image)
        for row, line in enumerate(LAYOUT):
            for column, mark in enumerate(line):
                if mark in "|-":
                    ends = np.outer([-1, 1], [mark == "-", mark == "|"]) + np.array([column, row])
                    draw.line([pixel(end) for end in ends * SIDE / 2 - 1], "dimgray", width=3)
        return image, draw
