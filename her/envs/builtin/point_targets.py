"""A point that is rewarded for closeness to fixed targets. Following that reward can mislead."""

from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from her.core.data import Array, Observation, Step
from her.envs.builtin.plane import Plane
from her.envs.pool import Pool


class Targets(Plane):
    """The reward is minus the distance to the nearest target, and reaching one ends the episode."""

    start = (0.0, 0.0)
    points: ClassVar[list[tuple[float, float]]]
    radius = 0.1

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(render_mode)
        self.observation_space = gym.spaces.Box(-1, 1, (2,), np.float64)
        self._targets = np.array(self.points)

    def targets(self) -> Array:
        return self._targets

    def first_position(self, rng: np.random.Generator) -> Array:
        return self.start + rng.uniform(-0.02, 0.02, 2)

    def distance(self, position: Array) -> Array:
        return np.sqrt(np.square(position[..., None, :] - self._targets).sum(-1).min(-1))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.position = self.first_position(self.np_random)
        return self.position.copy(), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        self.position = self.moved(self.position, action)
        distance = float(self.distance(self.position))
        arrived = distance < self.radius
        return self.position.copy(), -distance, arrived, False, {"is_success": arrived}

    def as_pool(self, size: int) -> "TargetsPool":
        return TargetsPool(self, size)


class PointWall(Targets):
    """The point starts inside a U-shaped wall that opens away from the target."""

    start = (0.0, -0.1)
    points: ClassVar = [(0.0, 0.6)]
    walls: ClassVar = [(-0.3, 0.0, 0.3, 0.12), (-0.3, -0.3, -0.18, 0.12), (0.18, -0.3, 0.3, 0.12)]


class TwoGoals(Targets):
    """Two targets, equally good."""

    start = (0.0, -0.5)
    points: ClassVar = [(-0.6, 0.5), (0.6, 0.5)]


class TargetsPool(Pool):
    """Any number of these environments as one array of positions."""

    def __init__(self, env: Targets, size: int) -> None:
        self._env = env
        self._positions = np.zeros((size, 2))

    def __len__(self) -> int:
        return len(self._positions)

    def reset(self, slots: Array, seeds: Array) -> Observation:
        rngs = map(np.random.default_rng, seeds.tolist())
        self._positions[slots] = [self._env.first_position(rng) for rng in rngs]
        nothing = np.zeros((len(slots), 0))
        return Observation(self._positions[slots], nothing, nothing)

    def send(self, slots: Array, u: Array) -> None:
        self._positions[slots] = self._latest = self._env.moved(self._positions[slots], u)

    def receive(self) -> Step:
        distance = self._env.distance(self._latest)
        nothing, never = np.zeros((len(distance), 0)), np.zeros(len(distance), bool)
        r, arrived = -distance, distance < self._env.radius
        return Step(self._latest, nothing, nothing, r, r, 1.0 * arrived, arrived, never, nothing)

    def render(self, slot: int, **kwargs: Any) -> Any:
        self._env.position = self._positions[slot]
        return self._env.render()
