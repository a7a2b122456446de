"""Symmetries of a task. A mirrored or shifted transition is as valid as the recorded one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from her.core.data import Array, Batch, State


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


class Mirroring:
    """Applies each symmetry in turn to each transition with probability one half.

    NumPy is slow on narrow arrays, so it works on all of a transition's vectors side by side.
    """

    FIELDS = ("o", "o2", "g", "ag", "ag2", "u")

    def __init__(self, symmetries: Sequence[Symmetry]) -> None:
        self._transforms = [
            Transform.side_by_side(s.observation, s.observation, s.goal, s.goal, s.goal, s.action)
            for s in symmetries
        ]
        self._of_past = [
            Transform.side_by_side(s.observation, s.goal, s.action) for s in symmetries
        ]

    def __call__(self, batch: Batch, rng: np.random.Generator) -> Batch:
        arrays = [getattr(batch, name) for name in self.FIELDS]
        wide = np.concatenate(arrays, axis=1, dtype=float)
        past = batch.past.copy()
        for transform, of_past in zip(self._transforms, self._of_past, strict=True):
            rows = np.flatnonzero(rng.random(len(batch)) < 0.5)
            wide[rows] = transform(wide.take(rows, axis=0))
            if past.size:
                past[rows] = of_past(past[rows])
        ends = np.cumsum([x.shape[1] for x in arrays[:-1]])
        pieces = zip(self.FIELDS, np.split(wide, ends, axis=1), arrays, strict=True)
        return replace(
            batch,
            past=past,
            **{name: new.astype(old.dtype, copy=False) for name, new, old in pieces},
        )


@dataclass(frozen=True)
class Translation:
    """The entries of observation and goals that are positions along an axis with no true zero.

    Entries in other units map to how far they move for a shift of 1.
    """

    observation: Sequence[int] | Mapping[int, float]
    goal: Sequence[int] | Mapping[int, float]
    most: float

    def rates(self, o_width: int, g_width: int) -> tuple[Array, Array]:
        """How far each entry of an observation and of a goal moves for a shift of 1."""
        vectors = np.zeros(o_width), np.zeros(g_width)
        for vector, entries in zip(vectors, (self.observation, self.goal), strict=True):
            vector[list(entries)] = list(entries.values()) if isinstance(entries, Mapping) else 1
        return vectors

    def __call__(self, batch: Batch, rng: np.random.Generator) -> Batch:
        """Shift each transition by a distance of its own, of up to `most` either way."""
        distance = rng.uniform(-self.most, self.most, len(batch))
        of_o, of_goal = self.rates(batch.o.shape[1], batch.g.shape[1])
        shifted = {name: getattr(batch, name).copy() for name in ("o", "o2", "g", "ag", "ag2")}
        for name, x in shifted.items():
            rates = of_o if name in ("o", "o2") else of_goal
            for entry in np.flatnonzero(rates):
                x[:, entry] += rates[entry] * distance
        if batch.past.size:
            rates = np.zeros(batch.past.shape[-1])
            rates[: len(of_o) + len(of_goal)] = np.append(of_o, of_goal)
            shifted["past"] = batch.past + rates * distance[:, None, None, None]
        return replace(batch, **shifted)


def augmentations(symmetries: Sequence[Symmetry | Translation]) -> list[Mirroring | Translation]:
    """What to apply to a batch: all mirrors in one pass, and then each translation."""
    mirrors = [entry for entry in symmetries if isinstance(entry, Symmetry)]
    shifts = [entry for entry in symmetries if isinstance(entry, Translation)]
    return [Mirroring(mirrors), *shifts] if mirrors else [*shifts]
