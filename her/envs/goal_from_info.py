"""A goal environment, made of one that gives its goal in the `info` of `reset`, as OGBench's do."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from her.core.data import Array
from her.core.errors import HerError
from her.core.goal_map import GoalMap
from her.core.observations import Entry
from her.envs.mapped_goals import MappedGoals


class GoalFromInfo(MappedGoals):
    """A goal is the `entries` of a flat observation, and is reached within `radius`.

    `info[key]` holds a whole observation, or those entries alone. With `tasks`, the episode of seed
    s is reset with options={"task_id": s % tasks + 1}. Success stays the environment's, and
    the reward is 1 within the radius and 0 elsewhere, whatever the environment paid.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        entries: Sequence[int],
        radius: float,
        key: str = "goal",
        tasks: int = 0,
    ) -> None:
        space = env.observation_space
        if not isinstance(space, gym.spaces.Box) or len(space.shape) != 1:
            raise ValueError("the observation must be one flat Box")
        if not entries or not all(isinstance(i, int) and 0 <= i < space.shape[0] for i in entries):
            raise ValueError(f"entries must be whole numbers from 0 to {space.shape[0] - 1}")
        if not (isinstance(radius, int | float) and radius > 0):
            raise ValueError("radius must be a number above 0")
        if not (isinstance(tasks, int) and tasks >= 0):
            raise ValueError("tasks must be a whole number, or 0 for none")
        mapping = GoalMap(
            observation=(Entry((), space.shape),),
            info=(Entry((key,), (len(entries),)),),
            achieved=tuple(entries),
            desired=tuple(range(space.shape[0], space.shape[0] + len(entries))),
            radius=radius,
        )
        super().__init__(env, mapping)
        self._key, self.goal_tasks = key, tasks
        goal = gym.spaces.Box(-np.inf, np.inf, (len(entries),), np.float64)
        self.observation_space = gym.spaces.Dict(
            observation=space, achieved_goal=goal, desired_goal=goal
        )

    def reset(  # type: ignore[override]
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Array], dict[str, Any]]:
        if self.goal_tasks and seed is not None:
            options = {"task_id": seed % self.goal_tasks + 1} | (options or {})
        with global_seed(seed):  # OGBench draws from NumPy's global generator
            self.action_space.seed(seed)
            observation, info = self.env.reset(seed=seed, options=options)
        goal, entries = np.array(info.get(self._key, ()), np.float64), list(self._map.achieved)
        if goal.shape not in (observation.shape, (len(entries),)):
            raise HerError(
                f"GoalFromInfo needs an observation or {len(entries)} numbers in "
                f"info['{self._key}'] of reset, which has the keys {list(info)}. Set its `key`."
            )
        self._info = {self._key: goal[entries] if goal.shape == observation.shape else goal}
        return self._mapped(observation, {}) | {"observation": observation}, info

    def step(self, action: Any) -> tuple[dict[str, Array], Any, bool, bool, dict[str, Any]]:
        observation, _, terminated, truncated, info = self.env.step(action)
        seen = self._mapped(observation, {}) | {"observation": observation}
        reward = self.compute_reward(seen["achieved_goal"], seen["desired_goal"], info)
        return seen, float(reward), terminated, truncated, info

    def compute_terminated(self, achieved: Array, desired: Array, info: Any) -> Array:
        """A guess, which a run corrects once it has seen successes."""
        return self.compute_reward(achieved, desired, info) > 0


@contextlib.contextmanager
def global_seed(seed: int | None) -> Iterator[None]:
    state = np.random.get_state()  # noqa: NPY002
    np.random.seed(None if seed is None else seed % 2**32)  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(state)  # noqa: NPY002
