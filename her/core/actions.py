"""An environment's actions, and their form `u` inside a run."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from her.core.data import Array


@dataclass(frozen=True)
class Actions:
    """Continuous actions between `low` and `high`, or a choice among `classes`.

    A choice that has a `shape` is one of all the integer arrays from `low` to `high`.
    """

    shape: tuple[int, ...] = ()
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    dtype: str = "float32"
    classes: int = 0
    first_class: int = 0
    max_change: tuple[float, ...] = ()  # of each entry, from one action to the next

    @property
    def width(self) -> int:
        """Columns of `u`."""
        return 1 if self.classes else math.prod(self.shape)

    @cached_property
    def choices(self) -> Array:
        """The environment's action for each of the `classes`."""
        if not self.shape:
            return self.first_class + np.arange(self.classes, dtype=np.int64)
        ranges = (range(int(a), int(b) + 1) for a, b in zip(self.low, self.high, strict=True))
        combinations = np.array(list(itertools.product(*ranges)), self.dtype)
        return combinations.reshape(self.classes, *self.shape)

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        return np.array(self.low), np.array(self.high)

    @property
    def input_width(self) -> int:
        """Of an action as a network's input, where a discrete one is one-hot."""
        return self.classes or self.width

    @cached_property
    def idle(self) -> Array:
        """Zero, or the middle of bounds that exclude it, or the choice nearest to zero."""
        if self.classes:
            return self.choices[np.abs(self.choices).reshape(self.classes, -1).sum(axis=1).argmin()]
        low, high = self.bounds
        return np.where((low <= 0) & (high >= 0), 0, (low + high) / 2)

    @cached_property
    def idle_u(self) -> Array:
        return self.from_env(np.array([self.idle]))[0]

    @cached_property
    def max_u_change(self) -> Array:
        """`max_change` in the units of `u`, less what rounding to float32 could add."""
        low, high = self.bounds
        change = 2 * np.array(self.max_change) / np.where(high > low, high - low, 1)
        return np.maximum(change - 1e-6, change / 2)

    def limited(self, u: Array, before: Array) -> Array:
        """The action nearest to `u` that may follow the action `before`."""
        if not self.max_change:
            return u
        nearest = np.clip(u, before - self.max_u_change, before + self.max_u_change)
        return nearest.clip(-1, 1).astype(np.float32)  # a person's action may have lain outside

    def scaled(self, scale: float) -> "Actions":
        """With bounds that are nearer to their middle."""
        if scale == 1 or self.classes:
            return self
        low, high = self.bounds
        margin = (1 - scale) * (high - low) / 2
        return replace(
            self, low=tuple((low + margin).tolist()), high=tuple((high - margin).tolist())
        )

    def to_env(self, u: Array) -> Array:
        """`u` in the environment's own units."""
        if self.classes:
            return self.choices.take(u[..., 0].astype(np.int64), axis=0)
        low, high = self.bounds
        action = np.minimum(np.maximum((high + low) / 2 + (high - low) / 2 * u, low), high)
        return action.astype(self.dtype).reshape(u.shape[:-1] + self.shape)

    def from_env(self, actions: Array, limit: float = 1.0) -> Array:
        """The inverse of `to_env`, for a batch. Each entry is clipped to [-limit, limit]."""
        flat = np.reshape(actions, (len(actions), -1))
        low, high = self.bounds
        if self.classes and self.shape:
            index = np.ravel_multi_index((flat - low).astype(int).T, (high - low + 1).astype(int))
            return np.array(index, np.float32)[:, None]
        if self.classes:
            return (flat - self.first_class).astype(np.float32)
        u = (2 * flat - high - low) / np.where(high > low, high - low, 1)
        return u.clip(-limit, limit).astype(np.float32)

    def random(self, rng: np.random.Generator, n: int) -> Array:
        if self.classes:
            return rng.integers(self.classes, size=(n, 1)).astype(np.float32)
        return rng.uniform(-1, 1, (n, self.width)).astype(np.float32)
