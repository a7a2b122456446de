"""From a dataset's name to episodes for a run's task, if the dataset suits the environment."""

import itertools
import logging
from dataclasses import replace
from functools import partial

import numpy as np

from her.app.problem import Problem
from her.core.data import Array, Episode, Episodes
from her.store.datasets import Dataset, outside_space, read_dataset, unusable
from her.store.ogbench import read_npz
from her.store.origin import difference, origin_of
from her.tasks.recorded import under_task

log = logging.getLogger(__name__)

FIX = "Train in the dataset's environment, or add check_dataset=false to use it here."
CHECKED_EPISODES = 100  # spread evenly over the dataset


def recorded_episodes(problem: Problem, name: str) -> list[Episode]:
    if name.lower().endswith(".npz"):
        episodes, env_id = read_npz(name, problem.spec, problem.env, partial(_step_reward, problem))
        if problem.settings.check_dataset:
            _check_id(name, env_id, problem)
    else:
        dataset = read_dataset(name, problem.spec, problem.env)
        if problem.settings.check_dataset:
            _check(name, dataset, problem)
        episodes = dataset.episodes
    episodes = [problem.play.glitches.repair(Episodes.stack([whole]))[0] for whole in episodes]
    if problem.settings.check_dataset:
        cause = outside_space(_sample(episodes), problem.spec, problem.env, problem.play.steps.o)
        if cause:
            raise unusable(name, None, f"{cause} {FIX}")
    parts = (under_task(whole, problem.task, seed) for seed, whole in enumerate(episodes))
    return _with_held_actions(list(itertools.chain(*parts)), name, problem)


def _with_held_actions(episodes: list[Episode], name: str, problem: Problem) -> list[Episode]:
    """Under `env.action_repeat`, the steps of one transition all get their mean action."""
    repeat = problem.spec.action_repeat
    if repeat == 1:
        return episodes

    def held(u: Array) -> Array:
        starts = np.arange(0, len(u), repeat)
        lengths = np.diff(starts, append=len(u))
        means = np.add.reduceat(u, starts, dtype=float) / lengths[:, None]
        return means.repeat(lengths, axis=0).astype(u.dtype)

    new = [replace(episode, u=held(episode.u)) for episode in episodes]
    if all(np.array_equal(a.u, b.u) for a, b in zip(episodes, new, strict=True)):
        return episodes
    if problem.spec.actions.classes:
        cause = (
            f"Its discrete actions are not held for {repeat} steps. Leave env.action_repeat out."
        )
        raise unusable(name, None, cause)
    if problem.parallel.rank == 0:
        log.warning("%s does not hold its actions, so every %d of them are averaged.", name, repeat)
    return new


def _sample(episodes: list[Episode]) -> list[Episode]:
    return episodes[:: max(1, len(episodes) // CHECKED_EPISODES)]


def _step_reward(problem: Problem, ag: Array, g: Array, info: Array | None = None) -> Array:
    """What the environment's `step` pays, as far as its `compute_reward` tells."""
    if not (task := problem.task.goal_task):
        return problem.env.get_wrapper_attr("compute_reward")(ag, g, {})
    return task.profile.step_scale * task.reward(ag, g, info) + task.profile.step_offset


def _check_id(name: str, env_id: str, problem: Problem) -> None:
    if not env_id:
        _note_no_origin(name, problem)
    elif problem.env.spec and env_id != problem.env.spec.id:
        cause = f"It was recorded in {env_id}, and not in {problem.env.spec.id}."
        raise unusable(name, None, f"{cause} {FIX}")


def _check(name: str, dataset: Dataset, problem: Problem) -> None:
    origin = dataset.origin
    cause = origin and difference(origin, problem.env)
    cause = cause or _reward_difference(dataset.episodes, problem)
    if cause:
        raise unusable(name, origin, f"{cause} {FIX}")
    if origin is None:
        _note_no_origin(name, problem)


def _note_no_origin(name: str, problem: Problem) -> None:
    if problem.parallel.rank == 0:
        log.warning(
            "The dataset %s does not name its environment. It is taken to be %s.",
            name,
            origin_of(problem.env).name,
        )


def _reward_difference(episodes: list[Episode], problem: Problem) -> str | None:
    """The goal task keeps whatever a step's reward adds to `compute_reward`, such as a cost of
    effort. Rewards of another kind would be learned as such a cost, so a dataset's must not add
    much more than the environment's own steps do. Steps at the goal may add a bonus.
    """
    if not (task := problem.task.goal_task) or problem.spec.goal_map:
        return None
    profile, play, sample = task.profile, problem.play, _sample(episodes)
    expected = partial(_step_reward, problem)
    away = np.concatenate([episode.success != 1 for episode in sample])
    if not away.any():
        return None
    recorded = np.concatenate([episode.r for episode in sample])[away]
    computed = np.concatenate([expected(e.ag[1:], e.g, e.info) for e in sample])[away]
    added = np.abs(recorded - computed)
    usual = np.quantile(np.abs(play.steps.r - expected(play.steps.ag, play.before.g)), 0.9)
    rounding = 1e-3 * profile.step_scale * (profile.best - profile.typical)
    typical = np.argsort(added)[len(added) // 2]
    if added[typical] <= 3 * usual + rounding:
        return None
    return (
        f"Most of its rewards are not the {'sparse' if profile.sparse else 'dense'} ones of "
        f"{origin_of(problem.env).name}: it has {recorded[typical]:.3g} for a step that earns "
        f"{computed[typical]:.3g} here."
    )
