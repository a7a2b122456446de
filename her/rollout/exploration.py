"""From a policy's actions to exploratory ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from her.core.actions import Actions
from her.core.data import Array, State


@dataclass(frozen=True)
class Guide:
    """Takes over some of exploration's steps, and moves the effector straight at an object.

    The actions `action` drive each `entry` of the observation to `base + slope * x[anchor]`. The
    vector x is the observation for a declared guide, and the achieved goal for a found one.
    """

    action: list[int]
    entry: list[int]
    anchor: list[int]
    base: list[float]
    slope: list[float]
    gain: list[list[float]]  # [entries, actions]: each entry's change under each full action
    share: float  # of the steps in which the effector is farther away than `radius`
    radius: float = 1.0  # in steps of a full action

    @classmethod
    def from_setting(
        cls,
        effector: list[int],
        target: list[int],
        action: list[int],
        reach: float,
        radius: float,
        share: float,
    ) -> "Guide":
        n = len(action)
        gain = (reach * np.eye(n)).tolist()
        return cls(action, effector, target, [0.0] * n, [1.0] * n, gain, share, radius / reach)

    @cached_property
    def _inverse_gain(self) -> Array:
        return np.linalg.pinv(self.gain).T

    def __call__(self, o: Array, x: Array, u: Array, rng: np.random.Generator) -> Array:
        offset = x[:, self.anchor] * self.slope + self.base - o[:, self.entry]
        steps_away = offset @ self._inverse_gain
        far = np.linalg.norm(steps_away, axis=1) > self.radius
        guided = u.copy()
        guided[:, self.action] = steps_away / np.abs(steps_away).max(axis=1, initial=1)[:, None]
        return np.where((far & (rng.random(len(u)) < self.share))[:, None], guided, u)


class Exploration:
    """Gaussian noise of deviation `noise_eps`, and a share `random_eps` of uniform actions.

    A random action is held for `random_hold` steps on average, which carries a robot farther than
    independent draws that cancel out. All of the first `warmup_steps` steps are random.
    A guide may replace any action, during those too.
    """

    def __init__(
        self,
        actions: Actions,
        num_envs: int,
        rng: np.random.Generator,
        *,
        noise_eps: float,
        random_eps: float,
        random_hold: float = 1.0,
        warmup_steps: int = 0,
        guide: Guide | None = None,
    ) -> None:
        self._actions, self._rng, self._guide = actions, rng, guide
        self._noise_eps, self._random_eps = noise_eps, random_eps
        self._keep = 1 - 1 / random_hold
        self.warmup_left = warmup_steps
        self._held = np.zeros((num_envs, actions.width), np.float32)
        self.holding = np.zeros(num_envs, bool)  # whether each slot's last action was random

    def __call__(self, o: Array, u: Array, slots: Array, at_random: Array | bool = False) -> Array:
        """The rows `at_random` get random actions alone."""
        rng, n = self._rng, len(u)
        if not self._actions.classes:
            u = np.clip(u + self._noise_eps * rng.standard_normal(u.shape), -1, 1)
        eps = 1.0 if self.warmup_left > 0 else self._random_eps
        self.warmup_left = max(0, self.warmup_left - n)
        # In the long run a share eps is random if  eps = eps * keep + (1 - eps * keep) * start.
        start = eps * (1 - self._keep) / (1 - eps * self._keep)
        kept = self.holding[slots] & (rng.random(n) < self._keep)
        started = ~kept & ((rng.random(n) < start) | at_random)
        self._held[slots[started]] = self._actions.random(rng, int(started.sum()))
        self.holding[slots] = kept | started
        u = np.where((kept | started)[:, None], self._held[slots], u)
        return self._guide(o, o, u, rng) if self._guide else u

    def state(self) -> State:
        return {
            "rng": self._rng.bit_generator.state,
            "warmup_left": self.warmup_left,
            "held": self._held.copy(),
            "holding": self.holding.copy(),
        }

    def load(self, state: State) -> None:
        self._rng.bit_generator.state = state["rng"]
        self.warmup_left = state["warmup_left"]
        if len(state["held"]) == len(self._held):  # a factory may now make more or fewer
            self._held[:], self.holding[:] = state["held"], state["holding"]
