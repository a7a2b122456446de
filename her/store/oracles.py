"""OGBench's `navigate` and `play` data, made again by the procedure of Park et al. 2025."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from her.core.data import Array
from her.core.errors import HerError, require
from her.envs.goal_from_info import global_seed
from her.envs.make import Registered

ROWS = 1001  # per episode
MAZE_NOISE, PLAN_NOISE, PLAN_SMOOTHING = 0.5, 0.1, 0.5
MAX_STACKING = 0.25  # the chance that a cube is put on the other, which each episode draws

Rows = Iterator[tuple[Array, Array]]
"""Observations, each with the action that is taken from it."""


def oracle_episodes(env_id: str, count: int, seed: int) -> Iterator[tuple[Array, Array]]:
    """The observations and the actions of each episode."""
    require("ogbench", "ogbench")
    play, kwargs = _procedure(env_id)
    with Registered(env_id, {"terminate_at_goal": False, **kwargs})() as env:
        for episode_seed in np.random.default_rng(seed).integers(2**31, size=count).tolist():
            with global_seed(episode_seed):
                env.action_space.seed(episode_seed)
                observations, actions = zip(*play(env.unwrapped, episode_seed), strict=True)
            yield np.array(observations), np.array(actions)


def _procedure(env_id: str) -> tuple[Callable[[Any, int], Rows], dict[str, Any]]:
    """How to play, and the arguments that the environment needs for it."""
    from ogbench.locomaze.point import PointEnv
    from ogbench.manipspace.envs.cube_env import CubeEnv

    with Registered(env_id)() as env:
        is_flat = len(env.observation_space.shape or ()) == 1
        if is_flat and isinstance(env.unwrapped, PointEnv):
            return _navigate, {}
        if is_flat and isinstance(env.unwrapped, CubeEnv) and env.unwrapped._num_cubes <= 2:
            return _play, {"mode": "data_collection"}
    raise HerError(
        f"There is no oracle for {env_id}. Choose one of OGBench's point mazes, such as "
        "pointmaze-medium-v0, or cube-single-v0 or cube-double-v0."
    )


def _navigate(maze: Any, seed: int) -> Rows:
    """Head for one random junction, corner or dead end after the other, with noise."""
    rng, free = np.random.default_rng(seed), maze.maze_map == 0
    up, down, left, right = (np.roll(free, n, axis) for axis in (0, 1) for n in (1, -1))
    corridor = (up == down) & (left == right) & (up != left)
    starts, goals = np.argwhere(free), np.argwhere(free & ~corridor)

    @functools.cache
    def next_place(cell: tuple[int, int], goal_cell: tuple[int, int]) -> Array:
        return maze.get_oracle_subgoal(maze.ij_to_xy(cell), maze.ij_to_xy(goal_cell))[0]

    task = {"init_ij": tuple(rng.choice(starts)), "goal_ij": tuple(rng.choice(goals))}
    observation, _ = maze.reset(seed=seed, options={"task_info": task})
    for _ in range(ROWS):
        here = maze.get_xy()
        way = next_place(maze.xy_to_ij(here), maze.xy_to_ij(maze.cur_goal_xy)) - here
        action = (way / (np.linalg.norm(way) + 1e-6) + rng.normal(0, MAZE_NOISE, 2)).clip(-1, 1)
        yield observation, action
        observation, *_, info = maze.step(action)
        if info["success"]:
            maze.set_goal(tuple(rng.choice(goals)))


def _play(table: Any, seed: int) -> Rows:
    """Put a cube in one random place after the other, along noisy plans."""
    from ogbench.manipspace.oracles.plan.cube_plan import CubePlanOracle

    oracle = CubePlanOracle(env=table, noise=PLAN_NOISE, noise_smoothing=PLAN_SMOOTHING)
    observation, info = table.reset(seed=seed)
    oracle.reset(observation, info)
    stacking = np.random.default_rng(seed).uniform(0, MAX_STACKING) * (table._num_cubes > 1)
    for _ in range(ROWS):
        action = np.clip(oracle.select_action(observation, info), -1, 1)
        yield observation, action
        observation, *_, info = table.step(action)
        if oracle.done:
            oracle.reset(*table.set_new_target(p_stack=stacking))
