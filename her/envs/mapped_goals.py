"""A goal environment, made of one whose observation does not name its goals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
import numpy as np

from her.core.data import Array, Episode
from her.core.errors import HerError, describe, nearest
from her.core.goal_map import GoalMap
from her.core.observations import Entry, Observations
from her.core.spec import EnvSpec
from her.envs.make import Env

INFO = "info"
Name = int | str  # an index into the flat observation, or a dotted path to an array or into it


class MappedGoals(gym.Wrapper[Any, Any, Any, Any]):
    """Observations become goal dictionaries. Rewards, endings and `info` stay the environment's.

    `compute_reward` is 1 within `goal_radius` of the goal, and 0 elsewhere.
    """

    def __init__(self, env: Env, mapping: GoalMap) -> None:
        super().__init__(env)
        self._map, self.goal_radius = mapping, mapping.aim * mapping.radius
        self._info: dict[str, Any] = {}  # the latest value of each key, in the running episode
        example = mapping.split(np.zeros(mapping.width + 1))
        self.observation_space = gym.spaces.Dict(
            {k: gym.spaces.Box(-np.inf, np.inf, x.shape, np.float64) for k, x in example.items()}
        )

    def reset(self, **kwargs: Any) -> tuple[dict[str, Array], dict[str, Any]]:
        observation, info = self.env.reset(**kwargs)
        self._info = {}
        return self._mapped(observation, info), info

    def step(self, action: Any) -> tuple[dict[str, Array], Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._mapped(observation, info), reward, terminated, truncated, info

    def _mapped(self, observation: Any, info: dict[str, Any]) -> dict[str, Array]:
        if self._map.info:
            self._info |= info
        return self._map.split(self._map.flat(observation, self._info))

    def with_goal(self, observations: Array) -> dict[str, Array]:
        """For the flat observations of a recorded episode, whose goal is taken to be its end."""
        unknown = np.zeros((len(observations), self._map.width + 1 - observations.shape[1]))
        seen = self._map.split(np.hstack([observations, unknown]))
        return seen | {"desired_goal": np.tile(seen["achieved_goal"][-1], (len(observations), 1))}

    def compute_reward(self, achieved: Array, desired: Array, info: Any) -> Array:
        return np.asarray(np.linalg.norm(achieved - desired, axis=-1) <= self.goal_radius, float)


@dataclass(frozen=True)
class WithMappedGoals:
    inner: Callable[..., Env]
    mapping: GoalMap

    def __call__(self, **kwargs: Any) -> Env:
        return MappedGoals(self.inner(**kwargs), self.mapping)


def as_unmapped(spec: EnvSpec, env: Env) -> tuple[EnvSpec, Env]:
    """Datasets hold the environment's own observations, and so suit runs with any `env.goal`."""
    assert spec.goal_map
    if spec.goal_map.info or not isinstance(env, MappedGoals):
        raise HerError(
            "A Minari dataset cannot be used with an env.goal that names entries of info, or under "
            "a task that wraps the environment. Map the goals in a wrapper instead."
        )
    return replace(spec, observations=Observations(spec.goal_map.observation)), env.env


def mapped_episode(episode: Episode, spec: EnvSpec) -> Episode:
    assert spec.goal_map
    seen = spec.goal_map.split(np.pad(episode.o.astype(float), ((0, 0), (0, 1))))
    o, g = seen["observation"].astype(spec.o_dtype), seen["desired_goal"][:-1]
    return replace(episode, o=o, g=g, ag=seen["achieved_goal"])


def unmapped_episode(episode: Episode, mapping: GoalMap) -> Episode:
    if mapping.hidden:
        raise HerError(
            "This run does not record the entries in env.goal.hidden, so its episodes make no "
            "dataset. Export those of a run with env.goal=none."
        )
    o = mapping.joined(episode.o, np.vstack([episode.g, episode.g[-1]]), episode.ag)
    return replace(episode, o=o, g=episode.g[:, :0], ag=episode.ag[:, :0])


def info_arrays(env: Env) -> tuple[Entry, ...]:
    """The numbers in the `info` of a reset."""
    try:
        _, info = env.reset(seed=0)
    except Exception as error:
        raise HerError(f"The environment's reset failed: {describe(error)}.") from error

    def arrays(value: Any, path: tuple[str, ...]) -> list[Entry]:
        if isinstance(value, dict):
            return [entry for key, part in value.items() for entry in arrays(part, (*path, key))]
        items = value if isinstance(value, list | tuple) else [value]
        if all(np.isscalar(x) or x is value for x in items) and np.array(value).dtype.kind in "iuf":
            return [Entry(path, np.shape(value))]
        return []

    return tuple(arrays(info, ()))


def only_used_info(mapping: GoalMap) -> GoalMap:
    """The same mapping, without the entries of `info` that hold no goal."""
    goals = {*mapping.achieved, *mapping.desired}
    spans = list(_spans(mapping).values())[len(mapping.observation) :]
    used = (e for e, span in zip(mapping.info, spans, strict=True) if goals.intersection(span))
    fewer = replace(mapping, info=tuple(used))
    achieved, desired = (
        columns(fewer, names(mapping, part)) for part in (mapping.achieved, mapping.desired)
    )
    return replace(fewer, achieved=achieved, desired=desired)


def columns(layout: GoalMap, named: Name | Sequence[Name]) -> tuple[int, ...]:
    """Of `layout.flat`."""
    spans, found = _spans(layout), list[int]()
    for name in [named] if isinstance(named, int | str) else named:
        array, _, index = str(name).rpartition(".")
        span = spans.get(array, range(0)) if array else range(layout.observation_width)
        if name in spans:
            found += spans[str(name)]
        elif index.isdecimal() and int(index) < len(span):
            found.append(span[int(index)])
        else:
            known = ", ".join(f"{key} ({len(span)})" for key, span in spans.items())
            raise HerError(
                f"env.goal names {name!r}, and there are these arrays, with their sizes: {known}."
                f"{nearest(str(name), spans)} Give indices from 0, or such names, or NAME.INDEX."
            )
    return tuple(found)


def names(layout: GoalMap, chosen: Sequence[int]) -> list[Name]:
    """The inverse of `columns`."""
    spans = _spans(layout)
    for name, span in spans.items():
        if list(span) == list(chosen) and name != "observation":
            return [name]
    dotted = [f"{name}.{i}" for name, span in spans.items() for i in range(len(span))]
    is_one_array = len(layout.observation) == 1
    return [i if is_one_array and i < layout.observation_width else dotted[i] for i in chosen]


def _spans(layout: GoalMap) -> dict[str, range]:
    spans, start = {}, 0
    for prefix, entries in (("", layout.observation), (f"{INFO}.", layout.info)):
        for entry in entries:
            spans[prefix + entry.name] = range(start, start := start + entry.width)
    return spans
