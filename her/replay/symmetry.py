"""Knowledge of a task: a mirrored or shifted transition is as true as the transition."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from her.core.data import Array, Batch


@dataclass(frozen=True)
class Mirror:
    """What a symmetry does to one vector."""

    reflect: Mapping[int, float] = field(default_factory=dict)  # entry: the plane's coordinate
    negate: Sequence[int] = ()
    swap: Sequence[Sequence[float]] = ()  # [i, j], or [i, j, a, b] where entry i is like a * j + b

    def __call__(self, x: Array) -> Array:
        """Rows [N, D], mirrored."""
        order, scale, offset = self.affine(x.shape[1])
        return x[:, order] * scale + offset

    def affine(self, width: int, start: int = 0) -> tuple[Array, Array, Array]:
        """Entry i becomes x[order[i]] * scale[i] + offset[i], if it begins at `start` in x."""
        order, scale, offset = np.arange(width), np.ones(width), np.zeros(width)
        for i, plane in [*self.reflect.items(), *((i, 0.0) for i in self.negate)]:
            scale[i], offset[i] = -scale[i], 2 * plane - offset[i]
        for first, second, *units in self.swap:
            pair, (a, b) = [int(first), int(second)], units or (1, 0)
            order[pair] = order[pair[::-1]]
            scale[pair] = scale[pair[::-1]] * [a, 1 / a]
            offset[pair] = offset[pair[::-1]] * [a, 1 / a] + [b, -b / a]
        return start + order, scale, offset


@dataclass(frozen=True)
class Symmetry:
    """Mirrors of observation, goals and action that leave dynamics and reward unchanged."""

    observation: Mirror
    goal: Mirror
    action: Mirror


class Mirroring:
    """Applies each symmetry in turn to each transition with probability one half.

    NumPy is slow on narrow arrays, so it works on all of a transition's vectors side by side.
    """

    PARTS = {"o": "observation", "o2": "observation", "g": "goal", "ag": "goal", "ag2": "goal"}
    PARTS |= {"u": "action"}

    def __init__(self, symmetries: Sequence[Symmetry]) -> None:
        self._symmetries, self._maps = symmetries, list[list[Array]]()

    def __call__(self, batch: Batch, rng: np.random.Generator) -> Batch:
        arrays = [getattr(batch, name) for name in self.PARTS]
        starts = np.cumsum([0, *(x.shape[1] for x in arrays)]).tolist()
        self._maps = self._maps or [self._side_by_side(s, starts) for s in self._symmetries]
        wide = np.concatenate(arrays, axis=1, dtype=float)
        for order, scale, offset in self._maps:
            rows = np.flatnonzero(rng.random(len(batch)) < 0.5)
            wide[rows] = wide.take(rows, axis=0).take(order, axis=1) * scale + offset
        pieces = zip(self.PARTS, np.split(wide, starts[1:-1], axis=1), arrays, strict=True)
        return replace(
            batch, **{name: new.astype(old.dtype, copy=False) for name, new, old in pieces}
        )

    def _side_by_side(self, symmetry: Symmetry, starts: list[int]) -> list[Array]:
        maps = []
        for part, start, end in zip(self.PARTS.values(), starts, starts[1:], strict=False):
            maps.append(getattr(symmetry, part).affine(end - start, start))
        return [np.concatenate(pieces) for pieces in zip(*maps, strict=True)]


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
        return replace(batch, **shifted)


def augmentations(symmetries: Sequence[Symmetry | Translation]) -> list[Mirroring | Translation]:
    """What to apply to a batch: all mirrors in one pass, and then each translation."""
    mirrors = [entry for entry in symmetries if isinstance(entry, Symmetry)]
    shifts = [entry for entry in symmetries if isinstance(entry, Translation)]
    return [Mirroring(mirrors), *shifts] if mirrors else [*shifts]
