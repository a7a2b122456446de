"""Knowledge of a task: a mirrored or shifted transition is as true as the transition."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from her.core import Array, Batch


@dataclass(frozen=True)
class Mirror:
    """What a symmetry does to one vector."""

    reflect: Mapping[int, float] = field(default_factory=dict)  # entry: the plane's coordinate
    negate: Sequence[int] = ()
    swap: Sequence[Sequence[int]] = ()  # pairs of entries that trade places

    def __call__(self, x: Array) -> Array:
        """Rows [N, D], mirrored."""
        order, sign, offset = self.affine(x.shape[1])
        return x[:, order] * sign + offset

    def affine(self, width: int) -> tuple[Array, Array, Array]:
        """Entry i becomes x[order[i]] * sign[i] + offset[i]."""
        order, sign, offset = np.arange(width), np.ones(width), np.zeros(width)
        for i, plane in [*self.reflect.items(), *((i, 0.0) for i in self.negate)]:
            sign[i], offset[i] = -sign[i], 2 * plane - offset[i]
        for i, j in self.swap:
            order[[i, j]] = order[[j, i]]
        return order, sign[order], offset[order]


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
        for order, sign, offset in self._maps:
            rows = np.flatnonzero(rng.random(len(batch)) < 0.5)
            wide[rows] = wide.take(rows, axis=0).take(order, axis=1) * sign + offset
        pieces = zip(self.PARTS, np.split(wide, starts[1:-1], axis=1), arrays, strict=True)
        return replace(
            batch, **{name: new.astype(old.dtype, copy=False) for name, new, old in pieces}
        )

    def _side_by_side(self, symmetry: Symmetry, starts: list[int]) -> list[Array]:
        maps = []
        for part, start, end in zip(self.PARTS.values(), starts, starts[1:], strict=False):
            order, sign, offset = getattr(symmetry, part).affine(end - start)
            maps.append((start + order, sign, offset))
        return [np.concatenate(pieces) for pieces in zip(*maps, strict=True)]


@dataclass(frozen=True)
class Translation:
    """The entries of observation and goals that are positions along an axis with no true zero."""

    observation: Sequence[int]
    goal: Sequence[int]
    most: float

    def __call__(self, batch: Batch, rng: np.random.Generator) -> Batch:
        """Shift each transition by a distance of its own, of up to `most` either way."""
        distance = rng.uniform(-self.most, self.most, (len(batch), 1))
        shifted = {name: getattr(batch, name).copy() for name in ("o", "o2", "g", "ag", "ag2")}
        for name, x in shifted.items():
            x[:, self.observation if name in ("o", "o2") else self.goal] += distance
        return replace(batch, **shifted)
