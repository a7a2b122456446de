"""Hindsight: which goal a sampled transition is replayed with (Andrychowicz et al. 2017)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np

from her.core.data import Array
from her.core.needs import Need
from her.core.registry import keeps_methods
from her.replay.buffer import EpisodeBuffer
from her.replay.strategies import Future, GoalStrategy, SampledSteps


class Relabel(Protocol):
    def __call__(
        self, buffer: EpisodeBuffer, positions: Array, rows: Array, rng: np.random.Generator
    ) -> Array:
        """New goals for `rows`, which are copies of the buffer's rows at `positions`."""


@dataclass(frozen=True)
class Hindsight:
    """Replays a share k/(k+1) with achieved goals, and `real_share` with other episodes' goals.

    The desired goals come out of what is left, and teach the critic about goals that are asked for
    but seldom reached. With `noise`, half of all goals are then moved by that many deviations of
    the desired goals, and teach it how near a miss may be.

    The `ignored` entries keep the episode's own values. The reward does not read them, so achieved
    values there would only tell the networks how the episode went on.
    """

    strategy: GoalStrategy = field(default_factory=Future)
    replay_k: float = 4
    real_share: float = 0.0
    noise: float = 0.0
    ignored: Sequence[int] = ()

    def __call__(
        self, buffer: EpisodeBuffer, positions: Array, rows: Array, rng: np.random.Generator
    ) -> Array:
        if Need.NEW_GOALS not in self.strategy.provides:
            return rows["g"].copy()
        if self._has_kernel and (native := buffer.native()):
            shares, window = (self._share, self.real_share), self.strategy.settings.window
            g = native.future_goals(rng, positions, *shares, window or 0)
        else:
            g = self._goals(buffer, positions, rows, rng)
        if self.noise:
            moved = rng.random(len(g)) < 0.5
            a, b = (buffer.column("g", buffer.draw(rng, int(moved.sum()))) for _ in range(2))
            g[moved] += self.noise * (a - b) / np.sqrt(2)  # only along what varies among goals
        if self.ignored:
            g[:, self.ignored] = rows["g"][:, self.ignored]
        return g

    def _goals(
        self, buffer: EpisodeBuffer, positions: Array, rows: Array, rng: np.random.Generator
    ) -> Array:
        g, draw = rows["g"].copy(), rng.random(len(rows))
        achieved = draw < self._share
        steps = SampledSteps(
            buffer, positions[achieved], rows["t"][achieved], rows["left"][achieved]
        )
        g[achieved] = buffer.column("ag", self.strategy.positions(steps, rng))
        real = ~achieved & (draw >= 1 - self.real_share)
        g[real] = buffer.column("g", buffer.draw(rng, int(real.sum())))
        return g

    @property
    def _share(self) -> float:
        return self.replay_k / (self.replay_k + 1)

    @cached_property
    def _has_kernel(self) -> bool:
        return self.strategy.has_kernel and keeps_methods(type(self.strategy), "has_kernel")
