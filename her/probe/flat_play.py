"""Short episodes in an environment without a goal dictionary, in which to look for its goals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from her.core.data import Array
from her.core.goal_map import GoalMap
from her.core.spec import EnvSpec
from her.envs.adapter import Adapter, pack_info
from her.envs.make import Env

EPISODES, STEPS = 16, 60  # in a round, and the most of each
HOLDS = 3, 10  # mean steps for which episodes hold a random action, in turn
FIRST_SEED = 1000
AT_REST = 0.15  # an entry at rest varies within an episode by less than this share of its spread
PENALTY = 3  # a gap below the usual rewards of so many interquartile ranges shows one
REWARD = "the reward"

Steer = Callable[[Array, Array], Array]  # from the last two flat observations to an action


@dataclass(frozen=True)
class FlatPlay:
    """Every array has a row per step. Observations are as `GoalMap.flat` gives them."""

    before: Array
    after: Array
    u: Array  # one-hot, if actions are discrete
    episode: Array
    success: Array  # NaN where the environment reports none
    numbers: dict[str, Array]  # the reward, and the numbers in `info`, by a description

    @cached_property
    def firsts(self) -> Array:
        """The row with which each episode begins."""
        return np.flatnonzero(np.diff(self.episode, prepend=-1))

    @property
    def starts(self) -> Array:
        return self.before[self.firsts]

    def by_episode(self, rows: Array) -> list[Array]:
        return np.split(rows, self.firsts[1:])

    @cached_property
    def deviations(self) -> Array:
        """[episodes, entries]: of each entry within each episode, up to its first success."""
        parts = zip(*map(self.by_episode, (self.before, self.is_open)), strict=True)
        return np.array([(x[is_open] - x[0]).std(axis=0) for x, is_open in parts])

    @cached_property
    def resting(self) -> Array:
        """Whether each entry stays where it began, up to noise, in nine of ten episodes."""
        spread = self.starts.std(axis=0)
        return (self.deviations <= AT_REST * spread).mean(axis=0) >= 0.9

    @cached_property
    def newer(self) -> dict[int, int]:
        """For each moving entry that is always what another one just was, that other."""
        moving = np.flatnonzero((self.after != self.before).any(axis=0)).tolist()
        by_values = {self.before[:, i].tobytes(): i for i in reversed(moving)}
        found = {i: by_values.get(self.after[:, i].tobytes()) for i in moving}
        return {older: newer for older, newer in found.items() if newer is not None}

    @cached_property
    def current(self) -> Array:
        """Whether each entry is neither padding nor part of an earlier frame."""
        return self.after.any(axis=0) & ~np.isin(np.arange(self.after.shape[1]), [*self.newer])

    @cached_property
    def has_flag(self) -> bool:
        return not np.isnan(self.success).all()

    @cached_property
    def is_sparse(self) -> bool:
        return len(np.unique(self.numbers[REWARD])) <= 2

    @property
    def has_penalties(self) -> bool:
        """Whether some failing steps are paid far less than the others, with nothing between."""
        r = np.sort(self.numbers[REWARD][self.misses])
        gap, (low, high) = (
            np.diff(r[: len(r) // 2 + 1]).max(initial=0),
            np.quantile(r, [0.25, 0.75]),
        )
        return bool(gap > PENALTY * (high - low))

    @cached_property
    def won(self) -> Array:
        """The successful steps. Without a flag, the higher value of a sparse reward stands in."""
        r = self.numbers[REWARD]
        return self.success == 1 if self.has_flag else (r > r.min()) & self.is_sparse

    @cached_property
    def is_open(self) -> Array:
        """The steps up to each episode's first success. After it, a flag may stay set."""
        return np.concatenate([np.cumsum(won) == won for won in self.by_episode(self.won)])

    @cached_property
    def judged(self) -> Array:
        """What each step's reward and flag were about. A success may bring the next goal."""
        return np.where(
            self.won[:, None] & self.resting & self._is_replaced, self.before, self.after
        )

    @property
    def _is_replaced(self) -> Array:
        """Whether each entry leaps at successes by about its spread."""
        leaps = np.abs(self.after - self.before)[self.hits].sum(axis=0)
        return leaps > len(self.hits) * self.starts.std(axis=0) / 2

    @property
    def hits(self) -> Array:
        """The rows of those first successes."""
        return np.flatnonzero(self.is_open & self.won)

    @property
    def misses(self) -> Array:
        return np.flatnonzero(self.is_open & ~self.won)


class FlatPlayer:
    def __init__(self, env: Env, spec: EnvSpec, layout: GoalMap) -> None:
        """`spec` reads the entries of `layout.observation`."""
        self.layout, self.actions, self._adapter = layout, spec.actions, Adapter(env, spec)
        self._steps = min(STEPS, spec.horizon)
        self._rows: list[tuple[Any, ...]] = []
        self._episodes = 0

    def play_round(self, steer: Steer | None = None) -> FlatPlay:
        """Play more episodes, at random or steered, and return all so far."""
        for _ in range(EPISODES):
            self._play_episode(steer)
        *arrays, numbers = zip(*self._rows, strict=True)
        common = (name for name in numbers[0] if all(name in step for step in numbers))
        columns = {name: np.array([step[name] for step in numbers]) for name in common}
        before, after, u, episode, success = map(np.array, arrays)
        return FlatPlay(before, after, u, episode, success, columns)

    def _play_episode(self, steer: Steer | None) -> None:
        adapter, seed = self._adapter, FIRST_SEED + self._episodes
        rng, hold = adapter.spec.probe_rng(seed), HOLDS[self._episodes % len(HOLDS)]
        o = adapter.reset(seed).o
        earlier = before = self._flat(o, adapter.reset_info, np.zeros(self.layout.width + 1))
        u = self.actions.random(rng, 1)[0]
        for _ in range(self._steps):
            if steer:
                u = steer(earlier, before)
            elif rng.random() < 1 / hold:
                u = self.actions.random(rng, 1)[0]
            step = adapter.step(u)
            after = self._flat(step.o, adapter.info, before)
            numbers = {REWARD: step.r} | {
                f"info['{key}']": float(value)
                for key, value in adapter.info.items()
                if isinstance(value, float | np.floating) and np.isfinite(value)
            }
            taken = np.eye(self.actions.classes)[int(u[0])] if self.actions.classes else u
            self._rows.append((before, after, taken, self._episodes, step.success, numbers))
            if step.terminated or step.truncated:
                break
            earlier, before = before, after
        self._episodes += 1

    def _flat(self, o: Array, info: dict[str, Any], before: Array) -> Array:
        """An entry that `info` lacks stays as it was."""
        flat = np.hstack([o, pack_info(self.layout.info, info), 0.0])
        return np.where(np.isfinite(flat), flat, before)
