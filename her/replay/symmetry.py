"""Symmetries of a task. A mirrored or shifted transition is as valid as the recorded one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from her.core.data import Array, State


@dataclass(frozen=True)
class Transform:
    """A map of a vector x, in which entry i becomes x[order[i]] * scale[i] + offset[i]."""

    order: Array
    scale: Array
    offset: Array

    @classmethod
    def identity(cls, width: int) -> "Transform":
        return cls(np.arange(width), np.ones(width), np.zeros(width))

    @classmethod
    def from_setting(
        cls,
        width: int,
        reflect: Mapping[int, float] | None = None,
        negate: Sequence[int] = (),
        swap: Sequence[Sequence[float]] = (),
    ) -> "Transform":
        """`reflect` maps entries to their planes. A swap is [i, j], or [i, j, a, b] if entry i
        corresponds to a * j + b.
        """
        order, scale, offset = np.arange(width), np.ones(width), np.zeros(width)
        for i, plane in [*(reflect or {}).items(), *((i, 0.0) for i in negate)]:
            scale[i], offset[i] = -scale[i], 2 * plane - offset[i]
        for first, second, *units in swap:
            pair, (a, b) = [int(first), int(second)], units or (1, 0)
            order[pair] = order[pair[::-1]]
            scale[pair] = scale[pair[::-1]] * [a, 1 / a]
            offset[pair] = offset[pair[::-1]] * [a, 1 / a] + [b, -b / a]
        return cls(order, scale, offset)

    @classmethod
    def side_by_side(cls, *parts: "Transform") -> "Transform":
        """The transform of the parts' vectors, concatenated."""
        starts = np.cumsum([0, *map(len, parts)])
        return cls(
            np.concatenate([part.order + at for part, at in zip(parts, starts, strict=False)]),
            np.concatenate([part.scale for part in parts]),
            np.concatenate([part.offset for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.order)

    def __call__(self, x: Array) -> Array:
        """Rows [..., D], transformed."""
        return x.take(self.order, axis=-1) * self.scale + self.offset

    @property
    def moved(self) -> Array:
        """The entries that it changes."""
        stays = (self.order == np.arange(len(self))) & (self.scale == 1) & (self.offset == 0)
        return np.flatnonzero(~stays)

    def part(self, start: int, end: int) -> "Transform":
        at = slice(start, end)
        return Transform(self.order[at] - start, self.scale[at], self.offset[at])


@dataclass(frozen=True)
class Symmetry:
    """Mirrors of observation, goals and action that leave dynamics and reward unchanged."""

    observation: Transform
    goal: Transform
    action: Transform

    @classmethod
    def from_setting(cls, setting: State, widths: Sequence[int]) -> "Symmetry":
        """`widths` are those of an observation, a goal and an action."""
        parts = zip(("observation", "goal", "action"), widths, strict=True)
        return cls(*(Transform.from_setting(width, **setting[part]) for part, width in parts))


@dataclass(frozen=True)
class Translation:
    """The entries of observation and goals that are positions along an axis with no true zero.

    Entries in other units map to how far they move for a shift of 1.
    """

    observation: Sequence[int] | Mapping[int, float]
    goal: Sequence[int] | Mapping[int, float]
    most: float  # the largest shift, either way

    def rates(self, o_width: int, g_width: int) -> tuple[Array, Array]:
        """How far each entry of an observation and of a goal moves for a shift of 1."""
        vectors = np.zeros(o_width), np.zeros(g_width)
        for vector, entries in zip(vectors, (self.observation, self.goal), strict=True):
            vector[list(entries)] = list(entries.values()) if isinstance(entries, Mapping) else 1
        return vectors
