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
        return self.where(x, np.ones(len(x), bool))

    def where(self, x: Array, chosen: Array) -> Array:
        """A copy of `x` [N, D] whose chosen rows are mirrored."""
        x = x.copy()
        for i, plane in [*self.reflect.items(), *((i, 0.0) for i in self.negate)]:
            x[:, i] = np.where(chosen, 2 * plane - x[:, i], x[:, i])
        for i, j in self.swap:
            x[:, [i, j]] = np.where(chosen[:, None], x[:, [j, i]], x[:, [i, j]])
        return x


@dataclass(frozen=True)
class Symmetry:
    """Mirrors of observation, goals and action that leave dynamics and reward unchanged."""

    observation: Mirror
    goal: Mirror
    action: Mirror

    def __call__(self, batch: Batch, rng: np.random.Generator) -> Batch:
        """Mirror each transition with probability one half."""
        chosen = rng.random(len(batch)) < 0.5
        mirrors = {"o": self.observation, "o2": self.observation, "u": self.action}
        mirrors |= {"g": self.goal, "ag": self.goal, "ag2": self.goal}
        mirrored = {name: m.where(getattr(batch, name), chosen) for name, m in mirrors.items()}
        return replace(batch, **mirrored)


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
