"""A candidate symmetry."""

from dataclasses import dataclass

import numpy as np

from her.core.data import Array


@dataclass(frozen=True)
class Transform:
    """Entry i becomes x[order[i]] * scale[i] + offset[i].

    The entries are the observation's, then the goal's, then the action's.
    """

    order: Array
    scale: Array
    offset: Array

    @classmethod
    def identity(cls, width: int) -> "Transform":
        return cls(np.arange(width), np.ones(width), np.zeros(width))

    def __call__(self, x: Array) -> Array:
        return x[:, self.order] * self.scale + self.offset

    def part(self, start: int, end: int) -> "Transform":
        at = slice(start, end)
        return Transform(self.order[at] - start, self.scale[at], self.offset[at])
